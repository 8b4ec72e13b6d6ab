"""Each kind of space, and the ways to walk a nest of them."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from common.base import limits
from common.base.errors import UsageError

Size = Annotated[int, msgspec.Meta(ge=1, le=limits.SPACE_ELEMENTS)]
Shape = Annotated[tuple[Size, ...], msgspec.Meta(max_length=limits.SPACE_RANK)]
DtypeName = Literal[
    "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float16", "float32", "float64",
]  # fmt: skip
Path = tuple[str | int, ...]

_SMALLEST_IMAGE_SIDE, _MOST_CHANNELS = 8, 64
_BOARD_SIDES = range(5, 13)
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
    precise: bool = False  # It is `loose` by digits that float32 would lose.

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
        return np.promote_types(declared, np.float64 if self.precise else np.float32)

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

    @property
    def board_axes(self) -> tuple[int, int] | None:
        """The same, if this is no image but has the shape of a small board."""
        if len(self.shape) not in (2, 3) or self.flat or self.image_axes:
            return None
        first = int(len(self.shape) == 3 and self.shape[1] != self.shape[0] < self.shape[2])
        fits = all(side in _BOARD_SIDES for side in self.shape[first : first + 2])
        return (first, first + 1) if fits else None

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.reshape(side, self.shape) for side in (self.low, self.high))
        return low.astype(np.float32), high.astype(np.float32)

    def __str__(self) -> str:
        return f"Box({self.shape}, {self.dtype})"


class Padded(Box, frozen=True):
    """The environment gives it in a size that varies, and zeros fill the rest of its array."""

    @property
    def stored_dtype(self) -> np.dtype:
        return np.dtype(self.dtype)

    @property
    def image_axes(self) -> None:
        return None

    @property
    def board_axes(self) -> None:
        return None


class Text(Padded, frozen=True, tag="text"):
    """Its UTF-8 bytes."""

    def __str__(self) -> str:
        return f"Text({self.size} bytes)"


class Items(Padded, frozen=True, tag="items", kw_only=True):
    """A Sequence, or a Graph's nodes, with a row for each: a 1, and then the item's features.

    A node's row goes on with the same for its edge to each node, or with zeros where it has none.
    """

    item: "Space"
    stacked: bool = False  # The environment gives an array for each leaf of `item`.
    graph: bool = False
    edge: "Space | None" = None
    picked: bool = False  # Action i picks item i.

    @property
    def room(self) -> int:
        return self.shape[0]

    @property
    def most_room(self) -> int:
        return limits.GRAPH_NODES if self.graph else limits.SET_ITEMS

    @property
    def item_columns(self) -> int:
        return 1 + feature_count(self.item)

    @property
    def edge_columns(self) -> int:
        return self.graph + (feature_count(self.edge) if self.edge else 0)

    def with_room(self, room: int) -> "Items":
        shape = room, self.item_columns + room * self.edge_columns
        if math.prod(shape) > limits.SPACE_ELEMENTS:
            raise UsageError(
                f"With room for {room} items, {self} has over {limits.SPACE_ELEMENTS} numbers. "
                "Give each item fewer."
            )
        return msgspec.structs.replace(self, shape=shape)

    def __str__(self) -> str:
        return f"Graph({self.item}, {self.edge})" if self.graph else f"Sequence({self.item})"


class Tuple(msgspec.Struct, frozen=True, tag="tuple", omit_defaults=True):
    spaces: Annotated[tuple["Space", ...], msgspec.Meta(min_length=1)]
    places: tuple[int, ...] = ()  # Of the parts in the environment's tuple, if some are left out.

    def __post_init__(self) -> None:
        if len(self.places) not in (0, len(self.spaces)):
            raise ValueError("the places of a Tuple do not fit its parts")

    def items(self) -> list[tuple[int, "Space"]]:
        return list(zip(self.places or range(len(self.spaces)), self.spaces, strict=True))

    def __str__(self) -> str:
        return f"Tuple({', '.join(map(str, self.spaces))})"


class Dict(msgspec.Struct, frozen=True, tag="dict"):
    spaces: Annotated[dict[str, "Space"], msgspec.Meta(min_length=1)]

    def items(self) -> list[tuple[str, "Space"]]:
        return sorted(self.spaces.items())

    def __str__(self) -> str:
        return f"Dict({', '.join(f'{key!r}: {each}' for key, each in self.items())})"


class Mixed(msgspec.Struct, frozen=True, tag="mixed"):
    """An action as one row of floats: its choices, and then its continuous values."""

    choices: MultiDiscrete
    box: Box

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.choices.counts) + self.box.size,)

    @property
    def stored_dtype(self) -> np.dtype:
        return np.dtype(np.float32)


Choices = Discrete | MultiDiscrete
Leaf = Discrete | MultiDiscrete | Box
Space = Discrete | MultiDiscrete | Box | Text | Items | Tuple | Dict
Action = Discrete | MultiDiscrete | Box | Mixed  # As algorithms and replay have it: one array.


def leaves(space: Space, path: Path = ()) -> list[tuple[Path, Leaf]]:
    """Each array in `space` and where it is, in `tf.nest`'s order."""
    if not isinstance(space, Tuple | Dict):
        return [(path, space)]
    if len(path) >= limits.NESTING:
        raise ValueError(f"a space is nested more than {limits.NESTING} levels deep")
    return [leaf for key, part in space.items() for leaf in leaves(part, (*path, key))]


def feature_count(space: Space) -> int:
    """One for each continuous value, and one for each choice."""
    return sum(
        leaf.size if isinstance(leaf, Box) else sum(leaf.counts) for _, leaf in leaves(space)
    )


def stored_bytes(space: Space | Mixed) -> int:
    arrays: list = [space] if isinstance(space, Mixed) else [leaf for _, leaf in leaves(space)]
    return sum(math.prod(each.shape) * each.stored_dtype.itemsize for each in arrays)


def joined(form: Tuple | Dict) -> Action:
    """The one array that stands for a nested action."""
    own = [leaf for _, leaf in leaves(form)]
    counts = tuple(n for leaf in own if not isinstance(leaf, Box) for n in leaf.counts)
    low = tuple(each for leaf in own if isinstance(leaf, Box) for each in leaf.low)
    high = tuple(each for leaf in own if isinstance(leaf, Box) for each in leaf.high)
    box = Box((len(low),), "float32", low, high)
    if not counts:
        return box
    choices = MultiDiscrete((len(counts),), counts, (0,) * len(counts))
    if low:
        return Mixed(choices, box)
    return Discrete(counts[0]) if len(counts) == 1 else choices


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
            return Tuple(tuple(take(each, rest) for each in part.spaces), part.places)
        return next(rest)

    return take(space, iter(new))
