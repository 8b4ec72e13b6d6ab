"""The settings and defaults of `bcq`."""

import dataclasses

from common.algorithms.shared import offline_settings
from common.settings import setting
from common.spaces import Box, Discrete


@dataclasses.dataclass(frozen=True)
class Settings(offline_settings.CriticSettings):
    threshold: float = setting(
        0.3,
        "A discrete action is allowed if its chance in the logs is at least this fraction of the "
        "likeliest action's.",
        at_least=0,
        at_most=1,
    )
    perturbation: float = setting(
        0.05,
        "How far the policy may move a proposed Box action, which is scaled to [-1, 1].",
        at_least=0,
        at_most=2,
    )
    action_samples: int = setting(
        10,
        "How many Box actions are proposed, for the policy to pick the best from.",
        at_least=1,
        at_most=256,
    )


ALGORITHM = offline_settings.algorithm("bcq", Settings, Discrete, Box)
