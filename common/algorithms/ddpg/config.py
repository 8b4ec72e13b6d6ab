"""The settings and defaults of `ddpg`."""

from common.algorithms.declaration import Algorithm
from common.algorithms.shared import usual_defaults
from common.algorithms.shared.deterministic_settings import DeterministicSettings
from common.spaces import Box

Settings = DeterministicSettings

ALGORITHM = Algorithm(
    name="ddpg",
    settings=Settings,
    action_spaces=(Box,),
    task_defaults=usual_defaults.for_box_control,
    defaults=usual_defaults.BOX_CONTROL,
)
