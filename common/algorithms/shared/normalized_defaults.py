"""The defaults that the `normalized` recipes of `sac` and `dqn` share."""

import math

from common.algorithms.declaration import Defaults, Task
from common.algorithms.shared import usual_defaults
from common.algorithms.shared.memory_settings import MemorySettings
from common.spaces import Box, feature_count

_HORIZONS = 5  # In an episode.
_FEW_INPUTS, _MANY_INPUTS = 6, 64
_WARM_UP_ACTIONS = 40  # The fewest that it tries, however long it holds each.
_FEW_JOINTS = 2
_MOST_COPIES = 16
_UNROLL_STEPS = 8
_HASTES, _UPDATE_SECONDS = (4, 2), 0.001
_STEPS_UNDER_WAY = 4000  # In one episode of each copy.


def for_task(
    task: Task, settings: MemorySettings, *, updates_a_step: float, rate: float
) -> Defaults:
    """The recipe's `updates_a_step` and learning `rate` are for a quick task on a CPU."""
    defaults = usual_defaults.by_kind(task) | {"algorithm.gamma": _discount(task)}
    if task.large_images:
        return defaults
    updates_a_step *= usual_defaults.SLOW_SAMPLES if task.slow else 2 if task.accelerated else 1
    defaults |= usual_defaults.warm_up(task, 4000, slow=task.slow)
    hold = min(defaults["replay.min_size"] // _WARM_UP_ACTIONS, 64)
    steps = settings.unroll_steps if settings.lstm_size else 1  # That a sequence trains on.
    defaults |= {"algorithm.unroll_steps": _UNROLL_STEPS} if settings.lstm_size else {}
    defaults |= {
        "algorithm.batch_size": math.ceil((256 if task.accelerated else 128) / steps),
        "algorithm.hidden_sizes": (_width(task),) * 2,
        # Adam moves each weight by the rate, and so turns a wider unit further.
        "algorithm.learning_rate": min(rate, 0.256 / max(settings.hidden_sizes, default=1)),
        "actor.warm_up_hold_steps": 1 if is_jointed(task) else hold,
        "replay.samples_per_insert": settings.batch_size * updates_a_step / haste(task),
    }
    if not task.slow:
        defaults["actor.num_envs"] = copies = _copies(task)
        if isinstance(task.spaces.action, Box):  # An item has one sequence from each copy.
            defaults["replay.reuse"] = max(_MOST_COPIES // copies, haste(task))
    return defaults


def haste(task: Task) -> int:
    """How many times as many steps go with an update, where time is the budget and they are cheap.

    The actor's core would otherwise be mostly idle.
    """
    if task.counts_steps or task.slow or task.offline or task.step_seconds is None:
        return 1
    return next((n for n in _HASTES if n * task.step_seconds <= _UPDATE_SECONDS), 1)


def action_size(task: Task) -> int:
    return task.spaces.action.size if isinstance(task.spaces.action, Box) else 1


def is_jointed(task: Task) -> bool:
    """Whether a hard or long push may throw the body over, so that it learns to move that way."""
    return action_size(task) > _FEW_JOINTS


def episode_steps(task: Task) -> int:
    return task.episode_steps or 1000


def _discount(task: Task) -> float:
    """It looks a fifth of an episode ahead, but for at least 20 steps and at most 100."""
    return round(min(max(1 - _HORIZONS / episode_steps(task), 0.95), 0.99), 4)


def _copies(task: Task) -> int:
    """More make replay cheaper, but leave each fewer episodes in which to try a better policy."""
    under_way = min(_STEPS_UNDER_WAY, task.budget // 4) * haste(task)
    return 2 ** int(math.log2(min(max(under_way // episode_steps(task), 4), _MOST_COPIES)))


def _width(task: Task) -> int:
    """Doubling it saves steps, but costs a CPU more time than that unless steps are slow."""
    inputs = feature_count(task.spaces.observation)
    if inputs <= _FEW_INPUTS:
        return 128 if isinstance(task.spaces.action, Box) or task.accelerated else 64
    if task.accelerated:
        return 512 if inputs >= _MANY_INPUTS else 256
    return 256 if task.slow and inputs >= _MANY_INPUTS else 128
