"""Where environments come from. Each other file here is one family, exported as `FAMILY`."""

import contextlib
import dataclasses
import importlib
import importlib.util
import logging
from collections.abc import Callable, Collection, Mapping
from typing import Any

from common.base import extras
from common.base.errors import UsageError
from common.config import env_ids
from common.config.sections import Env
from common.portable import tags
from common.process import interpreter
from common.spaces import Spaces

_log = logging.getLogger(__name__)

_BY_ENTRY_POINT = {
    "gymnasium.envs.classic_control.": "classic_control",
    "gymnasium.envs.box2d.": "box2d",
    "gymnasium.envs.mujoco.": "mujoco",
}


@dataclasses.dataclass(frozen=True)
class Family:
    resolve: Callable[[str], str]  # The exact name that a user's means, or a refusal.
    make: Callable[[str, Mapping[str, Any], bool], Any]  # (name, kwargs, to be rendered)
    extra: str = ""  # Of chorus-rl, which installs `modules`.
    modules: tuple[str, ...] = ()
    # (name, kwargs, size, seed): a seeded `vectors.Vector`. It is asked for one only if what `make`
    # gives is a copy of one, or if it `has_both_forms` with those kwargs.
    make_vector: Callable[[str, Mapping[str, Any], int, int], Any] = lambda *_: None
    has_both_forms: Callable[[str, Mapping[str, Any]], bool] = lambda *_: False
    # Those of its constructor, to see if that takes a worker index.
    parameters: Callable[[str], Collection[str]] = lambda _: ()
    # Given its kwargs, what Chorus does to the raw environment, and an export's caller must too.
    preprocessing: Callable[[Mapping[str, Any]], list[str]] = lambda _: []
    users_own: bool = False  # It may be anyone's code, and so is inspected closely before a run.
    remote: bool = False  # A worker in another Python makes it, and decodes its kwargs.
    atari: bool = False  # It plays by the protocol, and takes that one's kwargs.
    terminates: bool = True  # False if only a time limit ends the episodes of its tasks.
    # Where its defaults differ from the general ones, by config section.
    defaults: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)


def find(settings: Env) -> tuple[Family, str]:
    """The family of an id, and the exact name within it."""
    return _find(settings)[1:]


def _find(settings: Env) -> tuple[str, Family, str]:
    if interpreter.serves(settings.id):
        name, family = _module("remote").locate(settings.id)
        return "remote", family, name
    kind, name = _locate(settings)
    family = load(kind)
    extras.require(settings.id[:100], family.extra, *family.modules)
    return kind, family, family.resolve(name)


def exact_id(settings: Env) -> str:
    kind, _, name = _find(settings)
    prefix = "gym" if kind == "atari_py" else kind
    return f"{prefix}:" * (prefix in env_ids.PREFIXED) + name


def warn_if_raw(settings: Env) -> None:
    """Some kwargs turn a stock Atari id into ale-py's own environment."""
    keys = ", ".join(sorted(settings.kwargs.keys() & _module("atari").RAW_KWARGS))
    if keys and _find(dataclasses.replace(settings, kwargs={}))[0] == "atari":
        _log.warning("env.kwargs has %s, so the game is ale-py's own, without the protocol.", keys)


def preprocessing(settings: Env, spaces: Spaces) -> list[str]:
    """What Chorus does to a run's raw environment, which need not be installed here."""
    prefix, _, name = settings.id.rpartition(":")
    if prefix in ("", "gym") and spaces.frames_per_step and env_ids.atari_game(name):
        prefix = "atari"
    return load(prefix).preprocessing(tags.decode(settings.kwargs, str)) if prefix else []


def load(name: str) -> Family:
    return _module(name).FAMILY


def _module(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")


def _locate(settings: Env) -> tuple[str, str]:
    prefix, colon, name = settings.id.rpartition(":")
    if (
        colon and prefix not in env_ids.PREFIXED
    ):  # The id may come from the server: it picks no import.
        raise UsageError(f"Unknown family of environments {prefix[:100]!r}.")
    if prefix == "gym" and _is_atari(name, "gym", "atari_py"):
        return "atari_py", name
    if colon:
        return prefix, name
    if _is_atari(name, "gymnasium", "ale_py"):
        extras.require(name[:100], "atari", "ale_py")
        name = load("atari").resolve(name)
    name = load("gymnasium").resolve(name)
    if name.startswith("gym:"):
        return "gym", name.removeprefix("gym:")
    spec, atari = importlib.import_module("gymnasium").registry[name], _module("atari")
    if atari.is_stock(spec) and not (settings.raw or settings.kwargs.keys() & atari.RAW_KWARGS):
        return "atari", name
    inner = [
        kind for start, kind in _BY_ENTRY_POINT.items() if str(spec.entry_point).startswith(start)
    ]
    return inner[0] if inner else "gymnasium", name


def _is_atari(name: str, registry: str, emulator: str) -> bool:
    """Whether an id that `registry` lacks is for an emulator, which has its own list."""
    if not env_ids.atari_game(name):
        return False
    with contextlib.suppress(UsageError):
        load(registry).resolve(name)
        return False
    if env_ids.surely_atari(name):
        return True
    return importlib.util.find_spec(emulator) is not None and (
        emulator == "ale_py" or _module(emulator).has_rom(name)
    )
