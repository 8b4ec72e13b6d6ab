"""`ppo` on 1,024 copies in NumPy, beside Stable-Baselines3's with the same settings.

Usage: python -m benchmarks.batched [--seeds N ...]

It needs an idle machine. Each command is timed whole, from its start until it reaches the goal.
"""

import argparse
import json
import os
import statistics
import subprocess
import tomllib
from typing import Any

from benchmarks import harness, peer
from benchmarks.peers.job import Job

GOAL = 430
_RATE_SECONDS, _LONGEST_SECONDS = 10, 600
_FLAGS = (
    f"--imports={harness.ROOT / 'benchmarks' / 'applied_envs.py'}",
    *("--env=SwingUps-v0", "--algorithm=ppo", "--set=actor.num_envs=1024"),
    *("--set=stop.env_steps=20000000", f"--set=stop.eval_return={GOAL}"),
)


def _chorus(seed: int) -> dict[str, Any]:
    with harness.scratch() as folder:
        flags = (*_FLAGS, f"--seed={seed}", f"--root_dir={folder}")
        seconds = harness.timed(harness.BIN / "chorus", "train", *flags)
        summary = json.loads((folder / "summary.json").read_text())
        first, *_, last = [row for row in harness.rows(folder) if row["train_steps"]]
    steps, spent = (last[key] - first[key] for key in ("env_steps", "wall_seconds"))
    return {
        "seconds": round(seconds, 1),
        "solved": summary["status"] == "solved",
        "env_steps": summary["env_steps"],
        "steps_per_second": round(steps / spent),  # Its evaluations included.
    }


def _baselines(seed: int, threads: int) -> dict[str, Any]:
    command = [harness.BIN / "chorus", "config", *_FLAGS, f"--seed={seed}"]
    config = tomllib.loads(subprocess.check_output(command, text=True))
    rates = peer.rates("sb3", config, threads, _RATE_SECONDS, "baselines_batched")
    with harness.scratch() as folder:
        job = Job("sb3", "solve", config, True, threads, _LONGEST_SECONDS, str(folder))
        return peer.ask(job, "baselines_batched") | {"steps_per_second": rates["steps_per_second"]}


def _finding(who: str, runs: list[dict[str, Any]]) -> str:
    rate, seconds = (
        statistics.median(run[key] for run in runs) for key in ("steps_per_second", "seconds")
    )
    solved = sum(run["solved"] for run in runs)
    return f"{who}: {rate:,.0f} steps/s, {seconds:.0f} s, {solved} of {len(runs)} at {GOAL}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", default=[10, 11, 12], type=int)
    seeds, cores = parser.parse_args().seeds, len(os.sched_getaffinity(0))
    runs = {
        "Chorus": list(map(_chorus, seeds)),
        peer.NAMES["sb3"]: [_baselines(seed, cores) for seed in seeds],
    }
    harness.keep("batched", {"runs": runs}, [_finding(*each) for each in runs.items()])


if __name__ == "__main__":
    main()
