"""The settings and defaults of SAC's `classic` recipe."""

import dataclasses

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import options, usual_defaults
from common.algorithms.shared.sac_settings import SacSettings
from common.spaces import Box


@dataclasses.dataclass(frozen=True)
class Settings(SacSettings):
    recipe: str = options.recipe("classic")
    batch_size: int = 256
    reward_scale: float = options.reward_scale()


ALGORITHM = Algorithm(
    name="sac",
    settings=Settings,
    action_spaces=(Box,),
    task_defaults=usual_defaults.for_box_control,
    defaults=usual_defaults.BOX_CONTROL,
)
