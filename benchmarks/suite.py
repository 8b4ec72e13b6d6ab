"""How well Chorus learns a task when it is given only the id and a number of steps.

Usage: python -m benchmarks.suite [--recipes R ...] [--tasks T ...] [--seeds N ...] [--jobs N]

Each score is that of the last policy, on new episodes. It is kept in results/suite.json as soon as
it is known. An unfinished run resumes from runs/suite, so the same command goes on after a kill.
At the end, it draws docs/reference/suite.png.
"""

import argparse
import concurrent.futures
import itertools
import json
import statistics
import subprocess
from typing import Any

from benchmarks import harness, suite_picture
from benchmarks.suite_tasks import TASKS

_OWN = f"--imports={harness.ROOT / 'benchmarks' / 'suite_envs.py'}"
# What each adds to the command.
RECIPES = {"default": [], "classic": ["--set=algorithm.recipe=classic"], "ppo": ["--algorithm=ppo"]}


def measure(name: str, recipe: str, seed: int) -> dict[str, Any]:
    task, folder = TASKS[name], harness.ROOT / "runs" / "suite" / name / f"{recipe}-{seed}"
    steps = task.ppo_steps if recipe == "ppo" else task.steps
    own = [f"--set=stop.env_steps={steps}", f"--set=env.kwargs={task.kwargs}", *RECIPES[recipe]]
    own += [f"--set={each}" for each in task.settings]
    # A task's own --imports come last, and win.
    flags = [_OWN, f"--root_dir={folder}", *task.flags]
    harness.timed(
        harness.BIN / "chorus", "train", f"--env={task.env}", f"--seed={seed}", *own, *flags
    )
    score = ["eval", "--policy=latest", *task.scoring, "--json", *flags]
    played = json.loads(subprocess.check_output([harness.BIN / "chorus", *score]))
    mean = task.score(played)
    rows = harness.rows(folder)
    return {
        "score": float(f"{mean / task.reward_unit:.4g}"),
        **{key: float(f"{cost:.4g}") for key, cost in played["info"].items() if "sum:" in key},
        "seconds": round(rows[-1]["wall_seconds"]),
        "curve": " ".join(
            f"{row['env_steps']}:{row['eval_return'] / task.reward_unit:.4g}"
            for row in rows
            if "eval_return" in row
        ),
    }


def findings(runs: dict[str, dict[str, Any]]) -> list[str]:
    lines = []
    for name, own in itertools.groupby(sorted(runs), lambda key: key.rpartition(" seed ")[0]):
        scores = [runs[key]["score"] for key in own]
        lines.append(f"{name}: median {statistics.median(scores):g} of {scores}")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=list(RECIPES), choices=RECIPES)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", nargs="+", default=[10, 11, 12], type=int)
    parser.add_argument("--jobs", default=1, type=int, help="Runs at a time.")
    asked = parser.parse_args()
    runs = harness.kept("suite").get("runs", {})
    with concurrent.futures.ThreadPoolExecutor(asked.jobs) as pool:
        started = {
            pool.submit(measure, task, recipe, seed): key
            for seed, recipe, task in itertools.product(asked.seeds, asked.recipes, asked.tasks)
            if (key := f"{task}, {recipe} seed {seed}") not in runs
            and (recipe != "ppo" or TASKS[task].ppo_steps)
            and (recipe != "classic" or TASKS[task].has_classic)
        }
        for done in concurrent.futures.as_completed(started):
            runs = harness.kept("suite").get("runs", {})  # Another command may have added some.
            runs[started[done]] = done.result() | {"jobs": asked.jobs}
            harness.keep("suite", {"runs": dict(sorted(runs.items()))}, findings(runs))
    suite_picture.draw(runs, harness.ROOT / "docs" / "reference" / "suite.png")


if __name__ == "__main__":
    main()
