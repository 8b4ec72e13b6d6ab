"""How well Chorus learns a task when it is given only the id and a number of steps.

Usage: python -m benchmarks.suite [--recipes R ...] [--tasks T ...] [--seeds N ...] [--jobs N]

Each score is that of the last policy, on new episodes. It is kept in results/suite.json as soon as
it is known. An unfinished run resumes from runs/suite, so the same command goes on after a kill.
"""

import argparse
import concurrent.futures
import itertools
import json
import statistics
import subprocess
from typing import Any, NamedTuple

from benchmarks import harness

_EPISODES = 50
_OWN = f"--imports={harness.ROOT / 'benchmarks' / 'suite_envs.py'}"
_RESULTS = harness.ROOT / "benchmarks" / "results" / "suite.json"


class Task(NamedTuple):
    env: str
    steps: int
    kwargs: str = "{}"
    reward_unit: float = 1.0  # Scores are divided by it, to compare with the plain task's.


def _in_other_units(base: str, steps: int) -> dict[str, Task]:
    return {
        f"{base}-times-{unit:g}": Task(
            "OtherUnits-v0", steps, f'{{base="{base}", reward={unit}}}', unit
        )
        for unit in (0.001, 1000.0)
    }


_LARGE = ("Hopper-v5", "Walker2d-v5", "Ant-v5", "HalfCheetah-v5", "Humanoid-v5", "BipedalWalker-v3")
_STEPS = {
    "Pendulum-v1": 4000,
    "CartPole-v1": 20_000,
    "Acrobot-v1": 25_000,
    "Taxi-v4": 25_000,
    "Inventory-v0": 20_000,
    "MountainCarContinuous-v0": 30_000,
    **dict.fromkeys(["MountainCar-v0", "LunarLander-v3", *_LARGE], 100_000),
}
TASKS = {
    **{env: Task(env, steps) for env, steps in _STEPS.items()},
    **_in_other_units("Pendulum-v1", _STEPS["Pendulum-v1"]),
    **_in_other_units("CartPole-v1", _STEPS["CartPole-v1"]),
    **{
        name: Task(f"dm_control:{name}", 100_000, "{action_repeat=2}")
        for name in ("cheetah-run", "quadruped-run")
    },
}


def measure(name: str, recipe: str, seed: int) -> dict[str, Any]:
    task, folder = TASKS[name], harness.ROOT / "runs" / "suite" / name / f"{recipe}-{seed}"
    own = [
        f"stop.env_steps={task.steps}",
        f"env.kwargs={task.kwargs}",
        f"algorithm.recipe={recipe}",
    ]
    flags = [_OWN, f"--root_dir={folder}"]
    train = ["train", f"--env={task.env}", f"--seed={seed}", *(f"--set={each}" for each in own)]
    harness.timed(harness.BIN / "chorus", *train, *flags)
    score = ["eval", "--policy=latest", f"--episodes={_EPISODES}", "--json", *flags]
    mean = json.loads(subprocess.check_output([harness.BIN / "chorus", *score]))["mean_return"]
    rows = harness.rows(folder)
    return {
        "score": float(f"{mean / task.reward_unit:.4g}"),
        "seconds": round(rows[-1]["wall_seconds"]),
        "curve": {
            row["env_steps"]: float(f"{row['eval_return'] / task.reward_unit:.4g}")
            for row in rows
            if "eval_return" in row
        },
    }


def findings(runs: dict[str, dict[str, Any]]) -> list[str]:
    lines = []
    for name, own in itertools.groupby(sorted(runs), lambda key: key.rpartition(" seed ")[0]):
        scores = [runs[key]["score"] for key in own]
        lines.append(f"{name}: median {statistics.median(scores):g} of {scores}")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=["normalized", "classic"])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", nargs="+", default=[4, 5, 6], type=int)
    parser.add_argument("--jobs", default=1, type=int, help="Runs at a time.")
    asked = parser.parse_args()
    runs = json.loads(_RESULTS.read_text())["runs"] if _RESULTS.exists() else {}
    with concurrent.futures.ThreadPoolExecutor(asked.jobs) as pool:
        started = {
            pool.submit(measure, task, recipe, seed): key
            for task, recipe, seed in itertools.product(asked.tasks, asked.recipes, asked.seeds)
            if (key := f"{task}, {recipe} seed {seed}") not in runs
        }
        for done in concurrent.futures.as_completed(started):
            runs[started[done]] = done.result() | {"jobs": asked.jobs}
            harness.keep("suite", {"runs": dict(sorted(runs.items()))}, findings(runs))


if __name__ == "__main__":
    main()
