"""The settings and defaults of `bootstrapped_dqn`."""

import dataclasses

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import q_settings, usual_defaults
from common.algorithms.shared.q_settings import QSettings
from common.settings import setting
from common.spaces import Discrete

# In a row's policy_info: 1 for each member that never trains on it.
LEFT_OUT = "left_out"


@dataclasses.dataclass(frozen=True)
class Settings(QSettings):
    n_step: int = 1
    hidden_sizes: tuple[int, ...] = (50, 50)
    double: bool = False
    target_update_period: int = 4
    epsilon_start: float = 0.0
    epsilon_end: float = 0.0
    members: int = setting(10, "Networks in the ensemble.", at_least=1, at_most=256, fixed=True)
    prior_scale: float = setting(
        3.0,
        "The weight of the fixed random network, or prior, that is added to each member.",
        at_least=0,
        fixed=True,
    )
    mask_probability: float = setting(
        0.5, "The chance that a member trains on a given step.", above=0, at_most=1
    )


ALGORITHM = Algorithm(
    name="bootstrapped_dqn",
    settings=Settings,
    action_spaces=(Discrete,),
    task_defaults=lambda task, _: usual_defaults.by_kind(task, slow=q_settings.SLOW),
    policy_info=lambda settings, _: {LEFT_OUT: (settings.members,)},
    gives_errors=True,
)
