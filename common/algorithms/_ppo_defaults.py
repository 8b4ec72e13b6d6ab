"""The settings that `ppo` takes for each kind of task, where the user gives none."""

import dataclasses
import math
from typing import Any

from common import algorithms
from common.spaces import Box, leaves

USUAL: dict[str, dict[str, Any]] = {
    "algorithm": {"batch_size": 256, "hidden_sizes": (64, 64), "normalize_observations": True},
    "actor": {"num_envs": 16},
    "eval": {"interval_env_steps": 10_000},
}
SLOW = {"algorithm": {"batch_size": 64, "rollout_steps": 32}}
IMAGES = {"algorithm": {"epochs": 3, "batch_size": 64, "rollout_steps": 64, "shared_network": True}}


def fitted(given: Any, task: algorithms.Task) -> dict[str, Any]:
    own = _for_a_game(given, task) if task.spaces.agents else {}
    own |= _for_an_lstm(given, task) if given.lstm_size else {}
    if own:  # At a steady rate, neither kind settles.
        own["decay_updates"] = _updates(given, task, own)
    return {"algorithm": own}


def _updates(given: Any, task: algorithms.Task, own: dict[str, Any]) -> int:
    """About as many as the run will make."""
    if task.updates and not task.likely_steps:
        return task.updates
    usual = [USUAL, *[SLOW] * task.slow, *[IMAGES] * task.large_images]
    values = {key: value for each in usual for key, value in each["algorithm"].items()} | own
    chosen = dataclasses.replace(given, **{k: v for k, v in values.items() if k not in task.given})
    steps = task.likely_steps or task.budget
    examples = steps * chosen.epochs * chosen.examples_per_rollout / chosen.rollout_steps
    return min(math.ceil(examples / chosen.batch_size) or 1, task.updates or 2**62)


def _for_a_game(given: Any, task: algorithms.Task) -> dict[str, Any]:
    """The others' draws make a long sum of rewards noisy, so it leans more on the critic."""
    own: dict[str, Any] = {"gae_lambda": 0.7}
    if task.competitive:  # Self-play must stay varied, or it forgets how to meet other moves.
        own["entropy_cost"] = 0.15
    elif task.episode_steps:
        own["gamma"] = round(min(max(1 - 2.5 / task.episode_steps, 0.9), 0.99), 4)
    if not (task.slow or task.large_images):
        own |= {"hidden_sizes": [128, 128], "epochs": 4}
        own |= {} if task.competitive else {"learning_rate": 2e-3, "entropy_cost": 0.001}
    seen = [leaf for _, leaf in leaves(task.spaces.without_mask().observation)]
    pieces = [leaf for leaf in seen if isinstance(leaf, Box) and "float" not in leaf.dtype]
    if task.competitive and any(leaf.board_axes for leaf in pieces):
        own |= _for_a_board(given, task)
    return own


def _for_a_board(given: Any, task: algorithms.Task) -> dict[str, Any]:
    """Normalising would blow up a cell that self-play seldom fills."""
    own: dict[str, Any] = {"normalize_observations": False}
    if task.game_moves:  # A short horizon ties a win or a loss to the few moves that decided it.
        own |= {"gamma": round(min(max(1 - 3 / task.game_moves, 0.7), 0.99), 2), "gae_lambda": 0.3}
    asked = given.convolutions if "convolutions" in task.given else "board"
    if (given.network, asked) == ("auto", "board"):
        own |= {"convolutions": "board", "hidden_sizes": [128], "shared_network": True}
    return own


def _for_an_lstm(given: Any, task: algorithms.Task) -> dict[str, Any]:
    steps, whole = given.unroll_steps, given.rollout_steps
    if "unroll_steps" not in task.given:
        steps = next((n for n in range(steps, whole) if whole % n == 0), whole)
    batch = 64 if task.slow or task.large_images else 256
    return {"unroll_steps": steps, "batch_size": math.ceil(batch / steps)}
