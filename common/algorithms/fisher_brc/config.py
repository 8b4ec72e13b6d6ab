"""The settings and defaults of `fisher_brc`."""

import dataclasses
from typing import Any

from common.algorithms.shared import offline_settings
from common.settings import setting, unused
from common.spaces import Box


@dataclasses.dataclass(frozen=True)
class Settings(offline_settings.CriticSettings):
    representation: Any = unused("none")
    pretraining_share: float = unused(0.0)
    random_shift: int = unused(0)
    fisher_weight: float = setting(
        0.1,
        "The weight of the gradient penalty, which keeps the policy near the logged behaviour.",
        at_least=0,
    )
    reward_bonus: float = setting(
        0.0, "A bonus that is added to each reward. The paper uses 5, which rewards staying alive."
    )
    components: int = setting(
        5,
        "How many Gaussians are mixed in the model of the logged behaviour.",
        at_least=1,
        at_most=64,
        fixed=True,
    )


ALGORITHM = offline_settings.algorithm("fisher_brc", Settings, Box)
