"""How `chorus eval --dataset` ranks ten policies of known score, and how its intervals hold.

Usage: python -m benchmarks.judging [--logs=N]

Each task has a family of rules, from poor to good. Every logged episode is played by a random
member, with a fifth of its actions at random. Ten other members are judged from those logs.
"""

import argparse
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from scipy import stats

from benchmarks import harness, suite_envs  # noqa: F401
from common.archive.episode import Episode, Layout
from common.environments import describe
from common.spaces import Spaces
from common.specs import actions
from learner.estimation import fitted_q
from learner.estimation.logs import Logs

Rule = Callable[[np.ndarray], Any]  # It gives an action as replay holds it.

LOGGED_STEPS, SCORED_EPISODES, EXPLORATION = 30_000, 50, 0.2
SKILLS = np.linspace(0.05, 0.95, 10)


def swing_up(skill: float, seen: np.ndarray) -> list[float]:
    cos, sin, speed = seen.tolist()
    torque = -10 * math.atan2(sin, cos) - 2 * speed
    if cos < 0.85:
        torque = -(speed**2 / 2 + 15 * (cos - 1)) * speed
    most = 0.2 + 1.8 * skill
    return [min(max(torque, -most), most)]


def balance(skill: float, seen: np.ndarray) -> int:
    return int(seen[2] + 0.3 * seen[3] + 0.15 * (1 - skill) ** 2 > 0)


def reorder(skill: float, seen: np.ndarray) -> list[float]:
    position, low = float(seen[:3].sum()), 1100 * skill
    return [position <= low, min(max(low + 600 - position, 0), 1000)]


def pump(skill: float, seen: np.ndarray) -> int:
    return 1 if abs(seen[5]) > 1 + 8 * skill else 2 * int(seen[5] > 0)


def land(skill: float, seen: np.ndarray) -> int:
    x, y, across, up, angle, spin, left, right = seen.tolist()
    turn = (min(max(0.5 * x + across, -0.4), 0.4) - angle) * 0.5 - spin
    lift = (0.55 * abs(x) - y) * 0.5 - up * (0.15 + 0.5 * skill)
    if left or right:
        turn, lift = 0.0, -0.5 * up
    if lift > max(abs(turn), 0.05):
        return 2
    return 3 if turn < -0.05 else int(turn > 0.05)


TASKS = {
    "Pendulum-v1": swing_up,
    "CartPole-v1": balance,
    "InventoryWithFee-v0": reorder,
    "Acrobot-v1": pump,
    "LunarLander-v3": land,
}


def play(env: gymnasium.Env, described: Spaces, rule: Rule, seed: int, noise: float) -> Episode:
    random, rows = np.random.default_rng([seed, 1]), []
    seen, terminated, truncated = [env.reset(seed=seed)[0]], False, False
    while not (terminated or truncated):
        action = np.array([rule(seen[-1])], described.action.stored_dtype)
        if random.random() < noise:
            action = actions.sample(described, None, 1, random)
        after, reward, terminated, truncated, _ = env.step(
            actions.in_own_form(described, action)[0]
        )
        seen.append(after)
        rows.append((action[0], reward, not terminated))
    return Layout(described).build(
        str(seed), [np.array(seen)], *map(np.array, zip(*rows, strict=True))
    )


def true_returns(name: str) -> list[float]:
    env = gymnasium.make(name)
    described, seeds = describe.describe(env), range(10**6, 10**6 + SCORED_EPISODES)
    return [
        float(
            np.mean([play(env, described, rule, seed, 0).steps["reward"].sum() for seed in seeds])
        )
        for rule in (functools.partial(TASKS[name], skill) for skill in SKILLS)
    ]


def record(name: str, seed: int) -> Logs:
    env, random = gymnasium.make(name), np.random.default_rng(seed)
    described = describe.describe(env)
    episodes: list[Episode] = []
    while sum(each.rows - 1 for each in episodes) < LOGGED_STEPS:
        rule = functools.partial(TASKS[name], random.random())
        episodes.append(play(env, described, rule, 10**4 * seed + len(episodes), EXPLORATION))
    return Logs(episodes, described, described)


def judge(name: str, logs: Logs, truth: list[float]) -> dict[str, Any]:
    """A policy that gets no estimate ranks last."""
    estimates = [
        fitted_q.estimate(logs, np.array([TASKS[name](skill, row) for row in logs.observation]))
        for skill in SKILLS
    ]
    values = [-math.inf if e.estimated_return is None else e.estimated_return for e in estimates]
    intervals = [(e.interval, true) for e, true in zip(estimates, truth, strict=True) if e.interval]
    return {
        "rank_correlation": round(float(stats.spearmanr(values, truth).statistic), 2),
        "regret": round(float((max(truth) - truth[np.argmax(values)]) / np.ptp(truth)), 3),
        "estimated": len(intervals),
        "held": sum(low <= true <= high for (low, high), true in intervals),
        "estimates": list(map(dataclasses.asdict, estimates)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1, help="How many logs of each task.")
    seeds = range(1, 1 + parser.parse_args().logs)  # The method was chosen on 0.
    results, findings = {}, []
    for name in TASKS:
        truth = true_returns(name)
        trials = [judge(name, record(name, seed), truth) for seed in seeds]
        results[name] = {"true_returns": truth, "logs": trials}
        figures = {key: [each[key] for each in trials] for key in trials[0] if key != "estimates"}
        findings.append(f"{name}: {figures}")
    harness.keep("judging", results, findings)


if __name__ == "__main__":
    main()
