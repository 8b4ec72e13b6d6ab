"""The settings and defaults that the learners from logged episodes share."""

import dataclasses
from typing import Any

from common.algorithms.declaration import Algorithm, AlgorithmSettings, Defaults, Task
from common.algorithms.shared import options, representation_settings, usual_defaults
from common.settings import setting
from common.spaces import Box, Discrete, Mixed, MultiDiscrete

ANY_ACTION = (Discrete, MultiDiscrete, Box, Mixed)


@dataclasses.dataclass(frozen=True)
class OfflineSettings(representation_settings.RepresentationSettings):
    normalize_observations: bool = True
    final_rate_share: float = setting(
        0.0,
        "The learning rate falls evenly to this share of its first value as the run uses up its "
        "budget, so that the last policy has settled. 1 keeps it constant.",
        at_least=0,
        at_most=1,
    )


@dataclasses.dataclass(frozen=True)
class ValueSettings(OfflineSettings):
    """Of one that learns values."""

    normalize_rewards: bool = setting(
        True,
        "For learning, rewards are divided by their root mean square in the logs, so that their "
        "unit does not matter. `reward_scale` then applies.",
        fixed=True,
    )
    target_update_tau: float = options.target_update_tau(0.01)
    reward_scale: float = options.reward_scale()


@dataclasses.dataclass(frozen=True)
class CriticSettings(ValueSettings):
    """Of one that learns the values of actions."""

    critic_hidden_sizes: tuple[int, ...] = options.critic_hidden_sizes()


def standardize_actions() -> Any:
    doc = (
        "The network gives continuous actions in standard deviations of the logged ones, and "
        "learns them by squared error. It then copies small corrections and rare ones, too."
    )
    return setting(True, doc, fixed=True)


def blend_cloning() -> Any:
    doc = (
        "Favour the better actions only as far as the logs try several in a situation and the "
        "critic can tell them apart. Otherwise copy them all, as `bc` does."
    )
    return setting(True, doc, fixed=True)


def algorithm(
    name: str, settings: type[AlgorithmSettings], *action_spaces: type, picks_items: bool = False
) -> Algorithm:
    defaults = {"actor.num_envs": 64}
    return Algorithm(
        name,
        settings,
        action_spaces,
        _task_defaults,
        defaults,
        picks_items=picks_items,
        needs_dataset=True,
    )


def _task_defaults(task: Task, settings: OfflineSettings) -> Defaults:
    usual = usual_defaults.by_kind(task) | usual_defaults.for_critics(task, settings)
    if isinstance(task.spaces.action, Box | Mixed):
        # A controller's logs are mostly at rest, so the errors that it corrects lie far out.
        usual |= {"algorithm.linear_deviations": 50.0}
    return usual | representation_settings.task_defaults(task, settings)
