"""Defaults for a slow simulator and for large images, which suit most algorithms."""

from typing import Any

from common.algorithms.declaration import AlgorithmSettings, Defaults, Task
from common.spaces import Box

SLOW_SAMPLES = 4  # A slow simulator's steps are each sampled this many times as often.
SLOW: Defaults = {
    "actor.num_envs": 8,
    "actor.initial_collect_steps": 200,
    "replay.min_size": 200,
    "learner.updates_per_call": 8,
    "eval.episodes": 4,
    "eval.interval_env_steps": 1000,
}
IMAGES: Defaults = {
    "algorithm.batch_size": 32,
    "algorithm.learning_rate": 3e-4,
    "algorithm.hidden_sizes": (256,),
    "actor.num_envs": 8,
    "replay.samples_per_insert": 8,
    "learner.updates_per_call": 4,
}
BOX_CONTROL: Defaults = {"replay.samples_per_insert": 256, "eval.interval_env_steps": 2000}
_CRITIC_SIZES = (128, 128)


def by_kind(
    task: Task,
    _settings: Any = None,
    *,
    slow: Defaults | None = None,
    images: Defaults | None = None,
) -> Defaults:
    """An algorithm adds what it wants for a `slow` simulator, and for large `images`."""
    defaults = SLOW | (slow or {}) if task.slow else {}
    return defaults | IMAGES | (images or {}) if task.large_images else defaults


def for_critics(task: Task, settings: AlgorithmSettings) -> Defaults:
    """With no hidden layers, a critic would be linear in a Box action."""
    linear = isinstance(task.spaces.action, Box) and not settings.hidden_sizes
    return {"algorithm.critic_hidden_sizes": _CRITIC_SIZES} if linear else {}


def for_box_control(task: Task, settings: AlgorithmSettings) -> Defaults:
    """Of `sac` and its relatives."""
    return by_kind(task, slow={"replay.samples_per_insert": 512}) | for_critics(task, settings)


def warm_up(task: Task, most: int, *, slow: bool) -> Defaults:
    """The random steps before the first update, which fit within a short budget."""
    steps = SLOW["replay.min_size"] if slow else min(max(task.budget // 8, 400), most)
    return {"actor.initial_collect_steps": steps, "replay.min_size": steps}
