"""The settings and defaults of `awr`."""

import dataclasses

from common.algorithms.shared import offline_settings
from common.settings import setting
from common.spaces import Box, Discrete, MultiDiscrete


@dataclasses.dataclass(frozen=True)
class Settings(offline_settings.ValueSettings):
    n_step: int = 5
    beta: float = setting(
        0.3,
        "The temperature of the advantage weights, in units of the advantage's root mean square. "
        "Lower values favour the best actions more.",
        above=0,
    )
    max_weight: float = setting(20.0, "The limit on a logged action's weight.", above=0)


ALGORITHM = offline_settings.algorithm("awr", Settings, Discrete, MultiDiscrete, Box)
