"""Trains the presets that learn from pixels, and scores each on 30 new episodes.

The score is that of the last policy for `atari_fast`, and of the best for the others.
"""

import argparse
import collections
import itertools
import json
from pathlib import Path
from typing import Any

from benchmarks import harness, pixel_rates

# The mean training return of Dopamine's IQN in the 250,000 steps up to its millionth.
IQN = {
    "Breakout": 32,
    "Pong": -2,
    "Seaquest": 1195,
    "Qbert": 2444,
    "Asterix": 1972,
    "SpaceInvaders": 612,
}
_HALF_A_MILLION = "stop.env_steps=500000"
_BREAKOUT = ("env.id=ALE/Breakout-v5", "stop.env_steps=1000000")
RUNS = {  # By folder: the preset, the seed and what is changed.
    **{
        f"{game.lower()}-fast-20": ("atari_fast", 20, f"env.id=ALE/{game}-v5", _HALF_A_MILLION)
        for game in IQN
    },
    "breakout-dqn-0": ("atari_dqn", 0, *_BREAKOUT),
    "breakout-rainbow-0": ("atari_rainbow", 0, *_BREAKOUT),
    "pong-0": ("pong_fast", 0),
    "pong-1": ("pong_fast", 1),
    "swingup-0": ("pixels_sac", 0),
    "starpilot-0": ("procgen_ppo", 0),
    "breakout-ppo-0": (
        "",
        0,
        *pixel_rates.PPO,
        *pixel_rates.SHARED,
        "env={id = 'BreakoutNoFrameskip-v4', kwargs = {terminal_on_life_loss = true}}",
        # A greedy policy may wait for ever to serve a ball.
        "eval={episodes = 8, interval_env_steps = 100_000, max_episode_steps = 3000}",
        _HALF_A_MILLION,
    ),
}
EPISODES = 30
PERIOD = 250_000  # Dopamine reports the mean return of the training episodes in so many steps.


def curve(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    keys = ("wall_seconds", "env_steps", "eval_train_steps", "eval_return")
    return [{key: row[key] for key in keys} for row in rows if "eval_return" in row]


def training_returns(rows: list[dict[str, Any]]) -> list[float]:
    """The mean return of the episodes that ended in each period, exploration included."""
    total: dict[int, float] = collections.defaultdict(float)
    count: dict[int, int] = collections.defaultdict(int)
    for before, row in itertools.pairwise([{"env_steps": 0, "episodes": 0}, *rows]):
        if "episode_return" in row and (ended := row["episodes"] - before["episodes"]):
            period = before["env_steps"] // PERIOD
            total[period] += ended * row["episode_return"]
            count[period] += ended
    whole = range(rows[-1]["env_steps"] // PERIOD)
    return [round(total[period] / count[period], 2) for period in whole]


def measure(name: str, folder: Path) -> dict[str, Any]:
    preset, seed, *settings = RUNS[name]
    policy = "latest" if preset == "atari_fast" else "best"
    own = harness.train_and_score(preset, seed, folder, EPISODES, *settings, policy=policy)
    seconds = json.loads((folder / "summary.json").read_text())["wall_seconds"]
    rows = harness.rows(folder)
    curves = {"curve": curve(rows), "training_returns": training_returns(rows)}
    return own | {"seconds": round(seconds)} | curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "Where the runs are kept. Finished ones are only scored, and others resume."
    parser.add_argument("--runs", type=Path, default=harness.ROOT / "runs" / "pixels", help=doc)
    doc = "The others keep their stored results."
    parser.add_argument("--cases", nargs="+", choices=RUNS, default=RUNS, help=doc)
    asked = parser.parse_args()
    results = {name: own for name, own in harness.kept("pixels").items() if name in RUNS}
    for name in asked.cases:
        results[name] = measure(name, asked.runs / name)
        findings = [
            f"{name}: {own['rescored']:g} after {own['env_steps']:,} steps "
            f"and {own['seconds'] / 60:.1f} minutes"
            for name, own in results.items()
        ]
        harness.keep("pixels", results, findings)


if __name__ == "__main__":
    main()
