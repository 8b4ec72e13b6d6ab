"""The scores of the simple rules that three of the suite's tasks are set beside.

Usage: .venv-tasks/bin/python -m benchmarks.suite_rules

They play the episodes that `chorus eval` plays.
"""

import itertools
from collections.abc import Callable
from typing import Any

import mpe2  # noqa: F401
import numpy as np
import pettingzoo

from benchmarks.suite_envs import InventoryWithFee
from examples.set_env import Jobs

_SCORED, _SEARCHED = range(1_000_000, 1_000_200), range(50)
_PUSHES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
_BRAKING = 0.3  # Seconds of its velocity that an agent allows for.


def stock_return(reorder_at: int, up_to: int, seeds: range) -> float:
    """Of an (s, S) rule, which counts the stock and what is on its way."""
    env, total = InventoryWithFee(), 0.0
    for seed in seeds:
        (seen, _), over = env.reset(seed=seed), False
        while not over:
            amount = np.clip([up_to - seen[:3].sum()], 0, 1000)
            action = {"order": int(seen[:3].sum() <= reorder_at), "amount": amount}
            seen, reward, _, over, _ = env.step(action)
            total += reward
    return total / len(seeds)


def spread_return(act: Callable[[int, np.ndarray], Any]) -> float:
    env, total = pettingzoo.make("parallel", "mpe/simple_spread-v4"), 0.0
    for seed in _SCORED:
        seen, _ = env.reset(seed=seed)
        while env.agents:
            seen, rewards, *_ = env.step({a: act(n, seen[a]) for n, a in enumerate(env.agents)})
            total += np.mean(list(rewards.values()))
    return total / len(_SCORED)


def to_own_landmark(index: int, seen: np.ndarray) -> int:
    way = seen[4 + 2 * index : 6 + 2 * index] - _BRAKING * seen[:2]
    return int(np.argmax(_PUSHES @ way)) if np.abs(way).max() > 0.05 else 0


def jobs_return(urgency: Callable[..., np.ndarray]) -> float:
    """Of a rule that takes the most urgent of 40 jobs, by their durations, fines and hours left."""
    env, total = Jobs(40, 40), 0.0
    for seed in _SCORED:
        (jobs, _), over = env.reset(seed=seed), False
        while not over:
            jobs, reward, over, _, _ = env.step(int(np.argmax(urgency(*jobs.T))))
            total += reward
    return total / len(_SCORED)


_URGENCIES = {
    "the earliest due date": lambda duration, fine, left: -left,
    "the highest fine for its duration": lambda duration, fine, left: fine / duration,
    "weighted modified due date": lambda duration, fine, left: fine / np.maximum(duration, left),
}


def main() -> None:
    for name, urgency in _URGENCIES.items():
        print(f"Jobs, by {name}: {jobs_return(urgency):.0f}")
    grid = itertools.product(range(400, 1300, 50), range(900, 2100, 50))
    best = max(grid, key=lambda rule: stock_return(*rule, _SEARCHED))
    print(f"InventoryWithFee, (s, S) = {best}: {stock_return(*best, _SCORED):.0f}")
    random = np.random.default_rng(0)
    print(f"simple_spread, at random: {spread_return(lambda *_: random.integers(5)):.2f}")
    print(f"simple_spread, each to its own landmark: {spread_return(to_own_landmark):.2f}")


if __name__ == "__main__":
    main()
