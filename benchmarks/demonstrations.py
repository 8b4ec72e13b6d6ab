"""How much sooner a run gets good if it starts from logged episodes.

Usage: python -m benchmarks.demonstrations [--cases C ...] [--seeds N ...] [--starts S ...]

Each finished run is kept in results/demonstrations.json, and is not run again.
"""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import chorus
from benchmarks import harness, suite_envs
from benchmarks.peers import job
from common.storage.run_folder import RunFolder

_IMPORTS = [suite_envs.__file__]
_FOLDER = harness.ROOT / "runs" / "demonstrations"
_STARTS = ("logs", "alone")


def _to_each_corner(seen: np.ndarray) -> np.ndarray:
    """It walks at six tenths of full speed."""
    way = suite_envs.Corners.STOPS[int(seen[2])] - seen[:2]
    return 0.6 * way / np.abs(way).max()


def _in_eight_directions(seen: np.ndarray) -> int:
    """It never takes a diagonal."""
    way = suite_envs.Corners.STOPS[int(seen[2])] - seen[:2]
    return int(np.argmax(suite_envs.Corners.MOVES[:4] @ way))


def _reorder(seen: np.ndarray) -> dict[str, Any]:
    """The best (s, S) rule of a search on a grid."""
    held = seen[:3].sum()
    return {"order": int(held <= 900), "amount": np.clip([1400 - held], 0, 1000)}


def _record_a_middling_hopper(logs: Path, episodes: int) -> None:
    """Of the policies that a short run published, it is the one that scores nearest to 1,500."""
    if logs.exists():
        return
    folder = _FOLDER / "teacher"
    settings = {"stop.env_steps": 50_000, "publish.interval_seconds": 1, "publish.keep": 200}
    chorus.train("Hopper-v5", root_dir=folder, settings=settings, quiet=True)

    def distance(step: int) -> float:
        return abs(job.play("Hopper-v5", 10, 0, chorus.load_policy(folder, step).batch) - 1500)

    step = min(RunFolder(folder).policy_checkpoints.numbers(), key=distance)
    flags = f"--root_dir={folder}", f"--policy={step}", f"--episodes={episodes}"
    harness.timed(harness.BIN / "chorus", "collect", *flags, f"--output={logs}")


class Case(NamedTuple):
    env: str
    algorithm: str
    rule: Callable[[Any], Any] | None
    episodes: int
    steps: int


CASES = {
    "corners-sac": Case("Corners-v0", "sac", _to_each_corner, 20, 15_000),
    "corners-dqn": Case("CornersByChoice-v0", "dqn", _in_eight_directions, 20, 30_000),
    "corners-ppo": Case("Corners-v0", "ppo", _to_each_corner, 20, 100_000),
    "hopper": Case("Hopper-v5", "sac", None, 50, 40_000),
    "inventory": Case("InventoryWithFee-v0", "ppo", _reorder, 50, 300_000),
}


def measure(name: str, start: str, seed: int) -> dict[str, Any]:
    case, logs = CASES[name], _FOLDER / name / "logs"
    settings: dict[str, Any] = {
        "stop.env_steps": case.steps,
        "eval.interval_env_steps": case.steps // 20,
    }
    if start == "logs":
        settings |= {"dataset.uri": str(logs), "dataset.prefill": True}
        if case.rule is None:
            _record_a_middling_hopper(logs, case.episodes)
        else:
            chorus.collect(
                case.env, case.rule, output=logs, episodes=case.episodes, imports=_IMPORTS
            )
    folder = _FOLDER / name / f"{start}-{seed}"
    own: dict[str, Any] = {"algorithm": case.algorithm, "seed": seed, "imports": _IMPORTS}
    chorus.train(case.env, root_dir=folder, settings=settings, quiet=True, **own)
    scored = [row for row in harness.rows(folder) if "eval_return" in row]
    return {"curve": " ".join(f"{row['env_steps']}:{row['eval_return']:.5g}" for row in scored)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--seeds", nargs="+", default=[10, 11, 12], type=int)
    parser.add_argument("--starts", nargs="+", default=_STARTS, choices=_STARTS)
    asked = parser.parse_args()
    runs = harness.kept("demonstrations").get("runs", {})
    for seed, name, start in itertools.product(asked.seeds, asked.cases, asked.starts):
        if (key := f"{name}, {start}, seed {seed}") not in runs:
            run = measure(name, start, seed)
            runs = harness.kept("demonstrations").get("runs", {}) | {key: run}
            last = [f"{key}: {run['curve'].split()[-1]}" for key, run in sorted(runs.items())]
            harness.keep("demonstrations", {"runs": dict(sorted(runs.items()))}, last)


if __name__ == "__main__":
    main()
