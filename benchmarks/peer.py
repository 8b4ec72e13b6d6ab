"""Gives another library a job, in that library's own environment."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.peers.job import Job

NAMES = {
    "sb3": "Stable-Baselines3",
    "sbx": "SBX",
    "rllib": "RLlib",
    "rltools": "rl-tools",
    "sample_factory": "Sample Factory",
}
_SPARE_SECONDS = 120
_SCRIPTS = {"sb3": "baselines", "sbx": "baselines", "rltools": "rl_tools"}


def ask(job: Job, script: str | None = None) -> dict[str, Any]:
    """Its answer, and the seconds that the whole command took."""
    python = harness.ROOT / ".venv-peers" / job.library / "bin" / "python"
    if not python.exists():
        raise SystemExit(f"{NAMES[job.library]} is not installed. Run `make compare`.")
    module = f"benchmarks.peers.{script or _SCRIPTS.get(job.library, job.library)}"
    asked = json.dumps(dataclasses.asdict(job))
    seconds = harness.timed(python, "-m", module, asked, timeout=job.seconds + _SPARE_SECONDS)
    return {"seconds": round(seconds, 1)} | json.loads(Path(job.folder, "answer.json").read_text())


def rates(
    library: str, config: dict[str, Any], threads: int, seconds: float, script: str | None = None
) -> dict[str, float]:
    """Steps and updates a second, with the config's network, batch and ratio."""
    with harness.scratch() as folder:
        answer = ask(Job(library, "rate", config, True, threads, seconds, str(folder)), script)
    return {key: answer[key] for key in ("steps_per_second", "updates_per_second")}
