"""Reads plain data into a frozen dataclass of settings, with errors that name the key."""

import dataclasses
import functools
import math
import re
import types
import typing
from collections.abc import Container, Mapping
from typing import Any, Literal, TypeVar

from common.base.errors import UsageError, suggest

T = TypeVar("T")

NONE = "none"  # TOML has no null.
_NONE_WORDS = {NONE, "null", "off"}
_BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LARGEST_INTEGER = 2**53


def setting(
    default: Any,
    doc: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    fixed: bool = False,
    in_weights: bool = True,
) -> Any:
    """Declares a setting. A `fixed` one makes the run what it is, so a resume cannot change it.

    `--init_from` may, if it is not `in_weights`.
    """
    metadata = {
        "doc": doc,
        "at_least": at_least,
        "above": above,
        "at_most": at_most,
        "fixed": fixed,
        "in_weights": in_weights,
    }
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def unused(value: Any) -> Any:
    """Takes an inherited setting away. Code that reads it for any algorithm gets `value`."""
    return dataclasses.field(default=value, init=False)


def fields(section: Any) -> dict[str, dataclasses.Field]:
    """The settings of a section or of its class."""
    return _fields(section if isinstance(section, type) else type(section))


@functools.cache
def _fields(kind: type) -> dict[str, dataclasses.Field]:
    """A subclass that only changes a default keeps the meaning and the bounds."""
    declared = {field.name: field for field in dataclasses.fields(kind) if field.init}
    for name, field in declared.items():
        field.metadata = field.metadata or _fields(kind.__mro__[1])[name].metadata
    return declared


@functools.cache
def hints(kind: type) -> dict[str, Any]:
    """The type of each setting."""
    return {
        name: hint for name, hint in typing.get_type_hints(kind).items() if name in fields(kind)
    }


def flattened(data: Mapping[str, Any]) -> dict[str, Any]:
    """Values by section, as values by dotted key."""
    flat: dict[str, Any] = {}
    for name, value in data.items():
        parts = value.items() if isinstance(value, Mapping) else None
        flat |= {name: value} if parts is None else {f"{name}.{key}": each for key, each in parts}
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Values by dotted key, as values by section."""
    data: dict[str, Any] = {}
    for key, value in flat.items():
        section, dot, name = key.partition(".")
        data[section] = {**data.get(section, {}), name: value} if dot else value
    return data


def without(data: Mapping[str, Any], keys: Container[str]) -> dict[str, Any]:
    """Values by section, less those with these dotted `keys`."""
    return nested({key: value for key, value in flattened(data).items() if key not in keys})


def read_section(kind: type[T], prefix: str, data: Mapping[str, Any]) -> T:
    """Builds `kind` from `data`, whose keys the caller has checked."""
    known, hint = fields(kind), hints(typing.cast(type, kind))
    return kind(
        **{
            name: read_value(f"{prefix}.{name}", value, hint[name], known[name].metadata)
            for name, value in data.items()
        }
    )


def read_value(key: str, value: Any, hint: Any, bounds: Mapping[str, Any]) -> Any:
    """`value` as the type `hint`. Spellings that can mean only one thing, like 1e5, are taken."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    word = value.strip().casefold() if isinstance(value, str) else None
    if origin in (types.UnionType, typing.Union):
        is_boolean = arguments[0] is bool and word in _BOOLEAN_WORDS
        if value is None or (word in _NONE_WORDS and not is_boolean):
            return None
        return read_value(key, value, arguments[0], bounds)
    if origin is Literal:
        if word not in arguments:
            raise UsageError(f"{key} cannot be {_show(value)}. {suggest(str(value), arguments)}")
        return word
    if origin is tuple:
        if isinstance(value, str):
            value = [part for part in re.split(r"[,\s]+", value.strip("[]() ")) if part]
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(read_value(key, item, arguments[0], bounds) for item in items)
    if hint in (int, float):
        return _within(key, _read_number(key, value, hint), bounds)
    if hint is bool and (isinstance(value, bool) or word in _BOOLEAN_WORDS):
        return value if word is None else _BOOLEAN_WORDS[word]
    if hint is str and isinstance(value, str):
        return value.strip()
    if origin is dict and isinstance(value, dict):
        return value
    wanted = {bool: "true or false", str: "text in quotes"}.get(hint, "a table, like {name = 1}")
    raise UsageError(f"{key} must be {wanted}, not {_show(value)}.")


def _read_number(key: str, value: Any, kind: type) -> float:
    wanted = "a whole number" if kind is int else "a number"
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        hint = " Write it without commas." if isinstance(value, str) and "," in value else ""
        raise UsageError(f"{key} must be {wanted}, not {_show(value)}.{hint}")
    if kind is int and abs(number) >= _LARGEST_INTEGER:
        raise UsageError(f"{key} must be below {_LARGEST_INTEGER}, not {_show(value)}.")
    return kind(number)


def _within(key: str, number: float, bounds: Mapping[str, Any]) -> float:
    at_least, above, at_most = (bounds.get(name) for name in ("at_least", "above", "at_most"))
    if at_least is not None and number < at_least:
        raise UsageError(f"{key} must be at least {at_least}, not {number}.")
    if above is not None and number <= above:
        raise UsageError(f"{key} must be above {above}, not {number}.")
    if at_most is not None and number > at_most:
        raise UsageError(f"{key} must be at most {at_most}, not {number}.")
    return number


def _show(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def to_data(section: Any) -> dict[str, Any]:
    """A section as data that TOML and JSON can both hold, and that `read_section` takes back."""
    values = {name: getattr(section, name) for name in fields(section)}
    return {
        name: NONE if value is None else list(value) if isinstance(value, tuple) else value
        for name, value in values.items()
    }
