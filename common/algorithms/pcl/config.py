"""The settings and defaults of `pcl`."""

import dataclasses

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import options, usual_defaults
from common.algorithms.shared.sac_settings import SacSettings
from common.settings import unused
from common.spaces import Box


@dataclasses.dataclass(frozen=True)
class Settings(SacSettings):
    batch_size: int = 256
    initial_alpha: float = 0.1
    reward_scale: float = options.reward_scale()
    critic_hidden_sizes: tuple[int, ...] = unused(())


ALGORITHM = Algorithm(
    name="pcl",
    settings=Settings,
    action_spaces=(Box,),
    task_defaults=usual_defaults.for_box_control,
    defaults=usual_defaults.BOX_CONTROL,
)
