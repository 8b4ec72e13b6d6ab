"""Gymnasium's spaces as data, or a refusal that names the space and the way out."""

from collections.abc import Callable
from typing import Any

import gymnasium
import msgspec
import numpy as np
from gymnasium import spaces as theirs

from common import spaces
from common.base import limits
from common.base.errors import UsageError
from common.environments.metadata import FRAMES_PER_STEP, STACK
from common.portable import space_data
from common.spaces import Stack

_TAKEN = "Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of those"
_FIRST_ROOM = 16  # For the items of a set, until the environment shows more.
_OUR_TYPES = spaces.DtypeName.__args__  # type: ignore[attr-defined]


def describe(env: gymnasium.Env) -> spaces.Spaces:
    for name in ("observation_space", "action_space"):
        if getattr(env, name, None) is None:
            raise UsageError(f"The environment has no {name}. Set it in its constructor.")
    return of_spaces(env.observation_space, env.action_space)


def of_spaces(observation_space: Any, action_space: Any) -> spaces.Spaces:
    observation = _nest(observation_space, "observation", _observation, _is_long_text)
    action = _nest(action_space, "action", _action)
    if isinstance(action, spaces.Tuple | spaces.Dict):
        return checked(observation, spaces.joined(action), nested_action=action)
    return checked(observation, action)


def text_in(space: Any, path: spaces.Path = ()) -> list[spaces.Path]:
    """The parts of an observation that `describe` leaves out."""
    if _is_long_text(space):
        return [path]
    return [each for key, part in _parts(space) for each in text_in(part, (*path, key))]


def with_frames(described: spaces.Spaces, env: gymnasium.Env, stacked: int) -> spaces.Spaces:
    """Adds how the environment stacks and skips frames, as far as that is certain.

    `stacked` is how many frames Gymnasium's own wrapper stacks.
    """
    wrappers = gymnasium.wrappers
    while type(env) in (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker):
        env = env.env  # type: ignore[attr-defined]
    # Any other wrapper passes the metadata on, but may change the observation.
    metadata = {} if isinstance(env, gymnasium.Wrapper) else env.metadata or {}
    stack = Stack(0, stacked) if stacked else metadata.get(STACK)
    return msgspec.structs.replace(
        described,
        stack=stack if stack and 1 < stack.count <= limits.STACKED_FRAMES else None,
        frames_per_step=metadata.get(FRAMES_PER_STEP),
    )


def checked(observation: spaces.Space, action: spaces.Action, **more: Any) -> spaces.Spaces:
    try:
        return spaces.Spaces(observation, action, **more)
    except ValueError as error:
        raise UsageError(f"In this environment {error}. Change that in a wrapper.") from None


def place(path: spaces.Path, whole: str = "observation") -> str:
    return whole + "".join(f"[{key!r}]" for key in path)


def source(described: spaces.Spaces, path: spaces.Path) -> str:
    """Where the environment gives a leaf of the run's observation."""
    if described.mask_in_info and path == (spaces.MASK,):
        return f"info[{spaces.MASK!r}]"
    return "the agent's index" if described.is_agent(path) else place(described.own_path(path))


def _parts(space: Any) -> list[tuple[Any, Any]]:
    if isinstance(space, theirs.Dict):
        return list(space.spaces.items())
    return list(enumerate(space.spaces)) if isinstance(space, theirs.Tuple) else []


def _is_long_text(space: Any) -> bool:
    if parts := _parts(space):
        return all(_is_long_text(part) for _, part in parts)
    return space_data.is_text(space) and not space_data.text_bytes(space)


def _nest(
    space: Any,
    name: str,
    leaf: Callable[[Any, str], spaces.Leaf],
    left_out: Callable[[Any], bool] = lambda _: False,
    depth: int = 0,
) -> spaces.Space:
    if not isinstance(space, theirs.Tuple | theirs.Dict):
        return leaf(space, name)
    keyed, parts = isinstance(space, theirs.Dict), _parts(space)
    if not parts or (keyed and not all(isinstance(key, str) for key, _ in parts)):
        raise UsageError(
            f"The {name} space is {space!s:.200}. It needs at least one part, and a Dict's "
            "keys must be strings. Change that in a wrapper."
        )
    if depth >= limits.NESTING:
        raise UsageError(f"The {name} space is nested too deeply. Flatten it.")
    # If nothing else is there, the first part is refused by name.
    kept = [(key, part) for key, part in parts if not left_out(part)] or parts
    described = {
        key: _nest(part, place((key,), name), leaf, left_out, depth + 1)
        for key, part in sorted(kept, key=lambda pair: pair[0])
    }
    if keyed:
        return spaces.Dict(described)
    return spaces.Tuple(tuple(described.values()), tuple(described) * (len(kept) < len(parts)))


def _observation(space: Any, name: str) -> spaces.Leaf:
    if space_data.is_text(space) and (size := space_data.text_bytes(space)):
        return spaces.Text((size,), "uint8")
    if isinstance(space, theirs.Sequence | theirs.Graph):
        return _items(space, name)
    leaf = _leaf(space, name)
    if isinstance(leaf, spaces.Box) and (leaf.dtype == "uint8" or leaf.image_axes):
        peak = float(np.abs([space.low, space.high], dtype=np.float64).max())
        if 0 < peak <= np.iinfo(np.uint16).max:
            return msgspec.structs.replace(leaf, peak=peak)
    return leaf


def _items(space: Any, name: str) -> spaces.Items:
    parts: dict[str, Any]
    if isinstance(space, theirs.Graph):
        given = space.edge_space
        edge = None if given is None else _nest(given, f"{name}'s edge", _leaf)
        node = _nest(space.node_space, f"{name}'s node", _leaf)
        parts = {"item": node, "edge": edge, "graph": True, "stacked": True}
    else:
        item = _nest(space.feature_space, f"{name}'s item", _leaf)
        parts = {"item": item, "stacked": bool(space.stack)}
    return spaces.Items((1,), "float32", **parts).with_room(_FIRST_ROOM)


def _action(space: Any, name: str) -> spaces.Leaf:
    leaf = _leaf(space, name)
    if not isinstance(leaf, spaces.Box):
        return leaf
    # Simulators often spell "no bound" as their type's largest number, whose range overflows.
    largest = 1e38 if space.dtype.kind == "f" else 2.0**31 - 2
    low, high = (side.astype(np.float64).ravel() for side in (space.low, space.high))
    if not np.all(np.abs([low, high]) < largest):
        raise UsageError(
            f"The {name} space {space!s:.200} is unbounded. Give it finite bounds, in the "
            "environment or with gymnasium.wrappers.TransformAction."
        )
    return spaces.Box(leaf.shape, leaf.dtype, tuple(low.tolist()), tuple(high.tolist()))


def _leaf(space: Any, name: str) -> spaces.Leaf:
    kind = "Text" if space_data.is_text(space) else type(space).__name__
    if not isinstance(
        space, theirs.Box | theirs.Discrete | theirs.MultiDiscrete | theirs.MultiBinary
    ):
        way_out = "Convert it in a wrapper."
        if kind in ("Text", "Sequence", "Graph"):
            way_out = f"An observation may also have short text, sequences and graphs. {way_out}"
        if type(space).__module__.startswith("gym."):
            kind, way_out = f"gym {kind}", "Use gymnasium.spaces, or chorus.register_environment."
        raise UsageError(f"The {name} space is a {kind}, and Chorus takes a {_TAKEN}. {way_out}")
    shape, dtype = tuple(map(int, space.shape or ())), np.dtype(space.dtype).name
    size = int(np.prod(shape))
    if isinstance(space, theirs.Discrete | theirs.MultiDiscrete):
        size *= int(np.max(getattr(space, "nvec", getattr(space, "n", 0)), initial=0))
    size *= 1 + isinstance(space, theirs.MultiBinary)
    if not 0 < size <= limits.SPACE_ELEMENTS or len(shape) > limits.SPACE_RANK:
        raise UsageError(
            f"The {name} space is a {kind} of {size} elements, shape {shape}. The limits are "
            f"1 to {limits.SPACE_ELEMENTS} elements and {limits.SPACE_RANK} axes. Reshape it."
        )
    known: Any = dtype if dtype in _OUR_TYPES else "float64"
    if isinstance(space, theirs.Box):
        return spaces.Box(shape, known)
    if isinstance(space, theirs.Discrete):
        return spaces.Discrete(size, np.asarray(space.start).item(), known)
    if isinstance(space, theirs.MultiBinary):
        return spaces.MultiDiscrete(shape, (2,) * (size // 2), (0,) * (size // 2), known, True)
    counts, starts = (tuple(each.ravel().tolist()) for each in (space.nvec, space.start))
    return spaces.MultiDiscrete(shape, counts, starts, known)
