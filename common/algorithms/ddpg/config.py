"""The settings and defaults of `ddpg`."""

import dataclasses

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import usual_defaults
from common.algorithms.shared.deterministic_settings import DeterministicSettings, cross_norm
from common.spaces import Box


@dataclasses.dataclass(frozen=True)
class Settings(DeterministicSettings):
    cross_norm: bool = cross_norm()


ALGORITHM = Algorithm(
    name="ddpg",
    settings=Settings,
    action_spaces=(Box,),
    task_defaults=usual_defaults.for_box_control,
    defaults=usual_defaults.BOX_CONTROL,
    has_critic=True,
)
