"""The settings of the extra loss on an offline algorithm's encoder."""

import dataclasses
from typing import Literal

from common.algorithms.declaration import AlgorithmSettings, Defaults, Task
from common.base.errors import UsageError
from common.settings import NONE, setting
from common.spaces import Discrete

_STEPS_AHEAD = {"vpn": 5, "pse": 5, "gsf": 5}
_USUAL_SHIFT = 4


@dataclasses.dataclass(frozen=True)
class RepresentationSettings(AlgorithmSettings):
    representation: Literal["none", "deepmdp", "vpn", "cssc", "pse", "gsf"] = setting(
        NONE,
        "An extra loss on the encoder and the first hidden layer, for Discrete actions.",
        fixed=True,
    )
    pretraining_share: float = setting(
        0.0,
        "The share of the run's budget, at its start, in which only `representation` is trained.",
        at_least=0,
        at_most=0.9,
    )
    random_shift: int = setting(
        0,
        "Augment training images by shifting each at random, by up to this many pixels. With a "
        f"`representation` and images of 36 x 36 or more, a new run sets it to {_USUAL_SHIFT}.",
        at_least=0,
        at_most=64,
    )

    def check(self) -> None:
        if self.representation == NONE and self.pretraining_share:
            raise UsageError(
                "algorithm.pretraining_share needs a loss to train. Set algorithm.representation."
            )
        if self.representation != NONE and not self.hidden_sizes:
            raise UsageError(
                "algorithm.representation trains the first hidden layer, and there is none. Give "
                "algorithm.hidden_sizes a width."
            )

    @property
    def steps_ahead(self) -> int:
        """How many logged steps from each observation the extra loss reads."""
        return _STEPS_AHEAD.get(self.representation, 1)

    @property
    def sequence_length(self) -> int:
        return max(self.n_step, self.steps_ahead) + 1


def task_defaults(task: Task, settings: RepresentationSettings) -> Defaults:
    """It also refuses a task that the extra losses do not fit."""
    if settings.representation == NONE:
        return {}
    if not isinstance(task.spaces.action, Discrete):
        raise UsageError(
            f"algorithm.representation needs Discrete actions, not {task.spaces.own_action}. "
            "Leave it out."
        )
    return {"algorithm.random_shift": _USUAL_SHIFT} if task.large_images else {}
