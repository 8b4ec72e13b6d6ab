"""Trains each algorithm on a task that needs it, one run at a time, and scores it again."""

import argparse
import csv
import json
import tomllib
from pathlib import Path
from typing import Any

from benchmarks import harness
from common.process import runtime

SEEDS = "3-5"  # The presets were tuned on others.
_PENDULUM = ["stop.eval_return=none", "stop.env_steps=19500"]  # It overshoots, but not to 20,000.
_NO_VELOCITY = ["env.id=CartPoleNoVelocity-v1", "stop.env_steps=200000"]
_C51 = ["algorithm.name=c51", "algorithm.min_return=0", "algorithm.max_return=3"]
CASES = {  # The preset, the goal, and what is changed.
    "dqn": ("cartpole_dqn", 475, []),
    "c51": ("cartpole_dqn", 475, _C51),
    "ppo": ("cartpole_ppo", 475, []),
    "sac": ("pendulum_sac", -200, _PENDULUM),
    "td3": ("pendulum_td3", -200, _PENDULUM),
    "ddpg": ("pendulum_ddpg", -200, _PENDULUM),
    "catch": ("catch_actor_critic", 0.9, []),
    "catch_lstm": (
        "catch_actor_critic",
        0.9,
        ["algorithm={lstm_size = 64, hidden_sizes = [128], entropy_cost = 0.03}"],
    ),
    "memory_lstm": ("memory_actor_critic", 0.9, []),
    "memory_feed_forward": ("memory_actor_critic", 0.9, ["algorithm.lstm_size=0"]),
    "no_velocity_lstm": ("cartpole_lstm_dqn", 400, []),
    "no_velocity_feed_forward": ("cartpole_dqn", 400, _NO_VELOCITY),
    "deep_sea_10_isl": ("deep_sea_isl", 0.98, []),
    "deep_sea_20_isl": (
        "deep_sea_isl",
        0.98,
        ["env.id=bsuite:deep_sea/5", "stop.eval_return=0.98"],
    ),
    "deep_sea_20_bootstrapped_dqn": ("deep_sea_bootstrapped_dqn", 0.98, []),
    "deep_sea_20_dqn": (
        "deep_sea_bootstrapped_dqn",
        0.98,
        ["algorithm.name=dqn", "algorithm.hidden_sizes=[50,50]"],
    ),
}


def sweep(folder: Path, preset: str, *flags: str) -> None:
    harness.timed(
        harness.BIN / "chorus", "sweep", f"--preset={preset}", f"--root_dir={folder}", *flags
    )


def read_csv(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def measure(folder: Path, goal: float) -> dict[str, Any]:
    """When an evaluation first reached the goal, and the best policy's mean on new episodes."""
    summary = json.loads((folder / "summary.json").read_text())
    reached = (row for row in harness.rows(folder) if row.get("eval_return", goal - 1) >= goal)
    first = next(reached, None)
    return {
        "seed": tomllib.loads((folder / "config.toml").read_text())["seed"],
        "rescored": round(harness.score_stored(folder, "best"), 2),
        "last_evaluation": round(summary["last_eval_return"], 2),
        "steps_to_goal": first and first["env_steps"],
        "seconds_to_goal": first and round(first["wall_seconds"], 1),
        "env_steps": summary["env_steps"],
        "seconds": round(summary["wall_seconds"], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "Where the runs are kept. Finished ones are only scored, and others resume."
    parser.add_argument("--runs", type=Path, default=harness.ROOT / "runs" / "algorithms", help=doc)
    doc = "The others keep their stored results."
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help=doc)
    asked, findings = parser.parse_args(), []
    runs, results = asked.runs, {k: v for k, v in harness.kept("algorithms").items() if k in CASES}
    for name in asked.cases:
        preset, _, changes = CASES[name]
        sweep(
            runs / name,
            preset,
            f"--seeds={SEEDS}",
            "--parallel=1",
            *(f"--set={c}" for c in changes),
        )
    runtime.load()
    for name in asked.cases:
        goal = CASES[name][1]
        own = [measure(Path(row["folder"]), goal) for row in read_csv(runs / name / "results.csv")]
        for run, row in zip(own, read_csv(runs / name / "bsuite.csv"), strict=False):
            run["bsuite_score"] = round(float(row["score"]), 3) if row["score"] else None
        results[name] = own
    for name, own in results.items():
        scores = ", ".join(str(run["rescored"]) for run in own)
        findings.append(f"{name} (goal {CASES[name][1]}): {scores}")
    harness.keep("algorithms", results, findings)


if __name__ == "__main__":
    main()
