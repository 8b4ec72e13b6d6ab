"""CartPole, Acrobot, Pendulum and MountainCar."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import gymnasium

from common.environments.families import gymnasium as registry


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> gymnasium.Env:
    if rendered:  # Frames need neither a screen nor a sound card.
        quiet = {
            "SDL_VIDEODRIVER": "dummy",
            "SDL_AUDIODRIVER": "dummy",
            "PYGAME_HIDE_SUPPORT_PROMPT": "1",
        }
        os.environ.update(quiet | os.environ)
    return registry.make(name, kwargs, rendered)


def native(name: str, kwargs: Mapping[str, Any], size: int, seed: int) -> Any:
    spec = gymnasium.registry[name]
    if not spec.vector_entry_point or spec.additional_wrappers or kwargs:
        return None
    vector = gymnasium.make_vec(spec, size, vectorization_mode="vector_entry_point")
    vector.reset(seed=seed)
    return vector


FAMILY = dataclasses.replace(registry.STOCK, make=make, native=native, extra="classic-control")
