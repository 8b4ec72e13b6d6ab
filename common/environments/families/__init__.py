"""Where environments come from. Each other file here is one family, exported as `FAMILY`."""

import dataclasses
import importlib
import importlib.util
from collections.abc import Callable, Mapping
from typing import Any

from common.errors import UsageError

PREFIXED = ("gym", "dm_control", "bsuite", "procgen")  # Their ids begin with the name and a colon.
_WITHIN_GYMNASIUM = ("classic_control", "box2d", "mujoco")


@dataclasses.dataclass(frozen=True)
class Family:
    resolve: Callable[[str], str]  # The exact name that a user's means, or a refusal.
    make: Callable[[str, Mapping[str, Any], bool], Any]  # (name, kwargs, to be rendered)
    extra: str = ""  # Of chorus-rl, which installs `module`.
    module: str = ""
    # (name, kwargs, size, seed): a seeded vector environment that is faster and gives the same
    # data, with each reset on the step after an episode's last; or None.
    native: Callable[[str, Mapping[str, Any], int, int], Any] = lambda *_: None
    # What its constructor is, to see if that takes a worker index.
    constructor: Callable[[str], Any] = lambda _: None
    # Given its kwargs, what Chorus does to the raw environment, and an export's caller must too.
    preprocessing: Callable[[Mapping[str, Any]], list[str]] = lambda _: []


def find(env_id: str) -> tuple[Family, str]:
    """The family of an id, and the exact name within it."""
    prefix, colon, name = env_id.rpartition(":")
    if not colon:
        base = load("gymnasium")
        name = base.resolve(name)
        if name.startswith("gym:"):
            return find(name)
        entry = str(importlib.import_module("gymnasium").registry[name].entry_point)
        inner = [each for each in _WITHIN_GYMNASIUM if entry.startswith(f"gymnasium.envs.{each}.")]
        prefix = inner[0] if inner else "gymnasium"
    elif prefix not in PREFIXED:  # The id may come from the server, and must not pick the import.
        raise UsageError(f"Unknown family of environments {prefix[:100]!r}.")
    family = load(prefix)
    if family.module and importlib.util.find_spec(family.module) is None:
        raise UsageError(
            f"{env_id[:100]} needs an extra. In Chorus's folder, run: "
            f"pip install '.[{family.extra}]'"
        )
    return family, family.resolve(name)


def exact_id(env_id: str) -> str:
    family, name = find(env_id)
    prefix = env_id.rpartition(":")[0] or ("gym" if family is load("gym") else "")
    return f"{prefix}:{name}" if prefix else name


def load(name: str) -> Family:
    return importlib.import_module(f"{__name__}.{name}").FAMILY
