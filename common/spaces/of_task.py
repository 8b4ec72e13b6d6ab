"""A task's observation and action together, with what else shapes its networks and its replay."""

import math
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
import numpy as np

from common.base import limits
from common.base.errors import UsageError
from common.portable import games, groups, wrappers
from common.spaces.kinds import (
    Action,
    Box,
    Choices,
    Dict,
    Items,
    Leaf,
    Mixed,
    MultiDiscrete,
    Path,
    Size,
    Space,
    Text,
    Tuple,
    joined,
    leaves,
    replace_leaves,
    stored_bytes,
)

MASK, AGENT = wrappers.MASK, games.AGENT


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

    def without_room(self, **changes: bool) -> "Spaces":
        """With room for one item in each set, since no weight depends on it, and these changes."""
        return self.with_leaves(
            msgspec.structs.replace(s.with_room(1), **changes) if isinstance(s, Items) else s
            for _, s in leaves(self.observation)
        )

    def declared(self) -> "Spaces":
        """Without what only running the environment tells, and text, which a run may leave out."""
        plain = self.without_text().without_mask()
        plain = plain.with_boxes(loose=False, unscaled=False, flat=False, precise=False)
        plain = plain.without_room(picked=False)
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


def _without_text(space: Space) -> Space | None:
    if not isinstance(space, Tuple | Dict):
        return None if isinstance(space, Text) else space
    kept: Any = {key: rest for key, part in space.items() if (rest := _without_text(part))}
    if not kept or isinstance(space, Dict):
        return Dict(kept) if kept else None
    return Tuple(
        tuple(kept.values()), tuple(kept) * bool(space.places or len(kept) < len(space.spaces))
    )
