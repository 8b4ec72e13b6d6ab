"""Whether a task's episodes can end before their time is up, as when a body falls over."""

import contextlib
import time

import gymnasium
import numpy as np

from common.spaces import Spaces
from common.specs import actions

_STEPS, _SECONDS = 2000, 1.0


def may_terminate(env: gymnasium.Env, described: Spaces, step_seconds: float) -> bool:
    """False only if random play goes on for long without a termination."""
    if _STEPS * step_seconds > _SECONDS:
        return True
    drawn = actions.sample(described, None, _STEPS, np.random.default_rng(0))
    end = time.monotonic() + 4 * _SECONDS  # Some steps or resets may be far slower than usual.
    with contextlib.suppress(Exception):  # The actors report an environment that fails.
        env.reset(seed=0)
        for action in actions.in_own_form(described, drawn):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or time.monotonic() > end:
                return True
            if truncated:
                env.reset()
        return False
    return True
