"""The wrappers that Chorus puts around an environment."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from . import generators, layers

MASK = "action_mask"
NOTES = "chorus.notes"  # In `info`: arrays by name, for the `notes` of a batch's step.
DISCOUNT = "chorus.discount"  # In a step's `info`, unless it is 1, or 0 for a termination.


class Wrapper:
    """Like Gymnasium's, which another Python may not have."""

    def __init__(self, env: Any) -> None:
        self.env = env

    @property
    def observation_space(self) -> Any:
        return self.env.observation_space

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def reset(self, *, seed: int | None = None) -> Any:
        return self.env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        return self.env.step(action)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def with_mask(env: Any) -> Any:
    """`env`, with what any `action_masks()` returns in its `info`."""
    method = layers.mask_method(env)
    return env if method is None else _MaskInInfo(env, method)


class _MaskInInfo(Wrapper):
    def __init__(self, env: Any, method: Callable[[], Any]) -> None:
        super().__init__(env)
        self._method = method

    def reset(self, *, seed: int | None = None) -> Any:
        observation, info = self.env.reset(seed=seed)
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


class SeparateGenerators(Wrapper):
    """Gives this copy its own streams of the process's generators, from each seed that it gets.

    An episode then follows from its seed alone, whatever other copies draw in between.
    """

    _states: list[Any] | None = None

    def reset(self, *, seed: int | None = None) -> Any:
        if seed is not None:
            generators.seed(seed)
            self._states = None
        return self._apart(lambda: self.env.reset(seed=seed))

    def step(self, action: Any) -> Any:
        return self._apart(lambda: self.env.step(action))

    def opponent_action(self) -> Any:
        """A game's scripted player draws from the same streams."""
        return self._apart(layers.method(self.env, "opponent_action"))

    def _apart(self, call: Callable[[], Any]) -> Any:
        if self._states is not None:
            generators.restore(self._states)
        try:
            return call()
        finally:
            self._states = generators.states()


class TimeLimit(Wrapper):
    def __init__(self, env: Any, steps: int) -> None:
        super().__init__(env)
        self._limit, self._steps = steps, 0

    def reset(self, *, seed: int | None = None) -> Any:
        self._steps = 0
        return self.env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        return observation, reward, terminated, truncated or self._steps >= self._limit, info
