"""An environment's spaces as data, so that processes without the simulator can build networks."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from common.bare import wrappers
from common.base import limits
from common.base.errors import UsageError

MASK = wrappers.MASK

Size = Annotated[int, msgspec.Meta(ge=1, le=limits.SPACE_ELEMENTS)]
Shape = Annotated[tuple[Size, ...], msgspec.Meta(max_length=limits.SPACE_RANK)]
DtypeName = Literal[
    "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float16", "float32", "float64",
]  # fmt: skip
Path = tuple[str | int, ...]

_SMALLEST_IMAGE_SIDE, _MOST_CHANNELS = 8, 64
_FEWEST_BYTES = 64  # Below this, keeping them as bytes saves nothing.


class Discrete(msgspec.Struct, frozen=True, tag="discrete"):
    """`n` choices. Replay and the policies count them from 0; the environment, from `start`."""

    n: Size
    start: int = 0
    dtype: DtypeName = "int64"

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def counts(self) -> tuple[int, ...]:
        return (self.n,)

    @property
    def starts(self) -> tuple[int, ...]:
        return (self.start,)

    @property
    def stored_dtype(self) -> np.dtype:
        return np.dtype(np.int64)

    def __str__(self) -> str:
        return f"Discrete({self.n})"


class MultiDiscrete(msgspec.Struct, frozen=True, tag="multi_discrete"):
    """An array of choices, each counted as a Discrete is. MultiBinary is the `binary` case."""

    shape: Shape
    counts: tuple[Size, ...]  # Flattened, like `starts`.
    starts: tuple[int, ...]
    dtype: DtypeName = "int64"
    binary: bool = False

    def __post_init__(self) -> None:
        if not len(self.counts) == len(self.starts) == math.prod(self.shape):
            raise ValueError("the choices of a MultiDiscrete do not fit its shape")
        if len(self.counts) * max(self.counts) > limits.SPACE_ELEMENTS:
            raise ValueError(f"a MultiDiscrete has more than {limits.SPACE_ELEMENTS} choices")

    @property
    def stored_dtype(self) -> np.dtype:
        return np.dtype(np.int64)

    def __str__(self) -> str:
        return (
            f"MultiBinary({self.shape})" if self.binary else f"MultiDiscrete({self.counts!s:.80})"
        )


class Box(msgspec.Struct, frozen=True, tag="box"):
    """An array. Only actions keep their bounds, flattened; nothing relies on an observation's."""

    shape: Shape
    dtype: DtypeName
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    peak: Annotated[float, msgspec.Meta(gt=0)] = 1.0  # Networks divide an observation by it.
    loose: bool = False  # The environment returns values that `dtype` cannot hold.
    # Its values were found far from unit size. Running figures then scale even an image.
    unscaled: bool = False
    flat: bool = False  # It has the shape of an image, and is none.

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
        """Floats, so that fractions in a space of integers survive. Only many bytes stay bytes."""
        declared = np.dtype(self.dtype)
        if self.low:
            return np.dtype(np.float32)
        if declared == np.uint8 and self.size >= _FEWEST_BYTES and not self.loose:
            return declared
        return np.promote_types(declared, np.float32)

    @property
    def image_axes(self) -> tuple[int, int] | None:
        """Where height and width are, if this is an image. Any other axes are its channels."""
        shape, rank = self.shape, len(self.shape)
        if self.flat or (rank not in (3, 4) and (rank != 2 or self.dtype != "uint8")):
            return None
        channels_last = rank > 2 and (shape[-3] >= shape[-1] or shape[-3] == shape[-2])
        first = rank - 2 - channels_last
        height, width = shape[first : first + 2]
        fits = min(height, width) >= _SMALLEST_IMAGE_SIDE
        return (first, first + 1) if fits and self.size <= _MOST_CHANNELS * height * width else None

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.reshape(side, self.shape) for side in (self.low, self.high))
        return low.astype(np.float32), high.astype(np.float32)

    def __str__(self) -> str:
        return f"Box({self.shape}, {self.dtype})"


class Tuple(msgspec.Struct, frozen=True, tag="tuple"):
    spaces: Annotated[tuple["Space", ...], msgspec.Meta(min_length=1)]

    def __str__(self) -> str:
        return f"Tuple({', '.join(map(str, self.spaces))})"


class Dict(msgspec.Struct, frozen=True, tag="dict"):
    spaces: Annotated[dict[str, "Space"], msgspec.Meta(min_length=1)]

    def __str__(self) -> str:
        return f"Dict({', '.join(f'{key!r}: {each}' for key, each in sorted(self.spaces.items()))})"


Choices = Discrete | MultiDiscrete
Leaf = Discrete | MultiDiscrete | Box
Space = Discrete | MultiDiscrete | Box | Tuple | Dict


def leaves(space: Space, path: Path = ()) -> list[tuple[Path, Leaf]]:
    """Each array in `space` and where it is, in `tf.nest`'s order."""
    if not isinstance(space, Tuple | Dict):
        return [(path, space)]
    if len(path) >= limits.NESTING:
        raise ValueError(f"a space is nested more than {limits.NESTING} levels deep")
    parts: Any = (
        sorted(space.spaces.items()) if isinstance(space, Dict) else enumerate(space.spaces)
    )
    return [leaf for key, part in parts for leaf in leaves(part, (*path, key))]


def stored_bytes(space: Space) -> int:
    return sum(math.prod(leaf.shape) * leaf.stored_dtype.itemsize for _, leaf in leaves(space))


def pack(space: Space, values: Iterable[Any]) -> Any:
    """One value for each leaf, nested as `space` is."""

    def take(part: Space, rest: Iterator[Any]) -> Any:
        if isinstance(part, Dict):
            return {key: take(part.spaces[key], rest) for key in sorted(part.spaces)}
        return (
            tuple(take(each, rest) for each in part.spaces)
            if isinstance(part, Tuple)
            else next(rest)
        )

    return take(space, iter(values))


def flatten(nest: Any) -> list[Any]:
    """The reverse of `pack`."""
    if isinstance(nest, dict):
        nest = tuple(nest[key] for key in sorted(nest))
    return [leaf for part in nest for leaf in flatten(part)] if isinstance(nest, tuple) else [nest]


def replace_leaves(space: Space, new: Iterable[Leaf]) -> Space:
    def take(part: Space, rest: Iterator[Leaf]) -> Space:
        if isinstance(part, Dict):
            return Dict({key: take(part.spaces[key], rest) for key in sorted(part.spaces)})
        if isinstance(part, Tuple):
            return Tuple(tuple(take(each, rest) for each in part.spaces))
        return next(rest)

    return take(space, iter(new))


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


class Spaces(msgspec.Struct, frozen=True):
    """A mask that comes in `info` makes `observation` a Dict of it and the environment's own."""

    observation: Space
    action: Leaf
    mask_in_info: bool = False
    stack: Stack | None = None
    frames_per_step: Size | None = None  # Of the simulator, where a step skips some.
    mask_optional: bool = False  # It is not in a reset's info, so a policy's caller may lack it.
    mask_hidden: bool = False  # A registered network gets the observation without it.

    def __post_init__(self) -> None:
        if isinstance(self.action, Box) and not self.action.low:
            raise ValueError("continuous actions need bounds")
        if len(leaves(self.observation)) > limits.SPACE_LEAVES:
            raise ValueError(f"the observation has more than {limits.SPACE_LEAVES} parts")
        own = self.observation
        if self.mask_in_info and not (isinstance(own, Dict) and "observation" in own.spaces):
            raise ValueError("a mask in info needs a Dict")
        if (mask := self.mask) is not None:
            assert not isinstance(self.action, Box)
            sizes = {sum(self.action.counts)}
            if isinstance(self.action, MultiDiscrete) and self.action.binary:
                sizes.add(len(self.action.counts))
            if isinstance(mask, Tuple | Dict) or math.prod(mask.shape) not in sizes:
                raise ValueError(
                    f"the {MASK} is {mask}, but {self.action} needs one array of {min(sizes)} flags"
                )

    @property
    def mask(self) -> Any:
        """The space of the action mask, or None."""
        maskable = isinstance(self.observation, Dict) and not isinstance(self.action, Box)
        return self.observation.spaces.get(MASK) if maskable else None  # type: ignore[union-attr]

    @property
    def images(self) -> list[Box]:
        return [s for _, s in leaves(self.observation) if isinstance(s, Box) and s.image_axes]

    @property
    def frame(self) -> Box | None:
        """One frame of the observation, if that is a stack of images in bytes."""
        own, stack = self.observation, self.stack
        if stack is None or not isinstance(own, Box) or own.stored_dtype != np.uint8:
            return None
        if not (own.image_axes and stack.fits(own.shape)):
            return None
        return msgspec.structs.replace(own, shape=stack.frame_shape(own.shape))

    @property
    def step_bytes(self) -> int:
        """Of one whole observation and one action, in the types that replay stores."""
        return stored_bytes(self.observation) + stored_bytes(self.action)

    def describe(self) -> str:
        return f"observations {self.observation} and actions {self.action}"

    def without_mask(self) -> "Spaces":
        """Without one that comes in `info`."""
        if not self.mask_in_info:
            return self
        inner = self.observation.spaces["observation"]  # type: ignore[union-attr, call-overload]
        return Spaces(inner, self.action, stack=self.stack, frames_per_step=self.frames_per_step)

    def with_boxes(self, **changes: bool) -> "Spaces":
        """With these changes to each Box of the observation."""
        boxes = [
            msgspec.structs.replace(leaf, **changes) if isinstance(leaf, Box) else leaf
            for _, leaf in leaves(self.observation)
        ]
        return msgspec.structs.replace(self, observation=replace_leaves(self.observation, boxes))

    def declared(self) -> "Spaces":
        """Without what only running the environment tells."""
        plain = self.without_mask().with_boxes(loose=False, unscaled=False, flat=False)
        return Spaces(plain.observation, self.action)

    def check_same(self, other: "Spaces", whose: str) -> None:
        """Refuses `other` if it differs from these, which are `whose` spaces."""
        for name in ("observation", "action"):
            old, new = getattr(self, name), getattr(other, name)
            if old != new:
                detail = " with other bounds or types" if str(old) == str(new) else ""
                raise UsageError(
                    f"The environment's {name} space is {new}{detail}, but {whose} is {old}. "
                    "Use the same environment, or start a run in a new --root_dir."
                )
