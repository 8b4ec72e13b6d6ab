"""The spaces of Gymnasium and gym, and the specs of dm_env and TF-Agents, as plain data.

Each is the name of a Gymnasium space, and then the arguments that make it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

OTHER = "other"  # It has no counterpart, and is refused by name.
TEXT = "text"
_USUAL_TEXT_BYTES, _MOST_TEXT_BYTES = 256, 1024


def of_space(space: Any) -> tuple | None:
    if space is None:
        return None
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Box" in kinds:
        return "Box", space.low, space.high, tuple(space.shape), np.dtype(space.dtype).name
    if "Discrete" in kinds:
        return "Discrete", int(space.n), int(getattr(space, "start", 0)), np.dtype(space.dtype).name
    if "MultiDiscrete" in kinds:
        start = getattr(space, "start", None)
        return "MultiDiscrete", space.nvec, np.dtype(space.dtype).name, None, start
    if "MultiBinary" in kinds:
        return "MultiBinary", tuple(space.shape)
    if "Tuple" in kinds:
        return "Tuple", [of_space(part) for part in space.spaces]
    if "Dict" in kinds:
        return "Dict", {key: of_space(part) for key, part in space.spaces.items()}
    if "Sequence" in kinds:
        return "Sequence", of_space(space.feature_space), getattr(space, "stack", False)
    if "Graph" in kinds:
        return "Graph", of_space(space.node_space), of_space(space.edge_space)
    if is_text(space):
        return TEXT, text_bytes(space)
    return OTHER, type(space).__name__, type(space).__module__


def is_text(space: Any) -> bool:
    """By its type of element, since MiniGrid's mission is no `Text`."""
    return getattr(getattr(space, "dtype", None), "kind", "") in ("U", "S")


def text_bytes(space: Any) -> int:
    """The room that text gets. Long text and arrays of it get none, and are left out."""
    characters = getattr(space, "max_length", _USUAL_TEXT_BYTES // 4)
    if getattr(space, "shape", None) or characters > _MOST_TEXT_BYTES:
        return 0
    return getattr(space, "room", min(4 * max(characters, 1), _MOST_TEXT_BYTES))


def of_spec(spec: Any, *, choices: bool) -> tuple:
    """Bounded integers are choices if there is one of them, or if `choices` says so."""
    if isinstance(spec, Mapping):
        return "Dict", {key: of_spec(part, choices=choices) for key, part in spec.items()}
    if isinstance(spec, tuple | list) and not hasattr(spec, "shape"):
        return "Tuple", [of_spec(part, choices=choices) for part in spec]
    shape, dtype = tuple(spec.shape), np.dtype(spec.dtype)
    if dtype.kind not in "biuf":
        return TEXT, text_bytes(spec) if dtype.kind in "US" else 0
    if dtype.kind == "b":
        return "Box", 0, 1, shape, "uint8"
    widest: Any = np.iinfo(dtype) if dtype.kind != "f" else None
    low = getattr(spec, "minimum", widest.min if widest else -np.inf)
    high = getattr(spec, "maximum", widest.max if widest else np.inf)
    low, high = (np.broadcast_to(side, shape).astype(dtype) for side in (low, high))
    if widest and high.max() < widest.max and (choices or not shape):
        counts = high.astype(np.int64) - low + 1
        if counts.size == 1:
            return "Discrete", counts.item(), low.item(), "int64"
        return "MultiDiscrete", counts, "int64", None, low
    return "Box", low, high, shape, dtype.name
