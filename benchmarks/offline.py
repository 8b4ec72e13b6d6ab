"""Records expert and mixed datasets, trains each offline algorithm, and scores its last policy."""

import argparse
import csv
import json
import subprocess
from pathlib import Path
from typing import Any

from benchmarks import harness
from common.process import runtime

SEEDS = "3-5"  # The settings were chosen on others.
EPISODES = 100  # In an expert dataset. A mixed one has half as many, and as many random steps.
TASKS = {  # The expert's preset, the algorithms, and the settings that they share.
    "Pendulum-v1": ("pendulum_sac", "bc,awr,bcq,cql,crr,fisher_brc", []),
    "CartPole-v1": ("cartpole_dqn", "bc,awr,bcq,cql,crr", ["algorithm.n_step=5"]),
}
SHARED = [
    "algorithm.hidden_sizes=[64,64]",
    "algorithm.gamma=0.98",
    "stop.train_steps=10000",
    "eval.episodes=0",
]


def chorus(*words: object) -> str:
    return subprocess.check_output([harness.BIN / "chorus", *map(str, words)], text=True)


def record(folder: Path, env: str, preset: str) -> dict[str, Any]:
    """Each dataset's summary. Every command goes on from what is there."""
    run, expert, random, mixed = (folder / n for n in ("teacher", "expert", "random", "mixed"))
    own = ["--set=stop.eval_return=none", "--set=stop.env_steps=30000"]
    chorus("train", f"--preset={preset}", f"--root_dir={run}", *own)
    chorus("collect", f"--root_dir={run}", f"--episodes={EPISODES}", f"--output={expert}")
    chorus("collect", f"--root_dir={run}", f"--episodes={EPISODES // 2}", f"--output={mixed}")
    at_random = ["collect", f"--env={env}", "--policy=random", "--seed=3000000"]
    chorus(*at_random, "--episodes=1000", f"--output={random}")
    known = {each.name: json.loads(chorus("episodes", each, "--json")) for each in (expert, random)}
    count = round(known["expert"]["steps"] / 2 / known["random"]["length"]["mean"])
    chorus(*at_random, f"--episodes={count}", f"--output={mixed}")
    return known | {"mixed": json.loads(chorus("episodes", mixed, "--json"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "Where the runs are kept. Finished ones are only scored, and others resume."
    parser.add_argument("--runs", type=Path, default=harness.ROOT / "runs" / "offline", help=doc)
    runs, findings = parser.parse_args().runs, []
    results: dict[str, Any] = {}
    runtime.load()
    for env, (preset, names, own) in TASKS.items():
        results[env] = {
            "datasets": record(runs / env, env, preset),
            "teacher": round(harness.score_stored(runs / env / "teacher", "best"), 1),
        }
        for data, trained in {"expert": "bc", "mixed": names}.items():
            out = runs / env / f"on_{data}"
            settings = [
                f"--set={each}" for each in (*SHARED, *own, f"dataset.uri={runs / env / data}")
            ]
            grid = [f"--grid=algorithm.name={trained}", f"--seeds={SEEDS}"]
            chorus("sweep", f"--env={env}", f"--root_dir={out}", *grid, *settings)
            scores = results[env][data] = {}
            for row in csv.DictReader((out / "results.csv").read_text().splitlines()):
                scores.setdefault(row["algorithm.name"], []).append(
                    round(harness.score_stored(Path(row["folder"]), "latest"), 1)
                )
            findings.append(f"{env}, {data}: {scores}")
    harness.keep("offline", results, findings)


if __name__ == "__main__":
    main()
