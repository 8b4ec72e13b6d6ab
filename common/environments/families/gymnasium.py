"""Whatever is in Gymnasium's registry, the user's own environments included."""

import dataclasses
from collections.abc import Collection
from typing import Any

import gymnasium
from gymnasium.envs.registration import WrapperSpec

from common.environments.families import Family
from common.portable import registries

_POSITIONS_ONLY = "CartPoleNoVelocity-v1"  # It needs memory. Gymnasium has no such id.


class PositionsOnly(gymnasium.wrappers.TransformObservation):
    def __init__(self, env: Any) -> None:
        whole = env.observation_space
        space = gymnasium.spaces.Box(whole.low[::2], whole.high[::2])
        super().__init__(env, lambda observation: observation[::2], space)


def resolve(name: str) -> str:
    if _POSITIONS_ONLY not in gymnasium.registry:
        wrapper = WrapperSpec("PositionsOnly", f"{__name__}:PositionsOnly", {})
        gymnasium.registry[_POSITIONS_ONLY] = dataclasses.replace(
            gymnasium.spec("CartPole-v1"), id=_POSITIONS_ONLY, additional_wrappers=(wrapper,)
        )
    return registries.resolve(name, gymnasium.registry)


def parameters(name: str) -> Collection[str]:
    return registries.parameters(registries.entry_point(gymnasium.registry[name]))


FAMILY = Family(
    resolve,
    registries.make,
    make_vector=registries.make_vector,
    has_both_forms=registries.has_both_forms,
    parameters=parameters,
    users_own=True,
)
STOCK = dataclasses.replace(FAMILY, users_own=False)  # For Gymnasium's own environments.
