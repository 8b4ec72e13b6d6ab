"""The settings and defaults of `awr`."""

import dataclasses

from common.algorithms.shared import offline_settings
from common.settings import setting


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
    blend_cloning: bool = offline_settings.blend_cloning()
    standardize_actions: bool = offline_settings.standardize_actions()


ALGORITHM = offline_settings.algorithm(
    "awr",
    Settings,
    *offline_settings.ANY_ACTION,
    picks_items=True,
)
