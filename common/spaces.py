"""An environment's spaces as data, so that processes without the simulator can build networks."""

import math
from typing import Annotated, Literal

import msgspec
import numpy as np

from common import limits
from common.errors import UsageError

Size = Annotated[int, msgspec.Meta(ge=1, le=limits.SPACE_ELEMENTS)]
DtypeName = Literal[
    "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float16", "float32", "float64",
]  # fmt: skip


class Discrete(msgspec.Struct, frozen=True, tag="discrete"):
    """`n` choices. Replay and the policies count them from 0; the environment, from `start`."""

    n: Size
    start: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def stored_dtype(self) -> np.dtype:
        return np.dtype(np.int64)

    def __str__(self) -> str:
        return f"Discrete({self.n})"


class Box(msgspec.Struct, frozen=True, tag="box"):
    """An array. Only actions keep their bounds, flattened; nothing relies on an observation's."""

    shape: Annotated[tuple[Size, ...], msgspec.Meta(max_length=limits.SPACE_RANK)]
    dtype: DtypeName
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.size > limits.SPACE_ELEMENTS:
            raise ValueError(f"{self} has more than {limits.SPACE_ELEMENTS} elements")
        if len(self.low) != len(self.high) or len(self.low) not in (0, self.size):
            raise ValueError(f"the bounds of {self} do not fit its shape")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored_dtype(self) -> np.dtype:
        """Policies compute continuous actions in float32. Observations are kept as they come."""
        return np.dtype(np.float32 if self.low else self.dtype)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.reshape(side, self.shape) for side in (self.low, self.high))
        return low.astype(np.float32), high.astype(np.float32)

    def __str__(self) -> str:
        return f"Box({self.shape}, {self.dtype})"


Space = Discrete | Box


class Spaces(msgspec.Struct, frozen=True):
    observation: Space
    action: Space

    def __post_init__(self) -> None:
        if isinstance(self.action, Box) and not self.action.low:
            raise ValueError("continuous actions need bounds")

    def check_same(self, other: "Spaces", whose: str) -> None:
        """Refuses `other` if it differs from these, which are `whose` spaces."""
        for name in ("observation", "action"):
            old, new = getattr(self, name), getattr(other, name)
            if old != new:
                detail = " with other bounds" if str(old) == str(new) else ""
                raise UsageError(
                    f"The environment's {name} space is {new}{detail}, but {whose} is {old}. "
                    "Use the same environment, or start a run in a new --root_dir."
                )


def sample_actions(space: Space, count: int, random: np.random.Generator) -> np.ndarray:
    """`[count, ...]` uniformly random actions."""
    if isinstance(space, Discrete):
        return random.integers(space.n, size=count)
    return random.uniform(*space.bounds(), size=(count, *space.shape)).astype(np.float32)
