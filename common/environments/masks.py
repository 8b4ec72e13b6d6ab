"""Reads action masks, and says why one cannot be obeyed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from common.portable import vectors
from common.spaces import MASK, Spaces

MISSING = (
    f"The environment gave no usable info[{MASK!r}] where the policy had to act, so any action "
    "might be forbidden. Give it, with one flag for each choice, at every reset and step, or add "
    "an action_masks() method."
)
LATE = (
    f"The environment gave an {MASK}, but this policy began without one and cannot obey it. Give "
    "it at every reset and step, and train in a new --root_dir."
)


def in_info(info: Any) -> np.ndarray | None:
    """As one row, though Gymnasium's for a MultiDiscrete or a nested action has several."""
    mask = info.get(MASK) if isinstance(info, Mapping) else None
    if mask is None:
        return None
    return np.concatenate([np.ravel(part) for part in _parts(mask) or [mask]])


def in_vector_info(info: Any, size: int, shape: tuple) -> tuple[np.ndarray, np.ndarray]:
    """Each copy's row, and whether it has one. One that allows everything stands in otherwise."""
    masks, present = info.get(MASK), info.get(f"_{MASK}")
    if getattr(masks, "shape", ()) == (size, *shape) and (present is None or present.all()):
        return masks, np.ones(size, bool)
    only = {MASK: masks, f"_{MASK}": present}
    rows: list[Any] = [in_info(vectors.info_of(only, index, size)) for index in range(size)]
    whole = np.array([row is not None and row.shape == shape for row in rows])
    filled = [row if has else np.ones(shape) for row, has in zip(rows, whole, strict=True)]
    return np.array(filled), whole


def _parts(mask: Any) -> list[Any]:
    """In the order of the action's leaves. A Box among those has None."""
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask)]
    if isinstance(mask, tuple | list):
        return [each for part in mask if part is not None for each in _parts(part)]
    return [mask]


def misread(spaces: Spaces, masks: np.ndarray) -> str:
    """Why `[count, ...]` masks are in another form than ours, or an empty string."""
    if getattr(spaces.action, "binary", False) and (masks == 2).any():
        return (
            f"The {MASK} holds a 2, as in Gymnasium's form for a MultiBinary, where 1 forces a "
            "bit. Chorus reads a 1 as allowing it. Give two flags for each bit, which allow 0 and "
            "1: np.stack([mask != 1, mask != 0], axis=-1)."
        )
    if not (masks >= 0).all():
        return (
            f"The {MASK} holds a negative number or a NaN. Give 1 for each choice that is allowed "
            "and 0 for any other. For a mask that is added to logits, that is `mask == 0`."
        )
    return ""


def fault(spaces: Spaces, masks: np.ndarray) -> str:
    """Why a policy cannot act under one of `[count, ...]` masks, or an empty string."""
    if not len(masks):
        return ""
    if why := misread(spaces, masks):
        return why
    assert spaces.choices is not None
    flags, counts = masks.reshape(len(masks), -1), np.array(spaces.choices.counts)
    one_a_bit = flags.shape[1] != counts.sum()  # Then 0 is always allowed.
    if one_a_bit or np.logical_or.reduceat(flags, counts.cumsum() - counts, axis=1).all():
        return ""
    part = "" if len(counts) == 1 else " in one part of the action"
    return (
        f"The {MASK} allows nothing{part}, but the episode goes on. End the episode there, or "
        "allow at least one choice, such as one that does nothing."
    )
