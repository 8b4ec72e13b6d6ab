"""The wall time to a good policy with no tuning, beside the classic recipe and SBX.

Usage: python -m benchmarks.race [--tasks T ...] [--seeds N ...]

It needs an idle machine. A rival is cut off at twice our time. Each finished run is kept in
results/race.json, and is not run again.
"""

import argparse
import json
from typing import Any

from benchmarks import harness, peer
from benchmarks.peers.job import Job

GOALS = {"Hopper-v5": 3200, "Walker2d-v5": 3600, "Ant-v5": 3000}
_LONGEST_SECONDS = 1200
_OURS, _CLASSIC = "Chorus", "Chorus, classic"
_RUNNERS = (_OURS, _CLASSIC, "SBX SAC", "SBX TQC", "SBX CrossQ")
_EVAL = {"episodes": 10, "interval_env_steps": 5000}


def _chorus(env: str, seed: int, seconds: float, *settings: str) -> dict[str, Any]:
    own = [f"stop.eval_return={GOALS[env]}", f"stop.seconds={seconds}", *settings]
    own += [f"eval.{key}={value}" for key, value in _EVAL.items()]
    with harness.scratch() as folder:
        flags = [f"--env={env}", f"--seed={seed}", f"--root_dir={folder}"]
        took = harness.timed(harness.BIN / "chorus", "train", *flags, *(f"--set={s}" for s in own))
        summary = json.loads((folder / "summary.json").read_text())
        best = -1e9 if summary["eval_return"] is None else summary["eval_return"]
    return {
        "seconds": round(took, 1),
        "solved": summary["status"] == "solved",
        "env_steps": summary["env_steps"],
        "best_return": round(best, 1),
    }


def _sbx(env: str, seed: int, seconds: float, name: str) -> dict[str, Any]:
    config = {"env": {"id": env}, "algorithm": {"name": name}, "seed": seed, "eval": _EVAL}
    config["stop"] = {"eval_return": GOALS[env]}
    with harness.scratch() as folder:
        return peer.ask(Job("sbx", "solve", config, False, 0, seconds, str(folder)), "sbx_defaults")


def _run(who: str, env: str, seed: int, runs: dict[str, dict[str, Any]]) -> dict[str, Any]:
    if who == _OURS:
        return _chorus(env, seed, _LONGEST_SECONDS)
    allowed = 2 * runs[_OURS]["seconds"]
    if who == _CLASSIC:
        return _chorus(env, seed, allowed, "algorithm.recipe=classic")
    return _sbx(env, seed, allowed, who.removeprefix("SBX "))


def findings(races: dict[str, dict[str, dict[str, Any]]]) -> list[str]:
    return [
        f"{key}, {who}: {'solved in' if run['solved'] else 'unsolved after'} {run['seconds']:.0f} "
        f"s and {run['env_steps']:,} steps, best score {run['best_return']}"
        for key, runs in races.items()
        for who, run in runs.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(GOALS), choices=GOALS)
    parser.add_argument("--seeds", nargs="+", default=[4], type=int)
    asked = parser.parse_args()
    races = harness.kept("race").get("races", {})
    for env in asked.tasks:
        for seed in asked.seeds:
            runs = races.setdefault(f"{env} seed {seed}", {})
            for who in (each for each in _RUNNERS if each not in runs):
                runs[who] = _run(who, env, seed, runs)
                harness.keep("race", {"races": races}, findings(races))


if __name__ == "__main__":
    main()
