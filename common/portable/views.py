"""The wrappers that must be in the environment's own process, by the name that asks for one."""

from collections.abc import Callable
from typing import Any

from . import goals, wrappers

BY_KIND: dict[str, Callable[..., Any]] = {
    "hindsight": goals.Hindsight,
    "masked": wrappers.with_mask,
    "separate_generators": wrappers.SeparateGenerators,
    "unwrapped": lambda env: getattr(env, "unwrapped", env),
}
