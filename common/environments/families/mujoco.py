"""Gymnasium's MuJoCo tasks, such as HalfCheetah-v5."""

import ctypes.util
import dataclasses
import logging
import os
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium

from common.base.errors import UsageError
from common.environments.families import gymnasium as registry
from common.portable import registries

_log = logging.getLogger(__name__)


def pick_renderer() -> None:
    """MuJoCo reads this when it is imported, and its default needs a screen."""
    if "MUJOCO_GL" in os.environ or "DISPLAY" in os.environ:
        return
    if not ctypes.util.find_library("EGL"):
        raise UsageError(
            "Rendering MuJoCo without a screen needs EGL. On Debian or Ubuntu, run: "
            "apt-get install libegl1 libgl1 libgl1-mesa-dri"
        )
    if "dm_control._render" in sys.modules:
        raise UsageError(
            "dm_control was imported before a renderer was picked, perhaps by an import of "
            "TF-Agents. Set MUJOCO_GL=egl in the environment."
        )
    os.environ["MUJOCO_GL"] = "egl"


def _warn(message: str) -> None:
    if "deprecated" not in message:
        _log.warning("MuJoCo: %s", message)


def log_warnings() -> None:
    """By default they go to the terminal, and to a file in the working folder."""
    import mujoco

    mujoco.set_mju_user_warning(_warn)


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> gymnasium.Env:
    if rendered:
        pick_renderer()
    log_warnings()
    return registries.make(name, kwargs, rendered)


FAMILY = dataclasses.replace(
    registry.STOCK, make=make, extra="mujoco", modules=("mujoco",), parameters=lambda _: ()
)
