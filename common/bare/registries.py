"""Finds ids in the registries of Gymnasium and of the old gym, and makes their environments."""

import contextlib
import functools
import importlib
import inspect
import io
import os
import sys
from collections.abc import Collection, Mapping
from typing import Any

from ..base.errors import UsageError, suggest
from . import generators

OLD_PREFIX = "gym:"
_OWN = "For one of your own, pass the file that registers it to --imports."


def specs(library: str) -> Any:
    """The registry of `gymnasium` or `gym`, by id."""
    with contextlib.redirect_stderr(io.StringIO()):  # gym announces that it is old.
        registry = importlib.import_module(f"{library}.envs").registry
    return getattr(registry, "env_specs", registry)


def resolve(name: str, known: Collection[str]) -> str:
    """Letter case is forgiven where only one id fits."""
    if name in known:
        return name
    same = [each for each in known if each.casefold() == name.casefold()]
    if len(same) == 1:
        return same[0]
    unversioned = name.casefold().rsplit("-v", 1)[0]
    versions = [each for each in known if each.casefold().startswith(f"{unversioned}-v")]
    if not versions and "gym" in sys.modules and name in list(specs("gym")):
        return OLD_PREFIX + name  # The user registered it with the old gym.
    advice = f"Did you mean {versions[-1]}?" if versions else suggest(name, known)
    if not advice.startswith("Did"):
        advice = "`gymnasium.pprint_registry()` lists the known ones. Atari's are like ALE/Pong-v5."
    raise UsageError(f"Unknown environment {name[:100]!r}. {advice} {_OWN}")


def resolve_old(name: str) -> str:
    if name not in list(specs("gym")):
        advice = suggest(name, specs("gym"))
        raise UsageError(f"Unknown gym environment {name[:100]!r}. {advice} {_OWN}")
    return name


def parameters(entry_point: Any) -> Mapping[str, inspect.Parameter]:
    """Those of an environment's constructor, as far as they can be read."""
    constructor = creator(entry_point)
    with contextlib.suppress(TypeError, ValueError):
        return inspect.signature(constructor).parameters
    return {}


def creator(entry_point: Any) -> Any:
    return _imported(entry_point) if isinstance(entry_point, str) else entry_point


@functools.cache
def _imported(entry_point: str) -> Any:
    """An `entry_point="my_env:Env"` imports the user's module only now."""
    module, _, name = entry_point.partition(":")
    stock = module.startswith("gymnasium.")
    with contextlib.nullcontext() if stock else generators.noted():
        return getattr(importlib.import_module(module), name)


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> Any:
    spec, options = specs("gymnasium")[name], {"disable_env_checker": True, **kwargs}
    takes = parameters(spec.entry_point).values() if rendered else ()
    if any(each.name == "render_mode" or each.kind == each.VAR_KEYWORD for each in takes):
        options["render_mode"] = "rgb_array"
    # The id may come from the server. An exact key of the registry can never cause an import.
    return sys.modules["gymnasium"].make(spec, **options)


def call_registered(make_env: Any, kwargs: Mapping[str, Any]) -> Any:
    """A function that was given to `chorus.register_environment` need not take a render mode."""
    unwanted = {"render_mode"} - parameters(make_env).keys()
    return make_env(**{key: value for key, value in kwargs.items() if key not in unwanted})


def draw_without_screen() -> None:
    """For Gymnasium's own pygame environments. Some others draw nothing when they see this."""
    for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(name, "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
