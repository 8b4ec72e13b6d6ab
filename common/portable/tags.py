"""Values in `env.kwargs` that TOML has no form for, each as a table with one reserved key."""

import datetime
import operator
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from ..base.errors import UsageError
from . import redaction

NONE, TUPLE, DICT = "chorus.none", "chorus.tuple", "chorus.dict"
NUMPY, OBJECT, ENV = "chorus.numpy", "chorus.object", "chorus.env"
_TAGS = (NONE, TUPLE, DICT, NUMPY, OBJECT, ENV)
_NUMBERS = "biuf"


class NotData(Exception):
    """A value that only a pickle can hold."""


def tag_of(value: Any) -> str | None:
    key = next(iter(value)) if isinstance(value, dict) and len(value) == 1 else None
    return key if isinstance(key, str) and key in _TAGS else None


def any_in(value: Any, kinds: Collection[str] = _TAGS) -> bool:
    if isinstance(value, dict):
        return tag_of(value) in kinds or any(any_in(each, kinds) for each in value.values())
    return isinstance(value, list) and any(any_in(each, kinds) for each in value)


def encode(value: Any) -> Any:
    """Data for TOML, from which `decode` makes an equal value with the same types.

    A reference to an environment variable stays one.
    """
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
    if tag_of(value) == ENV:
        return {ENV: encode(value[ENV])}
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
    """What the environment gets. Call it only in the process that makes one."""
    return _decode(value, "env.kwargs", find_object, _read_variable)


def check(value: Any, name: str = "env.kwargs") -> None:
    """Refuses what `decode` could read nowhere. It needs no object and no variable."""
    _decode(value, name, str, str)


def with_variables(value: Any, seen: dict[int, Any] | None = None) -> Any:
    """An object from Python, with the references in its dicts, lists and tuples resolved."""
    seen = {} if seen is None else seen
    if type(value) not in (dict, list, tuple) or id(value) in seen:
        return seen.get(id(value), value)
    if tag_of(value) == ENV:
        return _read_variable(_variable_name(value[ENV]))
    seen[id(value)] = value
    old = list(value.values()) if isinstance(value, dict) else value
    new = [with_variables(each, seen) for each in old]
    if any(map(operator.is_not, old, new)):
        is_dict = isinstance(value, dict)
        seen[id(value)] = type(value)(zip(value, new, strict=True) if is_dict else new)
    return seen[id(value)]


def _decode(
    value: Any, name: str, find_object: Callable[[str], Any], read_variable: Callable[[str], str]
) -> Any:
    """It also tells `redaction` of each value, so no process has one without knowing to hide it."""

    def plain(each: Any, key: str) -> Any:
        if isinstance(each, list):
            return [plain(part, key) for part in each]
        if not isinstance(each, Mapping):
            redaction.note(key, each)
            return each
        if (tag := tag_of(each)) is None:
            return {inner: plain(part, f"{key}.{inner}") for inner, part in each.items()}
        payload = each[tag]
        if tag == OBJECT:
            return find_object(str(payload))
        if tag == ENV:
            return read_variable(_variable_name(payload))
        try:
            if tag == NUMPY:
                return _numpy(**payload)
            if tag != NONE and not isinstance(payload, list):
                raise TypeError("it takes a list")
            return None if tag == NONE else (tuple if tag == TUPLE else dict)(plain(payload, key))
        except (TypeError, ValueError, OverflowError):
            raise UsageError(
                f"The {tag} value in {key[:100]} cannot be read. docs/guides/environments.md "
                "shows its form."
            ) from None

    return plain(value, name)


def _variable_name(name: Any) -> str:
    """A config may come from the server, and must not be able to ask for a machine's secrets."""
    if not (isinstance(name, str) and re.fullmatch(rf"{redaction.VARIABLE_PREFIX}\w+", name, re.A)):
        raise UsageError(
            f"{ENV} takes the name of an environment variable that begins with "
            f'{redaction.VARIABLE_PREFIX}, as in {{"{ENV}" = "{redaction.VARIABLE_PREFIX}TOKEN"}}. '
            "A config may read no others, so copy the value to such a variable."
        )
    return name


def _read_variable(name: str) -> str:
    if name not in os.environ:
        raise UsageError(
            f"The environment's arguments refer to ${name[:100]}, which is not set. Set it for "
            "each command that makes the environment: chorus itself, or the server and every actor."
        )
    return os.environ[name]


def _numpy(dtype: str, values: list, shape: list[int] | None = None) -> Any:
    if not isinstance(dtype, str) or np.dtype(dtype).kind not in _NUMBERS:
        raise TypeError("its dtype is no number's")
    array = np.array(values, dtype).reshape(shape or ())
    return array[()] if shape is None else array
