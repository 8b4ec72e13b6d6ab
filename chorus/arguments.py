"""Turns the arguments of `train` and `evaluate` into a command's flags."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from chorus import registering
from common.base import limits
from common.base.errors import UsageError
from common.config import KWARGS, env_ids
from common.portable import registrations, tags

_LONGEST_VALUE = 120_000  # A longer one is pickled, since a config has a limit.

Env = str | Callable[..., Any] | None
Files = Sequence[str | os.PathLike] | str | os.PathLike


@dataclasses.dataclass
class Settings:
    assignments: list[str] = dataclasses.field(default_factory=list)
    objects: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those of env.kwargs.


def environment(env: Env) -> tuple[str | None, dict[str, Any]]:
    """Its id. A class or function gets one from its name, and the call that registers it.

    That call is never read back from the registry: another thread's lambda has the same id.
    """
    if callable(env):
        name = re.sub(r"\W", "", getattr(env, "__name__", ""), flags=re.ASCII) or "Env"
        name = f"{env_ids.FUNCTION_PREFIX}{name}-v0"
        return name, {name: functools.partial(registering.register_environment, name, env)}
    if not isinstance(env, str | None):
        raise UsageError("env must be an id, or a class or function: each actor makes its own.")
    return env, {}


def named(**values: Any) -> list[str]:
    whole = {k: int(v) for k, v in values.items() if isinstance(v, float) and v.is_integer()}
    return [f"--{name}={value}" for name, value in (values | whole).items() if value is not None]


def read_settings(settings: Mapping[str, Any] | None) -> Settings:
    found = Settings()
    for key, value in (settings or {}).items():
        _assign(tuple(part.strip() for part in str(key).split(".")), value, found)
    return found


def split_imports(imports: Files) -> tuple[list[str], list[registrations.Registrations]]:
    """The files and modules, and apart from them what any `registered.pickle` holds."""
    names = list(map(str, [imports] if isinstance(imports, str | os.PathLike) else imports))
    held = [registrations.read(name) for name in names if name.endswith(registrations.SUFFIX)]
    return [name for name in names if not name.endswith(registrations.SUFFIX)], held


def imports_flag(files: Sequence[str], packed: registrations.Registrations, scratch: Path) -> str:
    (path := scratch / registrations.NAME).touch(0o600)
    path.write_bytes(packed.to_bytes())
    # The pickle comes last, since it may refer to the others.
    return f"--imports={','.join([*files, str(path)])}"


def _assign(path: tuple[str, ...], value: Any, found: Settings) -> None:
    key = ".".join(path)
    if len(path) > 2 and path[:2] in KWARGS:
        found.assignments.append(f"{key}={_argument(key, value, found)}")
    elif path in KWARGS and isinstance(value, Mapping):
        parts = [
            f"{_literal(str(name))} = {_argument(f'{key}.{name}', each, found)}"
            for name, each in value.items()
        ]
        found.assignments += [f"{key}={{{part}}}" for part in parts or [""]]
    elif path in KWARGS:
        raise UsageError(f"{key} must be a dict, not a {type(value).__name__}.")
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
        if not isinstance(value, np.ndarray) or value.size <= _LONGEST_VALUE:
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
