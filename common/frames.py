"""Stacked observations as replay holds them: one new frame a row, and older rows for the rest."""

from typing import Annotated

import msgspec
import numpy as np

from common import limits

# Keys of an environment's `metadata`.
STACK = "chorus.frame_stack"  # A `Stack`.
FRAMES_PER_STEP = "chorus.frames_per_step"


class Stack(msgspec.Struct, frozen=True):
    """The observation is the last `count` frames, joined along `axis`, oldest first.

    At an episode's start, its first frame stands in for those before it.
    """

    axis: Annotated[int, msgspec.Meta(ge=0, lt=limits.SPACE_RANK)]
    count: Annotated[int, msgspec.Meta(ge=2, le=limits.STACKED_FRAMES)]

    def fits(self, shape: tuple[int, ...]) -> bool:
        return self.axis < len(shape) and shape[self.axis] % self.count == 0

    def frame_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[: self.axis], shape[self.axis] // self.count, *shape[self.axis + 1 :])

    def frame(self, observations: np.ndarray, age: int) -> np.ndarray:
        """From `[batch, ...]` stacks, the frames that are `age` steps older than the newest."""
        width = observations.shape[self.axis + 1] // self.count
        start = (self.count - 1 - age) * width
        part = observations[(slice(None),) * (self.axis + 1) + (slice(start, start + width),)]
        return np.ascontiguousarray(part)
