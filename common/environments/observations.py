"""Copies what an environment returns into a batch's arrays, exactly or not at all."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from common import spaces
from common.environments import masks, padding
from common.environments.describe import source
from common.portable import groups
from common.spaces import MASK, Box, Padded, Spaces


class NotInSpace(ValueError):
    """An observation that no cast can make a member of its space."""


class Observations:
    def __init__(self, described: Spaces) -> None:
        self._spaces = described
        self._leaves = spaces.leaves(described.observation)
        self._layout = [(leaf.shape, leaf.stored_dtype) for _, leaf in self._leaves]
        self._names = [source(self._spaces, path) for path, _ in self._leaves]
        (path, only), *_ = self._leaves
        # The common case gets a short cut, since it runs for each step of each environment.
        plain = not path and isinstance(only, Box) and only.stored_dtype.kind == "f"
        self._plain_shape = only.shape if plain else None

    def blank(self, size: int) -> list[np.ndarray]:
        """A `[size, ...]` array for each leaf. They are new, so nothing aliases a reused buffer."""
        return [np.zeros((size, *shape), dtype) for shape, dtype in self._layout]

    def nest(self, arrays: Sequence[np.ndarray]) -> Any:
        plain = self._plain_shape is not None
        return arrays[0] if plain else spaces.pack(self._spaces.observation, arrays)

    def store(self, arrays: Sequence[np.ndarray], index: int, observation: Any, info: Any) -> bool:
        """False if `info` lacks the mask. One that allows everything then stands in for it."""
        if type(observation) is np.ndarray and observation.shape == self._plain_shape:
            arrays[0][index] = observation
            return True
        whole = True
        if self._spaces.mask_in_info:
            mask, shape = masks.in_info(info), self._spaces.mask.shape
            whole = mask is not None and (mask.shape == shape or not self._spaces.mask_checked)
            observation = {MASK: mask if whole else np.ones(shape), "observation": observation}
        for array, (path, leaf), name in zip(arrays, self._leaves, self._names, strict=True):
            value = pick(observation, path, name, leaf)
            # An array of floats holds any numbers, and there may be hundreds of parts.
            fits = array.dtype.kind == "f" and value.shape == leaf.shape
            array[index] = value if fits else stored(value, leaf, name)
        return whole

    def store_all(self, size: int, observation: Any, info: Any) -> tuple[list, Any]:
        """New arrays from a vector environment's observations, and which copies had their mask."""
        whole: Any = True
        if (
            type(observation) is np.ndarray
            and observation.shape[1:] == self._plain_shape
            and len(observation) == size
        ):
            return [np.array(observation, self._layout[0][1], order="C")], whole
        if self._spaces.mask_in_info:
            flags, whole = masks.in_vector_info(info, size, self._spaces.mask.shape)
            observation = {MASK: flags, "observation": observation}
        arrays = [
            np.array(
                stored(_pick_all(observation, path, name, leaf), leaf, name, (size,)),
                leaf.stored_dtype,
            )
            for (path, leaf), name in zip(self._leaves, self._names, strict=True)
        ]
        return list(map(np.ascontiguousarray, arrays)), whole

    def mask_fault(self, arrays: Sequence[np.ndarray], whole: bool, info: Any) -> str:
        """Why a policy could not act on what `store` took and returned, or an empty string."""
        if self._spaces.mask is None:
            late = self._spaces.refuses_mask and masks.in_info(info) is not None
            return masks.LATE if late else ""
        return masks.fault(self._spaces, self.nest(arrays)[MASK]) if whole else masks.MISSING


def _pick_all(observations: Any, path: spaces.Path, name: str, leaf: spaces.Leaf) -> np.ndarray:
    """A vector environment has a tuple of its copies' sets or texts."""
    if not isinstance(leaf, Padded):
        return pick(observations, path, name, leaf)
    members = functools.reduce(operator.getitem, path, observations)
    return np.stack([pick(each, (), name, leaf) for each in members])


def pick(observation: Any, path: spaces.Path, name: str, leaf: spaces.Leaf) -> np.ndarray:
    try:
        for key in path:
            observation = observation[key]
            if type(observation) is str and observation == groups.ABSENT:
                blank = np.zeros(leaf.shape, leaf.stored_dtype)
                return blank if isinstance(leaf, Box) else np.reshape(leaf.starts, leaf.shape)
        if isinstance(leaf, Padded):
            return padding.pad(observation, leaf, name)
        value = np.asarray(observation)
    except (KeyError, IndexError, TypeError, ValueError):
        kind = f"a member of {leaf}" if isinstance(leaf, Padded) else "an array"
        raise NotInSpace(f"The {name} is missing, or is not {kind}.") from None
    if value.dtype.kind not in "biuf":
        raise NotInSpace(f"The {name} is {observation!r:.80}, and not an array of numbers.")
    return value


def holds(dtype: Any, value: np.ndarray) -> bool:
    """Whether a cast to `dtype` keeps `value`, a float's last digits aside."""
    if np.dtype(dtype).kind == "f" or np.can_cast(value.dtype, dtype):
        return True
    with np.errstate(invalid="ignore"):
        return np.array_equal(value.astype(dtype), value)


def shaped(value: np.ndarray, leaf: spaces.Leaf, name: str, outer: tuple = ()) -> np.ndarray:
    """One number will do for an array of one, and the other way round."""
    single = value.size == math.prod(outer) and all(side == 1 for side in leaf.shape)
    if value.shape != outer + leaf.shape and not single:
        raise NotInSpace(f"The {name} has the shape {value.shape}, but its space is {leaf}.")
    return value.reshape(outer + leaf.shape)


def stored(value: np.ndarray, leaf: spaces.Leaf, name: str, outer: tuple = ()) -> np.ndarray:
    """As replay holds it, with choices counted from 0."""
    value = shaped(value, leaf, name, outer)
    if not holds(leaf.stored_dtype, value):
        raise NotInSpace(f"The {name} holds fractions or large values, but its space is {leaf}.")
    if isinstance(leaf, Box):
        return value
    counted = value.astype(np.int64).reshape(*outer, -1) - leaf.starts
    if ((counted < 0) | (counted >= leaf.counts)).any():
        raise NotInSpace(f"The {name} is {value!s:.80}, which is not in {leaf}.")
    return counted.reshape(outer + leaf.shape)
