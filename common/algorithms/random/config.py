"""The settings and defaults of `random`."""

import dataclasses

from common.algorithms.declaration import Algorithm, AlgorithmSettings, Convolutions
from common.algorithms.shared import usual_defaults
from common.settings import unused
from common.spaces import Box, Discrete, Mixed, MultiDiscrete


@dataclasses.dataclass(frozen=True)
class Settings(AlgorithmSettings):
    """It has no network. Its batches are sampled, and then dropped."""

    gamma: float = unused(0.99)
    learning_rate: float = unused(0.0)
    hidden_sizes: tuple[int, ...] = unused(())
    network: str = unused("auto")
    convolutions: Convolutions = unused("nature")
    reward_clipping: float | None = unused(None)
    normalize_observations: bool = unused(False)
    clip_observations: bool = unused(False)
    gate_inputs: bool = unused(False)


ALGORITHM = Algorithm(
    name="random",
    settings=Settings,
    action_spaces=(Discrete, MultiDiscrete, Box, Mixed),
    task_defaults=usual_defaults.by_kind,
    defaults={"replay.samples_per_insert": 8},
    picks_items=True,
    has_critic=True,
)
