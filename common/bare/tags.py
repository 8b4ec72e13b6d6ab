"""Values in `env.kwargs` that TOML has no form for, each as a table with one reserved key."""

import datetime
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..base.errors import UsageError

NONE, TUPLE, DICT = "chorus.none", "chorus.tuple", "chorus.dict"
NUMPY, OBJECT = "chorus.numpy", "chorus.object"
_TAGS = (NONE, TUPLE, DICT, NUMPY, OBJECT)
_NUMBERS = "biuf"


class NotData(Exception):
    """A value that only a pickle can hold."""


def tag_of(value: Any) -> str | None:
    key = next(iter(value)) if isinstance(value, dict) and len(value) == 1 else None
    return key if isinstance(key, str) and key in _TAGS else None


def any_in(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(tag_of(value)) or any(map(any_in, value.values()))
    return isinstance(value, list) and any(map(any_in, value))


def encode(value: Any) -> Any:
    """Data for TOML, from which `decode` makes an equal value with the same types."""
    kind = type(value)
    if value is None:
        return {NONE: True}
    if kind in (bool, int, float, datetime.date) or (kind is str and _is_text(value)):
        return value
    if kind in (datetime.datetime, datetime.time) and value.tzinfo is None:
        return value
    if kind in (list, tuple):
        items = [encode(each) for each in value]
        return items if kind is list else {TUPLE: items}
    if kind is dict:
        pairs = [[encode(key), encode(each)] for key, each in value.items()]
        return dict(pairs) if _is_table(value, pairs) else {DICT: pairs}
    numeric = kind is np.ndarray or isinstance(value, np.generic)
    if numeric and value.dtype.kind in _NUMBERS and value.dtype.itemsize <= 8:
        shape = {"shape": list(value.shape)} if kind is np.ndarray else {}
        return {NUMPY: {"dtype": value.dtype.name, "values": value.ravel().tolist(), **shape}}
    raise NotData


def _is_text(text: str) -> bool:
    return "\r" not in text and text.encode(errors="replace").decode() == text


def _is_table(value: dict, pairs: list[list]) -> bool:
    """TOML's keys are text, and its writer moves tables after other values."""
    if tag_of(value) or not all(type(key) is str for key in value):
        return False
    ranks = [
        isinstance(each, dict) + 0.5 * (isinstance(each, list) and dict in map(type, each))
        for _, each in pairs
    ]
    return ranks == sorted(ranks) and 0.5 not in ranks[:-1]


def decode(value: Any, find_object: Callable[[str], Any]) -> Any:
    def plain(each: Any) -> Any:
        if isinstance(each, list):
            return list(map(plain, each))
        if not isinstance(each, Mapping):
            return each
        if (tag := tag_of(each)) is None:
            return {key: plain(part) for key, part in each.items()}
        held = each[tag]
        if tag == OBJECT:
            return find_object(str(held))
        try:
            if tag == NUMPY:
                return _numpy(**held)
            if tag != NONE and not isinstance(held, list):
                raise TypeError("it takes a list")
            return None if tag == NONE else (tuple if tag == TUPLE else dict)(plain(held))
        except (TypeError, ValueError, OverflowError) as error:
            raise UsageError(
                f"The {tag} value in env.kwargs cannot be read ({error}). docs/environments.md "
                "shows its form."
            ) from None

    return plain(value)


def _numpy(dtype: str, values: list, shape: list[int] | None = None) -> Any:
    if not isinstance(dtype, str) or np.dtype(dtype).kind not in _NUMBERS:
        raise TypeError("its dtype is no number's")
    array = np.array(values, dtype).reshape(shape or ())
    return array[()] if shape is None else array
