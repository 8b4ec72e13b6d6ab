"""Looking through an environment's wrappers, and the two that Chorus adds of its own."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium

from common.process import generators
from common.spaces import MASK

_PLAIN = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker")
_FIGURES = ("mean", "var", "count")


def layers(env: Any) -> Iterator[Any]:
    """From the outside in, through the wrappers of Gymnasium, gym, dm_env and TF-Agents."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        held = getattr(env, "__dict__", {})
        env = next((held[key] for key in ("env", "_env", "_environment") if key in held), None)


def is_wrapped(env: gymnasium.Env) -> bool:
    """In more than what `gymnasium.make` adds."""
    wrappers = (each for each in layers(env) if isinstance(each, gymnasium.Wrapper))
    return any(type(each).__name__ not in _PLAIN for each in wrappers)


def with_running_figures(env: Any) -> list[str]:
    """The names of the wrappers that keep a running mean and variance, unless those are frozen."""
    return [
        type(layer).__name__
        for layer in list(layers(env))[:-1]
        for held in [getattr(layer, "__dict__", {})]
        if held.get("_update_running_mean", True)
        and any(all(hasattr(each, name) for name in _FIGURES) for each in held.values())
    ]


def mask_method(env: Any) -> Callable[[], Any] | None:
    """The outermost `action_masks()`, as sb3-contrib has environments offer it."""
    methods = (getattr(layer, "action_masks", None) for layer in layers(env))
    return next(filter(callable, methods), None)


def with_mask(env: gymnasium.Env) -> gymnasium.Env:
    """`env`, with what any `action_masks()` returns in its `info`."""
    method = mask_method(env)
    return env if method is None else _MaskInInfo(env, method)


class _MaskInInfo(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, method: Callable[[], Any]) -> None:
        super().__init__(env)
        self._method = method

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        return observation, self._added(info)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # After the last step there may be no position to ask about.
        with contextlib.suppress(*[Exception] * bool(terminated or truncated)):
            info = self._added(info)
        return observation, reward, terminated, truncated, info

    def _added(self, info: Any) -> Any:
        info = info if isinstance(info, Mapping) else {}
        return info if MASK in info else {**info, MASK: self._method()}


class OwnGenerators(gymnasium.Wrapper):
    """Gives this copy its own streams of the process's generators, from each seed that it gets.

    An episode then follows from its seed alone, whatever other copies draw in between.
    """

    _states: list[Any] | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            generators.seed(seed)
            self._states = None
        return self._apart(lambda: self.env.reset(seed=seed))

    def step(self, action: Any) -> Any:
        return self._apart(lambda: self.env.step(action))

    def _apart(self, call: Callable[[], Any]) -> Any:
        if self._states is not None:
            generators.restore(self._states)
        try:
            return call()
        finally:
            self._states = generators.states()
