"""The settings and defaults of `isl`."""

import dataclasses

from common.algorithms.declaration import Algorithm, AlgorithmSettings
from common.algorithms.shared import options, q_settings, usual_defaults
from common.settings import setting
from common.spaces import Discrete


@dataclasses.dataclass(frozen=True)
class Settings(AlgorithmSettings):
    hidden_sizes: tuple[int, ...] = (50, 50)
    kappa: float = setting(
        1.0,
        "How much gaining information counts against gaining reward. Higher values explore more.",
        above=0,
    )
    eta1: float = setting(
        0.9,
        "When uncertainty is learnt, the share that comes from the mean TD error (rho) and not "
        "from the sampled one.",
        at_least=0,
        at_most=1,
    )
    eta2: float = setting(
        0.1, "The share of the mean TD error in the gradient of the values.", at_least=0, at_most=1
    )
    max_bound: float = setting(
        100.0,
        "The largest uncertainty, or bound, that an action's value can have. Each starts at half "
        "of this.",
        above=0,
        fixed=True,
    )
    bound_learning_rate: float = setting(
        3e-5,
        "The learning rate of the bounds. Keep it small, or the bounds of actions that were never "
        "tried fall along with the others.",
        above=0,
    )
    target_update_period: int = setting(
        2, "Updates between refreshes of the target networks.", at_least=1
    )
    gradient_clipping: float | None = options.gradient_clipping(None)
    reward_scale: float = options.reward_scale()


ALGORITHM = Algorithm(
    name="isl",
    settings=Settings,
    action_spaces=(Discrete,),
    task_defaults=lambda task, _: usual_defaults.by_kind(task, slow=q_settings.SLOW),
)
