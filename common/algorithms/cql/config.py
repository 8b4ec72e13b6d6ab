"""The settings and defaults of `cql`."""

import dataclasses

from common.algorithms.shared import offline_settings
from common.settings import setting
from common.spaces import Box, Discrete


@dataclasses.dataclass(frozen=True)
class Settings(offline_settings.CriticSettings):
    conservatism: float = setting(
        1.0,
        "The weight of the penalty on the values of actions that were not logged (alpha in the "
        "paper).",
        at_least=0,
    )
    action_samples: int = setting(
        4,
        "How many Box actions the penalty samples from each of three sources: uniform, the policy "
        "at this state, and the policy at the next.",
        at_least=1,
        at_most=256,
    )


ALGORITHM = offline_settings.algorithm("cql", Settings, Discrete, Box)
