"""Turns the arguments of `train` and `evaluate` into a command's flags."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from chorus import packing, registering
from common.bare import bundle, tags
from common.base import limits
from common.base.errors import UsageError

FUNCTION_PREFIX = "Chorus/"
_KWARGS = (("env", "kwargs"), ("eval", "env_kwargs"))
_LONGEST_VALUE = 120_000  # Linux takes 128 KiB in one argument of a command.

Env = str | Callable[..., Any] | None
Files = Sequence[str | os.PathLike] | str | os.PathLike


@dataclasses.dataclass
class Settings:
    assignments: list[str] = dataclasses.field(default_factory=list)
    objects: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those of env.kwargs.


def env_id(env: Env) -> str | None:
    """Registers a class or function under an id that follows from its name."""
    if callable(env):
        name = re.sub(r"\W", "", getattr(env, "__name__", ""), flags=re.ASCII) or "Env"
        registering.register_environment(f"{FUNCTION_PREFIX}{name}-v0", env)
        return f"{FUNCTION_PREFIX}{name}-v0"
    if not isinstance(env, str | None):
        raise UsageError("env must be an id, or a class or function: each actor makes its own.")
    return env


def named(**values: Any) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def read_settings(settings: Mapping[str, Any] | None) -> Settings:
    found = Settings()
    for key, value in (settings or {}).items():
        _assign(tuple(part.strip() for part in str(key).split(".")), value, found)
    return found


def code_flags(
    imports: Files,
    target: str,
    objects: Mapping[str, Any],
    environments: Mapping[str, Any],
    scratch: Path,
) -> list[str]:
    files = [imports] if isinstance(imports, str | os.PathLike) else list(imports)
    (scratch / bundle.NAME).write_bytes(packing.pack(target, objects, environments))
    files.append(scratch / bundle.NAME)  # Last, since it may refer to the others.
    return [f"--imports={','.join(map(str, files))}"]


def _assign(path: tuple[str, ...], value: Any, found: Settings) -> None:
    key = ".".join(path)
    if len(path) > 2 and path[:2] in _KWARGS:
        found.assignments.append(f"{key}={_argument(key, value, found)}")
    elif path in _KWARGS and isinstance(value, Mapping):
        parts = [
            f"{_literal(str(name))} = {_argument(f'{key}.{name}', each, found)}"
            for name, each in value.items()
        ]
        found.assignments += [f"{key}={{{part}}}" for part in parts or [""]]
    elif len(path) == 1 and isinstance(value, Mapping) and value:
        for name, each in value.items():
            _assign((*path, str(name)), each, found)
    else:
        try:
            found.assignments.append(f"{key}={_literal(value)}")
        except TypeError:
            raise UsageError(
                f"{key} must be numbers, text, lists or dicts, not {value!r:.80}."
            ) from None


def _argument(key: str, value: Any, found: Settings) -> str:
    """One of the environment's: as data if it can be, and otherwise as the name of an object."""
    with contextlib.suppress(tags.NotData, RecursionError, UsageError):
        if getattr(value, "size", 0) <= _LONGEST_VALUE if hasattr(value, "dtype") else True:
            data = tags.encode(value)
            limits.check_nesting(data, key, depth=key.count(".") + 1)
            if len((text := _literal(data)).encode()) <= _LONGEST_VALUE:
                return text
    found.objects[key] = value
    return _literal({tags.OBJECT: key})


def _literal(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        pairs = (f"{_literal(str(key))} = {_literal(each)}" for key, each in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    return tomli_w.dumps({"v": "none" if value is None else value}).removeprefix("v = ").strip()
