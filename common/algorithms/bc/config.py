"""The settings and defaults of `bc`."""

import dataclasses

from common.algorithms.declaration import AlgorithmSettings
from common.algorithms.shared import offline_settings
from common.settings import unused
from common.spaces import Box, Discrete, MultiDiscrete


@dataclasses.dataclass(frozen=True)
class Settings(AlgorithmSettings):
    gamma: float = unused(0.99)
    n_step: int = unused(1)
    reward_clipping: float | None = unused(None)
    normalize_observations: bool = True


ALGORITHM = offline_settings.algorithm("bc", Settings, Discrete, MultiDiscrete, Box)
