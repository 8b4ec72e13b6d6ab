"""Tunes the default DQN on CartPole with `chorus sweep --search`, and tests it on new seeds."""

import argparse
import collections
import resource
import statistics
from pathlib import Path
from typing import Any

from benchmarks import algorithms, harness
from common.process import runtime

ENV = "CartPole-v1"
FLAGS = [
    f"--env={ENV}",
    "--set=algorithm.recipe=classic",
    "--set=stop.env_steps=20000",
    "--set=eval.interval_env_steps=1000",
    # None of these changes the number of updates, so both configs get as many.
    "--search=algorithm.learning_rate=log:1e-4..1e-2",
    "--search=algorithm.n_step=1..10",
    "--search=algorithm.target_update_period=log:8..512",
    "--search=algorithm.epsilon_decay_steps=log:1000..20000",
    "--search=algorithm.hidden_sizes=[64,64],[128,128],[256]",
    "--trials=20",
    "--seeds=10",
    "--parallel=1",
]


def new_seed(row: dict[str, str]) -> dict[str, Any]:
    last = Path(row["folder"]) / "policies" / "greedy_policy"
    return {
        "seed": int(row["seed"]),
        "score": round(float(row["score"]), 1),
        "last_policy_rescored": round(harness.rescore(last, ENV), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "Where the search is kept. It resumes there, and then only the rest of it is timed."
    parser.add_argument("--runs", type=Path, default=harness.ROOT / "runs" / "search", help=doc)
    runs = parser.parse_args().runs.resolve()
    seconds = harness.timed(harness.BIN / "chorus", "sweep", *FLAGS, f"--root_dir={runs}")
    used = resource.getrusage(resource.RUSAGE_CHILDREN)

    runtime.load()
    trials = algorithms.read_csv(runs / "trials.csv")
    compared = algorithms.read_csv(runs / "comparison.csv")
    winner = max((row for row in trials if row["score"]), key=lambda row: float(row["score"]))
    sides = {
        name: [new_seed(row) for row in compared if row["config"] == config]
        for name, config in (("tuned", "best"), ("defaults", "starting"))
    }
    findings = [
        f"{figure} on {len(sides['tuned'])} new seeds: "
        + ", ".join(
            f"{name} {statistics.mean(each[figure] for each in side):.1f}"
            for name, side in sides.items()
        )
        for figure in ("score", "last_policy_rescored")
    ]
    results = {
        "flags": FLAGS,
        "seconds": round(seconds),
        "cpu_seconds": round(used.ru_utime + used.ru_stime),
        "trials": collections.Counter(row["status"] for row in trials),
        "winner": {key: value for key, value in winner.items() if value and key != "folder"},
        **sides,
    }
    harness.keep("search", results, findings)


if __name__ == "__main__":
    main()
