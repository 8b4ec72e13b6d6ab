"""The settings and defaults of `td3`."""

import dataclasses

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import usual_defaults
from common.algorithms.shared.deterministic_settings import DeterministicSettings
from common.settings import setting
from common.spaces import Box


@dataclasses.dataclass(frozen=True)
class Settings(DeterministicSettings):
    exploration_noise: float = 0.1
    noise_damping: float = 1.0
    actor_update_period: int = setting(
        2,
        "The policy and the target networks are updated once in this many updates of the critics.",
        at_least=1,
    )
    target_noise: float = setting(
        0.2,
        "The standard deviation of the noise that is added to the target policy's action, which "
        "is scaled to [-1, 1].",
        at_least=0,
    )
    target_noise_clip: float = setting(
        0.5, "That noise is clipped to plus or minus this.", at_least=0
    )


ALGORITHM = Algorithm(
    name="td3",
    settings=Settings,
    action_spaces=(Box,),
    task_defaults=usual_defaults.for_box_control,
    defaults=usual_defaults.BOX_CONTROL,
    has_critic=True,
)
