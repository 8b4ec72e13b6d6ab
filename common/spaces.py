"""An environment's spaces as data, so that processes without the simulator can build networks."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from common.base import limits
from common.base.errors import UsageError
from common.portable import games, groups, wrappers

MASK, AGENT = wrappers.MASK, games.AGENT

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


def _without_text(space: Space) -> Space | None:
    if not isinstance(space, Tuple | Dict):
        return None if isinstance(space, Text) else space
    kept: Any = {key: rest for key, part in space.items() if (rest := _without_text(part))}
    if not kept or isinstance(space, Dict):
        return Dict(kept) if kept else None
    return Tuple(
        tuple(kept.values()), tuple(kept) * bool(space.places or len(kept) < len(space.spaces))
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


class Agents(msgspec.Struct, frozen=True):
    """Those of a game. An observation is one's, with its place in `names` as AGENT."""

    names: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    boxed: bool  # Their own observation is no Dict, and so is under the key "observation".
    groups: tuple[int, ...] = ()  # That of each, if their spaces differ.

    @property
    def group_count(self) -> int:
        return max(self.groups, default=0) + 1


class Spaces(msgspec.Struct, frozen=True):
    """A mask that comes in `info` makes `observation` a Dict of it and the environment's own."""

    observation: Space
    action: Action
    mask_in_info: bool = False
    stack: Stack | None = None
    frames_per_step: Size | None = None  # Of the simulator, where a step skips some.
    mask_optional: bool = False  # It is not in a reset's info, so a policy's caller may lack it.
    mask_hidden: bool = False  # A registered network gets the observation without it.
    nested_action: Tuple | Dict | None = None  # The environment's, if `action` is that `joined`.
    agents: Agents | None = None
    # A mask that cannot be obeyed stops the run. One that was stored without this allows anything.
    mask_checked: bool = False
    # If it comes as a vector environment: its number of copies, or 0 if Chorus may choose that.
    copies: Annotated[int, msgspec.Meta(ge=0)] | None = None
    critic_paths: tuple[Path, ...] = ()  # Of the observation's leaves that only critics see.

    def __post_init__(self) -> None:
        if any(isinstance(leaf, Box) and not leaf.low for _, leaf in leaves(self.own_action)):
            raise ValueError("continuous actions need bounds")
        for name, space in (("observation", self.observation), ("action", self.own_action)):
            if len(leaves(space)) > limits.SPACE_LEAVES:
                raise ValueError(f"the {name} has more than {limits.SPACE_LEAVES} parts")
        if self.nested_action and self.action != joined(self.nested_action):
            raise ValueError("the action does not fit its parts")
        own = self.observation
        if self.mask_in_info and not (isinstance(own, Dict) and "observation" in own.spaces):
            raise ValueError("a mask in info needs a Dict")
        if (mask := self.mask) is not None:
            assert self.choices is not None
            sizes = {sum(self.choices.counts)}
            if isinstance(self.action, MultiDiscrete) and self.action.binary:
                sizes.add(len(self.action.counts))
            if isinstance(mask, Tuple | Dict) or math.prod(mask.shape) not in sizes:
                raise ValueError(
                    f"the {MASK} is {mask}, but {self.own_action} needs one array of "
                    f"{min(sizes)} flags"
                )

    @property
    def own_action(self) -> Space:
        """As the environment takes it."""
        if self.nested_action is not None:
            return self.nested_action
        if isinstance(self.action, Mixed):
            raise ValueError("a mixed action lacks its parts")
        return self.action

    @property
    def agent_count(self) -> int:
        return len(self.agents.names) if self.agents else 1

    @property
    def choices(self) -> Choices | None:
        """The action's, if it has any."""
        own = self.action
        return None if isinstance(own, Box) else own.choices if isinstance(own, Mixed) else own

    @property
    def mask(self) -> Any:
        """The space of the action mask, or None."""
        maskable = isinstance(self.observation, Dict) and self.choices is not None
        return self.observation.spaces.get(MASK) if maskable else None  # type: ignore[union-attr]

    @property
    def refuses_mask(self) -> bool:
        """Whether the run has no mask, and so must stop if the environment gives one."""
        return self.mask_checked and self.choices is not None and self.mask is None

    @property
    def images(self) -> list[Box]:
        return [s for _, s in leaves(self.observation) if isinstance(s, Box) and s.image_axes]

    @property
    def sets(self) -> list[Items]:
        return [leaf for _, leaf in leaves(self.observation) if isinstance(leaf, Items)]

    @property
    def picks_items(self) -> bool:
        return any(each.picked for each in self.sets)

    @property
    def policy_leaves(self) -> list[tuple[Path, Leaf]]:
        """Those of the observation that a policy needs."""
        return [each for each in leaves(self.observation) if each[0] not in self.critic_paths]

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
        return f"observations {self.observation} and actions {self.own_action}"

    def without_mask(self) -> "Spaces":
        """Without one that comes in `info`."""
        if not self.mask_in_info:
            return self
        inner = self.observation.spaces["observation"]  # type: ignore[union-attr, call-overload]
        flags = dict.fromkeys(["mask_in_info", "mask_optional", "mask_hidden"], False)
        return msgspec.structs.replace(self, observation=inner, **flags)

    def own_path(self, path: Path) -> Path:
        """Where a leaf of `observation` is in what the environment gives, or gives one agent."""
        path = path[self.mask_in_info :]
        return path[1:] if self.agents and self.agents.boxed else path

    def is_agent(self, path: Path) -> bool:
        return self.agents is not None and path[self.mask_in_info :] == (AGENT,)

    def group_of(self, path: Path) -> int | None:
        """Whose a leaf of the observation or of the action is, if agents differ."""
        count = self.agents.group_count if self.agents and self.agents.groups else 0
        return next((n for n in range(count) if groups.key(n) in path[:2]), None)

    def with_leaves(self, new: Iterable[Leaf]) -> "Spaces":
        return msgspec.structs.replace(self, observation=replace_leaves(self.observation, new))

    def without_text(self) -> "Spaces":
        """As runs and archives have them that left it out. An observation of only text stays."""
        rest = _without_text(self.without_mask().observation) and _without_text(self.observation)
        return msgspec.structs.replace(self, observation=rest or self.observation)

    def with_boxes(self, **changes: bool) -> "Spaces":
        """With these changes to each Box of the observation."""
        return self.with_leaves(
            msgspec.structs.replace(leaf, **changes) if isinstance(leaf, Box) else leaf
            for _, leaf in leaves(self.observation)
        )

    def declared(self) -> "Spaces":
        """Without what only running the environment tells, and text, which a run may leave out."""
        plain = self.without_text().without_mask()
        plain = plain.with_boxes(loose=False, unscaled=False, flat=False, precise=False)
        plain = plain.with_leaves(
            msgspec.structs.replace(s.with_room(1), picked=False) if isinstance(s, Items) else s
            for _, s in leaves(plain.observation)
        )
        return Spaces(plain.observation, self.action, nested_action=self.nested_action)

    def check_same(self, other: "Spaces", whose: str) -> None:
        """Refuses `other` if it differs from these, which are `whose` spaces."""
        for name, field in (("observation", "observation"), ("action", "own_action")):
            old, new = getattr(self, field), getattr(other, field)
            if old != new:
                detail = " with other bounds or types" if str(old) == str(new) else ""
                raise UsageError(
                    f"The environment's {name} space is {new}{detail}, but {whose} is {old}. "
                    "Use the same environment, or start a run in a new --root_dir."
                )
