"""The settings and defaults that the learners from logged episodes share."""

import dataclasses

from common.algorithms.declaration import Algorithm, AlgorithmSettings, Defaults, Task
from common.algorithms.shared import options, usual_defaults


@dataclasses.dataclass(frozen=True)
class ValueSettings(AlgorithmSettings):
    """Of one that learns values."""

    normalize_observations: bool = True
    target_update_tau: float = options.target_update_tau(0.01)
    reward_scale: float = options.reward_scale()


@dataclasses.dataclass(frozen=True)
class CriticSettings(ValueSettings):
    """Of one that learns the values of actions."""

    critic_hidden_sizes: tuple[int, ...] = options.critic_hidden_sizes()


def algorithm(name: str, settings: type[AlgorithmSettings], *action_spaces: type) -> Algorithm:
    defaults = {"actor.num_envs": 64}
    return Algorithm(name, settings, action_spaces, _task_defaults, defaults, needs_dataset=True)


def _task_defaults(task: Task, settings: AlgorithmSettings) -> Defaults:
    return usual_defaults.by_kind(task) | usual_defaults.for_critics(task, settings)
