"""The settings and defaults of `sac_v1`."""

import dataclasses

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import options, usual_defaults
from common.algorithms.shared.sac_settings import SacSettings
from common.spaces import Box


@dataclasses.dataclass(frozen=True)
class Settings(SacSettings):
    batch_size: int = 256
    initial_alpha: float = 0.1
    reward_scale: float = options.reward_scale()


ALGORITHM = Algorithm(
    name="sac_v1",
    settings=Settings,
    action_spaces=(Box,),
    task_defaults=usual_defaults.for_box_control,
    defaults=usual_defaults.BOX_CONTROL,
)
