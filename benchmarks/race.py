"""The wall time to a good policy with no tuning, beside other libraries and an earlier release.

Usage: python -m benchmarks.race [--tasks T ...] [--seeds N ...] [--rivals R ...] [--release CHORUS]

It needs an idle machine. A rival runs on one seed, and is cut off at a multiple of our median time.
Times compare only within a sitting, so each command is a race of its own. It is kept run by run in
results/race.json, under its commit and starting time.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from benchmarks import harness, peer
from benchmarks.peers.job import Job

GOALS = {"Hopper-v5": 3000, "Walker2d-v5": 3500, "HalfCheetah-v5": 7000, "Ant-v5": 3000}
_OURS, _RELEASE = "Chorus", "Release"
# Each with its script, its algorithm, and the steps between its evaluations.
_PEERS = {
    "SBX TQC": ("sbx_defaults", "TQC", 5000),
    "SBX CrossQ": ("sbx_defaults", "CrossQ", 5000),
    "SB3 PPO": ("zoo_ppo", "PPO", 25_000),
}
_PEER_TIMES, _RELEASE_TIMES = 2, 4

Runs = dict[str, dict[str, Any]]  # By who ran, and the seed.


def _chorus(command: Path, env: str, seed: int, seconds: float) -> dict[str, Any]:
    stop = f"--set=stop={{eval_return = {GOALS[env]}, seconds = {seconds}}}"
    with harness.scratch() as folder:
        flags = [f"--env={env}", f"--seed={seed}", f"--root_dir={folder}", stop]
        took = harness.timed(command, "train", *flags)
        summary = json.loads((folder / "summary.json").read_text())
    return {
        "seconds": round(took, 1),
        "solved": summary["status"] == "solved",
        "env_steps": summary["env_steps"],
        "best_return": summary["eval_return"] and round(summary["eval_return"], 1),
    }


def _peer(who: str, env: str, seed: int, seconds: float) -> dict[str, Any]:
    script, name, interval = _PEERS[who]
    config = {"env": {"id": env}, "algorithm": {"name": name}, "seed": seed}
    config["eval"] = {"episodes": 10, "interval_env_steps": interval}
    config["stop"] = {"eval_return": GOALS[env]}
    with harness.scratch() as folder:  # SBX's environment has Stable-Baselines3 too.
        return peer.ask(Job("sbx", "solve", config, False, 0, seconds, str(folder)), script)


def _run(who: str, env: str, seed: int, runs: Runs, asked: argparse.Namespace) -> dict[str, Any]:
    if who == _OURS:
        return _chorus(harness.BIN / "chorus", env, seed, asked.seconds)
    ours = statistics.median(run["seconds"] for key, run in runs.items() if key.startswith(_OURS))
    if who == _RELEASE:
        return _chorus(asked.release, env, seed, _RELEASE_TIMES * ours)
    return _peer(who, env, seed, _PEER_TIMES * ours)


def _sitting() -> str:
    describe = ["git", "rev-parse", "--short", "HEAD"]
    commit = subprocess.check_output(describe, cwd=harness.ROOT, text=True).strip()
    return f"Commit {commit}, {time.strftime('%Y-%m-%d %H:%M:%S')}"


def findings(races: dict[str, Runs]) -> list[str]:
    return [
        f"{env}, {who}: {'solved in' if run['solved'] else 'unsolved after'} {run['seconds']:.0f} "
        f"s and {run['env_steps']:,} steps, best score {run['best_return']}"
        for env, runs in races.items()
        for who, run in runs.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(GOALS), choices=GOALS)
    parser.add_argument("--seeds", nargs="+", default=[30, 31, 32], type=int)
    parser.add_argument("--rivals", nargs="*", default=list(_PEERS), choices=_PEERS)
    parser.add_argument("--release", type=Path, help="The `chorus` command of an earlier release.")
    parser.add_argument("--seconds", default=600, type=float, help="Our own limit.")
    asked = parser.parse_args()
    rivals = [*asked.rivals, *[_RELEASE] * bool(asked.release)]
    entries = [(_OURS, seed) for seed in asked.seeds] + [(who, asked.seeds[0]) for who in rivals]
    sittings = harness.kept("race").get("sittings", {})
    races = sittings[_sitting()] = {}
    for env in asked.tasks:
        runs = races.setdefault(env, {})
        for who, seed in entries:
            runs[f"{who}, seed {seed}"] = _run(who, env, seed, runs, asked)
            harness.keep("race", {"sittings": sittings}, findings(races))


if __name__ == "__main__":
    main()
