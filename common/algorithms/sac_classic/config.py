"""The settings and defaults of SAC's `classic` recipe."""

import dataclasses

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import options, usual_defaults
from common.algorithms.shared.deterministic_settings import cross_norm
from common.algorithms.shared.sac_settings import SacSettings
from common.settings import setting
from common.spaces import Box


@dataclasses.dataclass(frozen=True)
class Settings(SacSettings):
    recipe: str = options.recipe("classic")
    batch_size: int = 256
    reward_scale: float = options.reward_scale()
    cross_norm: bool = cross_norm()
    path_consistency: bool = setting(
        False,
        "The policy fits alpha x its log-density to Q - V at replayed actions, in place of "
        "climbing the critics' gradient.",
        fixed=True,
    )


ALGORITHM = Algorithm(
    name="sac",
    settings=Settings,
    action_spaces=(Box,),
    task_defaults=usual_defaults.for_box_control,
    defaults=usual_defaults.BOX_CONTROL,
    has_critic=True,
)
