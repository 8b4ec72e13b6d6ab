"""The settings and defaults of `soft_q`."""

import dataclasses

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import usual_defaults
from common.algorithms.shared.q_settings import QSettings
from common.settings import setting
from common.spaces import Discrete


@dataclasses.dataclass(frozen=True)
class Settings(QSettings):
    n_step: int = 1  # It changes only the default.
    temperature: float = setting(0.1, "Of the soft maximum in the target.", above=0)


ALGORITHM = Algorithm(
    name="soft_q",
    settings=Settings,
    action_spaces=(Discrete,),
    task_defaults=usual_defaults.by_kind,
    gives_errors=True,
)
