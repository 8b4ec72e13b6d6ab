"""The settings and defaults of `crr`."""

import dataclasses
from typing import Literal

from common.algorithms.shared import offline_settings
from common.settings import setting
from common.spaces import Box, Discrete


@dataclasses.dataclass(frozen=True)
class Settings(offline_settings.CriticSettings):
    weighting: Literal["binary", "exp"] = setting(
        "binary",
        "`binary` copies only logged actions with a positive advantage. `exp` copies all of them, "
        "weighted by the exponential of the advantage.",
    )
    beta: float = setting(1.0, "The temperature of the `exp` weights.", above=0)
    max_weight: float = setting(20.0, "The limit on an `exp` weight.", above=0)
    action_samples: int = setting(
        4, "How many Box actions are sampled to estimate a state's value.", at_least=1, at_most=256
    )


ALGORITHM = offline_settings.algorithm("crr", Settings, Discrete, Box)
