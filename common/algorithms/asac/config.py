"""The settings and defaults of `asac`."""

import dataclasses

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import options, usual_defaults
from common.algorithms.shared.sac_settings import SacSettings
from common.settings import setting
from common.spaces import Box


@dataclasses.dataclass(frozen=True)
class Settings(SacSettings):
    batch_size: int = 256
    initial_alpha: float = 0.1
    reward_scale: float = options.reward_scale()
    error_scale: float = setting(
        1.0,
        "The critics fit their targets with exp(error / this). A larger value marks down the "
        "policy's own actions more. It is in units of reward. The research code has 10, which "
        "learns Pendulum far more slowly.",
        above=0,
    )


ALGORITHM = Algorithm(
    name="asac",
    settings=Settings,
    action_spaces=(Box,),
    task_defaults=usual_defaults.for_box_control,
    defaults=usual_defaults.BOX_CONTROL,
)
