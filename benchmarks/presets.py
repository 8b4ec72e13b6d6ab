"""Trains each preset that has a target, and scores its best policy on 100 new episodes."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

from benchmarks import harness

TARGETS = {  # The mean return, and the seeds.
    "acrobot_dqn": (-90, 3),
    "lunarlander_dqn": (200, 3),
    "halfcheetah_sac": (6000, 1),
    "swingup_sac": (800, 3),
    "cartpole_ppo": (475, 3),
    "pendulum_ppo": (-250, 3),
}


def measure(name: str, seed: int, folder: Path) -> dict[str, Any]:
    if not (folder / "summary.json").exists() or "stopped" in (folder / "summary.json").read_text():
        harness.timed(*harness.train_command(name, folder, seed))
    summary = json.loads((folder / "summary.json").read_text())
    flags = [f"--root_dir={folder}", f"--episodes={harness.RESCORE_EPISODES}", "--json"]
    score = json.loads(subprocess.check_output([harness.BIN / "chorus", "eval", *flags]))
    return {
        "seed": seed,
        "env_steps": summary["env_steps"],
        "train_steps": summary["train_steps"],
        "stopped_at": round(summary["eval_return"], 1),
        "rescored": round(score["mean_return"], 1),
        "interval": [round(each, 1) for each in score["interval"]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "Where the runs are kept. Finished ones are only scored, and others resume."
    parser.add_argument("--runs", type=Path, default=harness.ROOT / "runs" / "presets", help=doc)
    runs, results, findings = parser.parse_args().runs, {}, []
    for name, (target, seeds) in TARGETS.items():
        results[name] = own = [measure(name, n, runs / f"{name}-{n}") for n in range(seeds)]
        scores = ", ".join(f"{run['rescored']:g} at {run['env_steps']:,} steps" for run in own)
        findings.append(f"{name} (target {target}): {scores}")
    harness.keep("presets", results, findings)


if __name__ == "__main__":
    main()
