"""What a worker in a new Python serves: it loads the user's code, and makes environments."""

import contextlib
import ctypes
import functools
import importlib.util
import itertools
import os
import signal
import sys
import types
import warnings
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ..base.errors import UsageError
from . import (
    conventions,
    games,
    generators,
    habits,
    layers,
    redaction,
    registrations,
    registries,
    serving,
    space_data,
    stub,
    tags,
    user_code,
    vectors,
    views,
    wrappers,
)

_GYMNASIUM_ENV = "gymnasium.core.Env"
_FOR_MAKE = ("max_episode_steps", "disable_env_checker")
_PR_SET_PDEATHSIG = 1


def main(descriptor: int) -> None:
    # Its parent has asked for this already, but --env_python may be a script that runs Python.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    redaction.clean_warnings()
    os.set_inheritable(descriptor, False)
    serving.serve(Connection(descriptor), Host())


class Host:
    """Each environment, and each view of one through a wrapper, has a number."""

    def __init__(self) -> None:
        self._envs: dict[int, Any] = {}
        self._views: dict[int, list[int]] = {}  # By the number of the environment.
        self._numbers = itertools.count()
        self._late: Any = dict
        self._seed: int | None = None

    def load(self, names: Sequence[str], search: Sequence[str], advice: str) -> dict[str, Any]:
        """The user's modules with our names are looked for in their folders, and in `search`."""
        sys.modules["chorus"] = sys.modules["chorus.registering"] = stub
        places = [Path(each) for each in search]
        finder: Any = user_code.Finder(lambda: [*sorted(user_code.folders), *places])
        sys.meta_path.insert(0, finder)
        digests: dict[str, str] = {}
        stock, registered = self._entries(), False
        for name in names:
            if name.endswith(registrations.SUFFIX):
                registered |= registrations.register_environments(registrations.read(name))
            else:
                digests |= user_code.load(name, advice)
        self._late = user_code.watching()
        ids = [name for name, spec in self._entries().items() if spec is not stock.get(name)]
        if "gym" in sys.modules:
            old = registries.specs("gym").items()
            ids += [name for name, spec in old if not str(spec.entry_point).startswith("gym.envs")]
        return {"digests": digests, "ids": ids, "registered": registered}

    def late_digests(self) -> dict[str, str]:
        return self._late()

    def find(self, name: str) -> dict[str, Any]:
        """The exact id, and where its code is from."""
        if name.startswith(games.PREFIX):
            return {"id": games.PREFIX + _resolve_game(name), "entry_point": ""}
        if not name.startswith(registries.OLD_PREFIX):
            name = self._resolve(name)
        elif importlib.util.find_spec("gym"):
            registries.resolve_old(name.removeprefix(registries.OLD_PREFIX))
        else:
            raise UsageError(f"{name} needs gym, which {sys.executable} lacks. Install it there.")
        entry = self._entry_point(name)
        return {"id": name, "entry_point": entry if isinstance(entry, str) else ""}

    def parameters(self, name: str) -> list[str]:
        if name.startswith(games.PREFIX):
            return []
        return list(registries.parameters(self._entry_point(name)))

    def make(self, name: str, kwargs: Mapping[str, Any], rendered: bool, seed: int | None) -> dict:
        self._seed_generators(seed)
        env, spec = self._make(name, tags.decode(kwargs, registrations.find_object), rendered)
        base = next(each for each in layers.of(env) if not isinstance(each, wrappers.Wrapper))
        if isinstance(base, conventions.Convention):
            spaces: tuple = base.space_data
        else:
            declared = (getattr(base, f"{kind}_space", None) for kind in ("observation", "action"))
            spaces = tuple(map(space_data.of_space, declared))
        self._envs[number := next(self._numbers)], self._views[number] = habits.tidied(env), []
        return {
            "number": number,
            "spaces": spaces,
            "facts": layers.facts(env),
            "render_fps": (base.metadata or {}).get("render_fps"),
            **{key: getattr(spec, key, None) for key in ("max_episode_steps", "reward_threshold")},
        }

    def has_both_forms(self, name: str, kwargs: Mapping[str, Any]) -> bool:
        other = name in stub.environments or name.startswith((games.PREFIX, registries.OLD_PREFIX))
        return not other and registries.has_both_forms(name, kwargs)

    def make_vector(self, name: str, kwargs: dict, size: int, seed: int) -> dict:
        self._seed_generators(seed)
        kwargs = tags.decode(kwargs, registrations.find_object)
        if name in stub.environments:
            env, spec = _make_registered(stub.environments[name], kwargs, False, size)
            vector = vectors.taken_from(env, spec.max_episode_steps, seed)
        else:
            vector = registries.make_vector(name, kwargs, size, seed)
        self._envs[number := next(self._numbers)] = vector
        return {
            "number": number,
            "size": vector.size,
            "spaces": tuple(map(space_data.of_space, vector.spaces)),
            "has_on_metrics": vector.on_metrics is not None,
        }

    def view(self, number: int, kind: str, root: int, *arguments: Any) -> int:
        self._envs[new := next(self._numbers)] = views.BY_KIND[kind](self._envs[number], *arguments)
        self._views[root].append(new)
        return new

    def reset(self, number: int, seed: int | None) -> Any:
        return self._envs[number].reset(seed=seed)

    def step(self, number: int, action: Any) -> Any:
        return self._envs[number].step(action)

    def render(self, number: int) -> Any:
        return self._envs[number].render()

    def ask(self, number: int, method: str, *arguments: Any) -> Any:
        return layers.method(self._envs[number], method)(*arguments)

    def habits(self, number: int) -> list[str]:
        return habits.noticed(self._envs[number])

    def close(self, root: int) -> None:
        for number in self._views.pop(root, ()):
            del self._envs[number]
        if root in self._envs:
            self._envs.pop(root).close()

    def rules(self, function: str, *arguments: Any) -> Any:
        return getattr(stub.rules, function)(*arguments)

    def hide_warnings(self) -> None:
        warnings.simplefilter("ignore")

    def hide_output(self) -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def ping(self) -> None:
        pass

    def _seed_generators(self, seed: int | None) -> None:
        if seed is not None and seed != self._seed:
            generators.seed(seed)
        self._seed = seed

    def _resolve(self, name: str) -> str:
        try:
            return registries.resolve(name, self._entries())
        except UsageError as error:
            lacks = "" if "gymnasium" in sys.modules else ", which has no Gymnasium"
            raise UsageError(f"{error} It was looked for in {sys.executable}{lacks}.") from None

    def _entries(self) -> dict[str, Any]:
        with contextlib.suppress(ModuleNotFoundError):
            return {**registries.specs("gymnasium"), **stub.environments}
        return dict(stub.environments)

    def _entry_point(self, name: str) -> Any:
        if name in stub.environments:
            return stub.environments[name].make
        library = "gym" if name.startswith(registries.OLD_PREFIX) else "gymnasium"
        spec = registries.specs(library)[name.removeprefix(registries.OLD_PREFIX)]
        return registries.entry_point(spec)

    def _make(self, name: str, kwargs: dict[str, Any], rendered: bool) -> tuple[Any, Any]:
        """The environment, and what holds its step limit and its threshold."""
        if name in stub.environments:
            return _make_registered(stub.environments[name], kwargs, rendered)
        if name.startswith(games.PREFIX):
            env = games.from_registry(name.removeprefix(games.PREFIX), kwargs, rendered, games.Game)
            return env, env.spec
        if name.startswith(registries.OLD_PREFIX):
            spec = registries.specs("gym")[name.removeprefix(registries.OLD_PREFIX)]
            return conventions.FromGym(spec.make(**kwargs)), spec
        if rendered and str(self._entry_point(name)).startswith("gymnasium.envs."):
            registries.draw_without_screen()
        env = registries.make(name, kwargs, rendered)
        return env, env.spec


def _resolve_game(name: str) -> str:
    if not importlib.util.find_spec("pettingzoo"):
        raise UsageError(
            f"{name} needs pettingzoo, which {sys.executable} lacks. Install it there."
        )
    return registries.resolve_game(name.removeprefix(games.PREFIX))


def _make_registered(
    entry: stub.Registered, kwargs: dict, rendered: bool, size: int = 1
) -> tuple[Any, Any]:
    arguments = {key: value for key, value in kwargs.items() if key not in _FOR_MAKE}
    limit = kwargs.get("max_episode_steps") or entry.max_episode_steps

    @functools.wraps(entry.make, updated=())
    def make(**options: Any) -> Any:
        return registries.call_registered(entry.make, options, rendered)

    env = registries.call_sized(make, arguments, size, limit)
    inner = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    if isinstance(env, vectors.Vector):
        env = vectors.OneCopy(env)
    elif games.has_agents(env):
        env = games.Game(env)
    elif not layers.is_a(env, _GYMNASIUM_ENV):
        by_steps = conventions.takes_time_steps(env)
        env = conventions.FromTimeSteps(env) if by_steps else conventions.FromGym(env)
    spec = types.SimpleNamespace(
        max_episode_steps=limit or inner, reward_threshold=entry.reward_threshold
    )
    if isinstance(env, games.Game):
        return env.limited(spec), spec
    return wrappers.TimeLimit(env, limit) if limit and limit > 0 else env, spec
