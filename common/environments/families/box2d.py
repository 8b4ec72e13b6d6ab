"""LunarLander, BipedalWalker and CarRacing."""

import dataclasses

from common.environments.families import classic_control
from common.environments.families import gymnasium as registry

# They are drawn with pygame too.
FAMILY = dataclasses.replace(
    registry.STOCK, make=classic_control.make, extra="box2d", modules=("Box2D",)
)
