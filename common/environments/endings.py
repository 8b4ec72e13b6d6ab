"""How a task's episodes end: early, as when a body falls over, or when their time is up."""

import contextlib
import dataclasses
import time
from collections.abc import Sequence

import gymnasium
import numpy as np

from common.environments.inspection import Inspection
from common.specs import actions

_STEPS, _SECONDS = 2000, 1.0


def common_length(cut_at: Sequence[int]) -> int | None:
    """The limit that the lengths of truncated episodes show, if they do."""
    return cut_at[0] if len(cut_at) > 1 and len(set(cut_at)) == 1 else None


def after_long_play(env: gymnasium.Env, inspection: Inspection) -> Inspection:
    """A task may terminate unless random play goes on for long without that."""
    if _STEPS * (inspection.step_seconds or 0) > _SECONDS:
        return inspection
    drawn = actions.sample(inspection.spaces, None, _STEPS, np.random.default_rng(0))
    end = time.monotonic() + 4 * _SECONDS  # Some steps or resets may be far slower than usual.
    cut_at: list[int] = []
    with contextlib.suppress(Exception):  # The actors report an environment that fails.
        env.reset(seed=0)
        for steps, action in enumerate(actions.in_own_form(inspection.spaces, drawn), 1):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated:
                return dataclasses.replace(inspection, has_ended=True)
            if time.monotonic() > end:
                return inspection
            if truncated:
                cut_at.append(steps - sum(cut_at))
                env.reset()
        return dataclasses.replace(
            inspection,
            terminates=False,
            has_ended=inspection.has_ended or bool(cut_at),
            truncated_after=common_length(cut_at),
        )
    return inspection
