"""The settings and defaults of `bc`."""

import dataclasses

from common.algorithms.shared import offline_settings
from common.settings import unused


@dataclasses.dataclass(frozen=True)
class Settings(offline_settings.OfflineSettings):
    gamma: float = unused(0.99)
    n_step: int = unused(1)
    reward_clipping: float | None = unused(None)
    standardize_actions: bool = offline_settings.standardize_actions()


ALGORITHM = offline_settings.algorithm(
    "bc",
    Settings,
    *offline_settings.ANY_ACTION,
    picks_items=True,
)
