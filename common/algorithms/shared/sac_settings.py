"""The settings that both recipes of `sac` have."""

import dataclasses

from common.algorithms.declaration import AlgorithmSettings
from common.algorithms.shared import options
from common.settings import setting


@dataclasses.dataclass(frozen=True)
class SacSettings(AlgorithmSettings):
    critic_hidden_sizes: tuple[int, ...] = options.critic_hidden_sizes()
    target_update_tau: float = options.target_update_tau(0.005)
    initial_alpha: float = setting(
        1.0, "The initial temperature, which is the weight of the entropy bonus.", above=0
    )
    target_entropy: float | None = setting(
        None,
        "The entropy that the temperature is tuned to reach, for actions scaled to [-1, 1]. "
        "`none` means minus the number of action dimensions, or half that for the `normalized` "
        "recipe.",
    )
    gradient_clipping: float | None = options.gradient_clipping(None)
    shared_encoder: bool = setting(
        False,
        "The policy and the critics share one encoder, which only the critics' loss trains.",
        fixed=True,
    )
    random_shift: int = setting(
        0,
        "Augment training images by shifting each at random, by up to this many pixels.",
        at_least=0,
        at_most=64,
    )
