"""Trains on narrow and on varied logs with no simulator, and scores the policy that would ship.

Usage: python -m benchmarks.offline [--algorithms=crr,bc] [--seeds=5] [--logs=NAME] [--updates=N]

A score is given as the share of the way from random play to the logged policy.
"""

import argparse
import functools
import json
import subprocess
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from benchmarks import harness, judging
from common.archive.archive import Archive
from common.environments import describe

SCORED = range(1_000_000, 1_000_050)  # The seeds of `chorus eval`.


def hold_steady(seen: np.ndarray) -> list[float]:
    return [float(np.clip(seen @ [1, 10, 1, 1.5], -3, 3))]


def hold_with_noise(seen: np.ndarray) -> list[float]:
    noise = np.random.default_rng(seen.view(np.uint32)).normal(0, 0.05)
    return [hold_steady(seen)[0] + noise]


# The environment, the rule, and the share of random actions in each episode in turn.
LOGS: dict[str, tuple[str, judging.Rule, list[float]]] = {
    "steady": ("InvertedPendulum-v5", hold_steady, [0]),
    "steady_noisy": ("InvertedPendulum-v5", hold_with_noise, [0]),
    "swing_up": ("Pendulum-v1", functools.partial(judging.swing_up, 1), [0]),
    "swing_up_varied": ("Pendulum-v1", functools.partial(judging.swing_up, 1), [0, 0.5, 1]),
    "balance": ("CartPole-v1", functools.partial(judging.balance, 1), [0]),
    "balance_varied": ("CartPole-v1", functools.partial(judging.balance, 1), [0, 0.5, 1]),
    "reorder": ("InventoryWithFee-v0", functools.partial(judging.reorder, 0.8), [0]),
    "land": ("LunarLander-v3", functools.partial(judging.land, 1), [0]),
}


def chorus(*words: object) -> str:
    return subprocess.check_output([harness.BIN / "chorus", *map(str, words)], text=True)


def record(name: str, uri: Path) -> tuple[float, float]:
    """Returns the scores of random play and of the logged policy."""
    env_id, rule, noises = LOGS[name]
    env, archive = gymnasium.make(env_id), Archive(str(uri), 60)
    play = functools.partial(judging.play, env, described := describe.describe(env), rule)
    archive.open_for(described, env_id)
    if not archive.ids():
        archive.add(play(seed, noises[seed % len(noises)]) for seed in range(100))

    def score(shares: list[float]) -> float:
        episodes = (play(seed, shares[seed % len(shares)]) for seed in SCORED)
        return float(np.mean([each.steps["reward"].sum() for each in episodes]))

    return score([1]), score(noises)


def keep(key: str, case: dict[str, Any]) -> None:
    """Beside those of earlier commands."""
    cases, findings = harness.kept("offline").get("cases", {}) | {key: case}, []
    for name, each in sorted(cases.items()):
        shares = (np.array(each["scores"]) - each["random"]) / (each["logged"] - each["random"])
        findings.append(f"{name}: {', '.join(f'{share:.0%}' for share in shares)}")
    harness.keep("offline", {"cases": cases}, findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "Where the runs are kept. Finished ones are only scored, and others resume."
    parser.add_argument("--runs", type=Path, default=harness.ROOT / "runs" / "offline", help=doc)
    parser.add_argument("--algorithms", default="crr,bc")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--logs", choices=LOGS, action="append", help="By default, all.")
    parser.add_argument("--updates", type=int, help="In place of the default budget.")
    f = parser.parse_args()
    for name in f.logs or LOGS:
        random, logged = record(name, uri := f.runs / name / "logs")
        settings = [f"dataset.uri={uri}", *[f"stop.train_steps={f.updates}"] * bool(f.updates)]
        for algorithm in f.algorithms.split(","):
            scores = []
            for seed in range(f.seeds):
                run = f"--root_dir={f.runs / name / f'{algorithm}-{f.updates or 0}-{seed}'}"
                flags = [f"--set={each}" for each in (*settings, f"seed={seed}")]
                chorus("train", run, f"--algorithm={algorithm}", *flags)
                played = [f"--env={LOGS[name][0]}", f"--episodes={len(SCORED)}", "--json"]
                score = chorus("eval", run, "--imports=benchmarks.suite_envs", *played)
                scores.append(json.loads(score)["mean_return"])
            key = f"{name}, {algorithm}, {f.updates or 'default'} updates"
            keep(key, {"random": random, "logged": logged, "scores": scores})


if __name__ == "__main__":
    main()
