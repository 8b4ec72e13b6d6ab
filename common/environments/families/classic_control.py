"""CartPole, Acrobot, Pendulum and MountainCar."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium

from common.bare import registries
from common.environments.families import gymnasium as registry


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> gymnasium.Env:
    if rendered:
        registries.draw_without_screen()
    return registries.make(name, kwargs, rendered)


def native(name: str, kwargs: Mapping[str, Any], size: int, seed: int) -> Any:
    spec = gymnasium.registry[name]
    if not spec.vector_entry_point or spec.additional_wrappers or kwargs:
        return None
    vector = gymnasium.make_vec(spec, size, vectorization_mode="vector_entry_point")
    vector.reset(seed=seed)
    return vector


FAMILY = dataclasses.replace(registry.STOCK, make=make, native=native, extra="classic-control")
