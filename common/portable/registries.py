"""Finds ids in the registries of Gymnasium, gym and PettingZoo, and makes their environments."""

import contextlib
import dataclasses
import functools
import importlib
import inspect
import io
import os
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..base.errors import UsageError, suggest
from . import generators, vectors

OLD_PREFIX = "gym:"
_IMPORTS_ADVICE = "For one of your own, pass the file that registers it to --imports."
_pinned: dict[tuple[str, str], Any] = {}  # Specs, by library and id.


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
    raise UsageError(f"Unknown environment {name[:100]!r}. {advice} {_IMPORTS_ADVICE}")


def resolve_old(name: str) -> str:
    if name not in list(specs("gym")):
        advice = suggest(name, specs("gym"))
        raise UsageError(f"Unknown gym environment {name[:100]!r}. {advice} {_IMPORTS_ADVICE}")
    return name


def resolve_game(name: str) -> str:
    known = [each for registry in _games().values() for each in registry]
    if name not in known:
        unversioned = f"{name.rpartition('/')[2].casefold().rsplit('-v', 1)[0]}-v"
        like = [each for each in known if each.rpartition("/")[2].startswith(unversioned)]
        advice = f"Did you mean {like[-1]}?" if like else suggest(name, known)
        raise UsageError(
            f"Unknown PettingZoo environment {name[:100]!r}. {advice} For one that another package "
            "registers, such as mpe2, pass that to --imports."
        )
    return name


def make_game(name: str, kwargs: Mapping[str, Any], rendered: bool) -> Any:
    """In its parallel form, if it has one. The id is an exact key, and so picks no import."""
    form, registry = next(each for each in _games().items() if name in each[1])
    if rendered:
        draw_without_screen()
        kwargs = {**kwargs, "render_mode": "rgb_array"}
    try:
        with warnings.catch_warnings():  # The classic games import pygame, which uses it.
            warnings.filterwarnings("ignore", "pkg_resources is deprecated")
            return sys.modules["pettingzoo"].make(form, registry[name], **kwargs)
    except Exception as error:
        raise error.__cause__ if isinstance(error.__cause__, ImportError) else error from None


def _games() -> dict[str, Any]:
    zoo = importlib.import_module("pettingzoo")
    if not hasattr(zoo, "make"):
        raise UsageError(
            f"PettingZoo {zoo.__version__} has no ids. Upgrade it, or register the environment's "
            "function with chorus.register_environment."
        )
    return {"parallel": zoo.parallel_registry, "aec": zoo.aec_registry}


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
    with contextlib.nullcontext() if stock else generators.noted(), pins_kept():
        return getattr(importlib.import_module(module), name)


def pin(library: str, fields: Mapping[str, Any]) -> None:
    """Registers an id as the Python caller had it, whatever its package registers later."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sys.modules[library].register(**fields)
    _pinned[library, fields["id"]] = specs(library)[fields["id"]]


@contextlib.contextmanager
def pins_kept() -> Iterator[None]:
    """For an import, which may register the ids again with their package's defaults."""
    modules = len(sys.modules)
    with contextlib.ExitStack() as stack:
        if _pinned:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*Overriding environment")
        yield
    for (library, name), spec in _pinned.items() if len(sys.modules) != modules else ():
        specs(library)[name] = spec


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> Any:
    """Of a vector environment, it gives one copy."""
    return _make(specs("gymnasium")[name], kwargs, rendered, 1)


def make_vector(name: str, kwargs: Mapping[str, Any], size: int, seed: int) -> vectors.Vector:
    """For an id that has a vector form. It has `size` copies, if that can be chosen."""
    spec = specs("gymnasium")[name]
    spec = dataclasses.replace(spec, entry_point=None) if _vector_entry(spec) else spec
    env = _make(spec, kwargs, False, size)
    return vectors.taken_from(env, env.spec.max_episode_steps, seed)


def has_both_forms(name: str, kwargs: Mapping[str, Any]) -> bool:
    """Whether its `vector_entry_point` can stand in for its `entry_point`."""
    spec = specs("gymnasium")[name]
    entry = _vector_entry(spec)
    if not (entry and spec.entry_point) or spec.additional_wrappers:
        return False
    if kwargs.get("max_episode_steps") == -1:  # Only `gymnasium.make` takes that for no limit.
        return False
    if str(entry).startswith(("gymnasium.", "ale_py.")):
        # Only these play alike, and before 1.1 they did not say when they reset.
        recent = hasattr(sys.modules["gymnasium"].vector, "AutoresetMode")
        if not (recent and entry.startswith("gymnasium.envs.classic_control.")):
            return False
    names = {*spec.kwargs, *kwargs} - {"max_episode_steps", "disable_env_checker"}
    return all(_takes(entry, each, by_name=False) for each in names)


def _vector_entry(spec: Any) -> Any:
    return getattr(spec, "vector_entry_point", None)


def entry_point(spec: Any) -> Any:
    return spec.entry_point or _vector_entry(spec)


def _make(spec: Any, kwargs: Mapping[str, Any], rendered: bool, size: int) -> Any:
    gymnasium, options = sys.modules["gymnasium"], {"disable_env_checker": True, **kwargs}
    entry = entry_point(spec)
    if rendered and _takes(entry, "render_mode", by_name=hasattr(entry, "__wrapped__")):
        options["render_mode"] = "rgb_array"
    function, plain = creator(entry), spec.entry_point
    of_one = isinstance(function, type) and issubclass(function, gymnasium.Env)
    if not of_one or _takes(function, "num_envs", by_name=True):
        limit = kwargs.get("max_episode_steps") or spec.max_episode_steps

        def adapted(**arguments: Any) -> Any:
            env = call_sized(function, arguments, size, limit, is_vector_entry=plain is None)
            if isinstance(env, vectors.Vector) and spec.additional_wrappers:
                raise UsageError(
                    f"{spec.id} is a vector environment, which takes no additional_wrappers. Wrap "
                    "it in its entry point."
                )
            return _one_copy_class()(env) if isinstance(env, vectors.Vector) else env

        spec = dataclasses.replace(spec, entry_point=adapted)
    # The id may come from the server. An exact key of the registry can never cause an import.
    env = gymnasium.make(spec, **options)
    env.unwrapped.spec.entry_point = plain  # A closure could not be pickled.
    if getattr(type(env.unwrapped), "is_game", False):
        env = env.unwrapped.limited(env.spec)
    return _drawing(env) if rendered else env


@functools.cache
def _one_copy_class() -> type:
    return type("OneCopy", (vectors.OneCopy, sys.modules["gymnasium"].Env), {})


def call_sized(
    function: Any,
    kwargs: Mapping[str, Any],
    size: int,
    limit: int | None,
    *,
    is_vector_entry: bool = False,
) -> Any:
    """What `function` makes. A vector environment comes as a `Vector`, of `size` if it may."""
    offered = {"num_envs": size, "max_episode_steps": max(limit or 0, 0)}
    added = {
        key: value
        for key, value in offered.items()
        if value and key not in kwargs and _takes(function, key, by_name=not is_vector_entry)
    }
    added = added if is_vector_entry or _takes(function, "num_envs", by_name=True) else {}
    env = function(**kwargs, **added)
    if vectors.is_vector(env):
        return vectors.Vector(env, fixed="num_envs" not in added or env.num_envs != size)
    if is_vector_entry:
        raise UsageError(f"The vector_entry_point gives a {type(env).__name__}, and no VectorEnv.")
    if added:
        env.close()  # Its argument of that name means something else.
        return function(**kwargs)
    return env


def call_registered(make_env: Any, kwargs: Mapping[str, Any], rendered: bool = False) -> Any:
    """A function that was given to `chorus.register_environment` need not take a render mode."""
    options = dict(kwargs)
    if rendered and _takes(make_env, "render_mode", by_name=True):
        options["render_mode"] = "rgb_array"
    if not _takes(make_env, "render_mode", by_name=False):
        options.pop("render_mode", None)
    env = make_env(**options)
    return _drawing(env) if rendered else env


def _takes(entry_point: Any, name: str, *, by_name: bool) -> bool:
    takes = parameters(entry_point)
    rest = any(each.kind == each.VAR_KEYWORD for each in takes.values())
    return name in takes or (rest and not by_name)


def _drawing(env: Any) -> Any:
    """For one whose function could not be given a mode. Most read theirs only in `render`."""
    inner = getattr(env, "unwrapped", env)
    modes = (getattr(inner, "metadata", None) or {}).get("render_modes", ())
    if "rgb_array" in modes and getattr(inner, "render_mode", "") is None:
        inner.render_mode = "rgb_array"
        if type(inner).__module__.startswith("gymnasium.envs."):
            draw_without_screen()
    return env


def draw_without_screen() -> None:
    """For Gymnasium's own pygame environments. Some others draw nothing when they see this."""
    for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(name, "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
