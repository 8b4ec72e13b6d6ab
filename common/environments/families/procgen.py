"""`procgen:GAME`, through envpool, as in `procgen:CoinrunEasy-v0` or just `procgen:coinrun`."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from common.base.errors import UsageError, suggest
from common.environments.families import Family
from common.portable import vectors


def _envpool() -> Any:
    import envpool

    return envpool


def resolve(name: str) -> str:
    tasks = _envpool().registration.registry.specs
    known = [task for task, (module, *_) in tasks.items() if module == "envpool.procgen"]
    for each in known:
        if name.casefold() in (each.casefold(), each.casefold().removesuffix("easy-v0")):
            return each
    raise UsageError(f"Unknown Procgen game {name[:100]!r}. {suggest(name, known)}")


def _pool(name: str, kwargs: Mapping[str, Any], size: int, seed: int) -> Any:
    options = {**kwargs, "num_envs": size, "seed": seed % 2**30, "num_threads": 1}
    try:
        return _envpool().make_gymnasium(name, **options)
    except ImportError as error:
        raise UsageError(
            f"Procgen needs the Qt 5 runtime ({error}). On Debian or Ubuntu, run: "
            "apt-get install libqt5gui5"
        ) from None


class Game(gymnasium.Env):
    """A pool of one. It takes its seed only when it is made."""

    def __init__(self, name: str, kwargs: Mapping[str, Any]) -> None:
        self._name, self._kwargs = name, kwargs
        self._pool = _pool(name, kwargs, 1, 0)
        self.observation_space = self._pool.single_observation_space
        self.action_space = self._pool.single_action_space
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 15}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        if seed is not None:
            self._pool = _pool(self._name, self._kwargs, 1, seed)
        frames, info = self._pool.reset()
        self._frame = frames[0]
        return self._frame, _first(info)

    def step(self, action: Any) -> Any:
        frames, reward, terminated, truncated, info = self._pool.step(np.array([action]))
        self._frame = frames[0]
        return self._frame, reward[0], terminated[0], truncated[0], _first(info)

    def render(self) -> np.ndarray:
        return np.moveaxis(self._frame, 0, 2) if self._frame.shape[0] == 3 else self._frame


def _first(info: Mapping[str, Any]) -> dict[str, Any]:
    return {key: each[0] for key, each in info.items() if isinstance(each, np.ndarray)}


FAMILY = Family(
    resolve,
    lambda name, kwargs, _: Game(name, kwargs),
    "procgen",
    ("envpool",),
    make_vector=lambda *arguments: vectors.Vector(_pool(*arguments)),
    has_both_forms=lambda *_: True,
)
