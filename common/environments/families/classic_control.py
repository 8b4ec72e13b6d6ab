"""CartPole, Acrobot, Pendulum and MountainCar."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium

from common.environments.families import gymnasium as registry
from common.portable import registries


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> gymnasium.Env:
    if rendered:
        registries.draw_without_screen()
    return registries.make(name, kwargs, rendered)


FAMILY = dataclasses.replace(registry.STOCK, make=make, extra="classic-control")
