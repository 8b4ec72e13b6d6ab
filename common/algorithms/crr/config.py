"""The settings and defaults of `crr`."""

import dataclasses
from typing import Literal

from common.algorithms.shared import offline_settings
from common.settings import setting


@dataclasses.dataclass(frozen=True)
class Settings(offline_settings.CriticSettings):
    n_step: int = 3
    weighting: Literal["binary", "exp"] = setting(
        "binary",
        "`binary` copies only logged actions with a positive advantage. `exp` copies all of them, "
        "weighted by the exponential of the advantage.",
    )
    beta: float = setting(1.0, "The temperature of the `exp` weights.", above=0)
    max_weight: float = setting(20.0, "The limit on an `exp` weight.", above=0)
    action_samples: int = setting(
        2,
        "How many actions are sampled to estimate a state's value, unless they are Discrete.",
        at_least=1,
        at_most=256,
    )
    blend_cloning: bool = offline_settings.blend_cloning()
    standardize_actions: bool = offline_settings.standardize_actions()


ALGORITHM = offline_settings.algorithm("crr", Settings, *offline_settings.ANY_ACTION)
