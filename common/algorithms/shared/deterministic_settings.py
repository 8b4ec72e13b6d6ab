"""The settings that `ddpg` and `td3` share."""

import dataclasses
from typing import Any

from common.algorithms.declaration import AlgorithmSettings
from common.algorithms.shared import options
from common.settings import setting


def cross_norm() -> Any:
    """Classic `sac` has it too."""
    doc = (
        "Cross-normalisation: the critics have batch norm over both ends of each transition, and "
        "Adam has no momentum. There are no target networks, so `target_update_tau` does nothing. "
        "The policy of `ddpg` has batch norm too."
    )
    return setting(False, doc, fixed=True)


@dataclasses.dataclass(frozen=True)
class DeterministicSettings(AlgorithmSettings):
    batch_size: int = 256
    critic_hidden_sizes: tuple[int, ...] = options.critic_hidden_sizes()
    actor_learning_rate: float | None = setting(
        None, "The policy network's learning rate. `none` means `learning_rate`.", above=0
    )
    target_update_tau: float = options.target_update_tau(0.005)
    exploration_noise: float = setting(
        0.2,
        "The standard deviation of the noise that is added at each step, for actions scaled to "
        "[-1, 1].",
        at_least=0,
    )
    noise_damping: float = setting(
        0.15,
        "The fraction of the earlier noise that fades at each step. Below 1 this gives "
        "Ornstein-Uhlenbeck noise, and 1 gives independent Gaussian noise.",
        above=0,
        at_most=1,
    )
    gradient_clipping: float | None = options.gradient_clipping(None)
    reward_scale: float = options.reward_scale()
