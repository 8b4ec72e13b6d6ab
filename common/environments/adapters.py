"""Old gym environments, dm_env ones and TF-Agents' PyEnvironments, as Gymnasium ones."""

import contextlib
import inspect
import math
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from common.base.errors import UsageError
from common.specs.step_types import LAST

_ADDED_BY_GYM = ("gym.wrappers.time_limit.TimeLimit", "gym.wrappers.order_enforcing.OrderEnforcing")


def adapt(env: Any) -> gymnasium.Env:
    if isinstance(env, gymnasium.Env):
        return env
    if hasattr(env, "observation_spec") and hasattr(env, "action_spec"):
        return FromTimeSteps(env)
    if hasattr(env, "observation_space") and hasattr(env, "step"):
        return FromGym(env)
    raise UsageError(
        f"The environment is a {type(env).__name__}. Chorus takes a gymnasium.Env, a gym.Env, a "
        "dm_env.Environment or a TF-Agents PyEnvironment."
    )


class _Adapter(gymnasium.Env):
    def __init__(self, env: Any) -> None:
        self.env = env
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 30}

    def render(self) -> Any:
        return self.env.render(mode="rgb_array")

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _seed(self, seed: int) -> None:
        with warnings.catch_warnings(), contextlib.suppress(AttributeError, NotImplementedError):
            warnings.simplefilter("ignore")
            self.env.seed(seed)


class FromGym(_Adapter):
    """Takes gym's four-value steps, and the five-value ones of its last versions."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space = _from_gym(env.observation_space)
        self.action_space = _from_gym(env.action_space)
        # What gym.make adds takes only four values, so its work is done here.
        self._inner, self._limit, self._steps = env, math.inf, 0
        while f"{type(self._inner).__module__}.{type(self._inner).__name__}" in _ADDED_BY_GYM:
            limit = vars(self._inner).get("_max_episode_steps") or math.inf
            self._inner, self._limit = self._inner.env, min(self._limit, limit)
        base = getattr(env, "unwrapped", env)
        takes = [inspect.signature(each.reset).parameters for each in (self._inner, base)]
        self._takes_seed = "seed" in takes[1] and bool(takes[0].keys() & {"seed", "kwargs"})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self._steps = 0
        if seed is not None:
            self._seed(seed)
        seeded = seed is not None and self._takes_seed
        result = self._inner.reset(seed=seed) if seeded else self._inner.reset()
        return result if self._has_info(result) else (result, {})

    def step(self, action: Any) -> Any:
        observation, reward, done, *more, info = self._inner.step(action)
        self._steps, info = self._steps + 1, info or {}
        cut = bool(more[0] if more else done and info.get("TimeLimit.truncated"))
        terminated = bool(done and (more or not cut))
        return observation, reward, terminated, cut or self._steps >= self._limit, info

    def _has_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            return False
        space: Any = self.observation_space  # It may be such a pair itself.
        pair = isinstance(space, spaces.Tuple) and len(space) == 2
        return not (
            pair and isinstance(space[1], spaces.Dict) and result[1].keys() >= set(space[1])
        )


def _from_gym(space: Any) -> Any:
    """What has no counterpart stays, to be refused by name."""
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec, space.dtype)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.shape)
    if "Tuple" in kinds:
        return spaces.Tuple(map(_from_gym, space.spaces))
    if "Dict" in kinds:
        return spaces.Dict({key: _from_gym(part) for key, part in space.spaces.items()})
    return space


class FromTimeSteps(_Adapter):
    """A last step with a discount of 0 is a termination, and any other is a truncation."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        if getattr(env, "batched", False):
            raise UsageError("The PyEnvironment is batched. Register one of its members instead.")
        self._action_spec = env.action_spec()
        self.observation_space = _from_spec(env.observation_spec(), choices=False)
        self.action_space = _from_spec(self._action_spec, choices=True)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        if seed is not None:
            self._seed(seed)
        return self.env.reset().observation, self._info()

    def step(self, action: Any) -> Any:
        spec = self._action_spec
        step = self.env.step(np.asarray(action, spec.dtype).reshape(spec.shape))
        last = int(step.step_type) == LAST
        terminated = last and step.discount is not None and not np.any(step.discount)
        reward = 0.0 if step.reward is None else step.reward
        return step.observation, reward, terminated, last and not terminated, self._info()

    def _info(self) -> Any:
        with contextlib.suppress(AttributeError, NotImplementedError):
            return self.env.get_info() or {}
        return {}


def _from_spec(spec: Any, *, choices: bool) -> Any:
    """Bounded integers are choices if there is one of them, or if `choices` says so."""
    if isinstance(spec, Mapping):
        return spaces.Dict({key: _from_spec(part, choices=choices) for key, part in spec.items()})
    if isinstance(spec, tuple | list):
        return spaces.Tuple(_from_spec(part, choices=choices) for part in spec)
    shape, dtype = tuple(spec.shape), np.dtype(spec.dtype)
    if dtype.kind not in "biuf":
        return spaces.Text(1)
    if dtype.kind == "b":
        return spaces.Box(0, 1, shape, np.uint8)
    widest: Any = np.iinfo(dtype) if dtype.kind != "f" else None
    low = getattr(spec, "minimum", widest.min if widest else -np.inf)
    high = getattr(spec, "maximum", widest.max if widest else np.inf)
    low, high = (np.broadcast_to(side, shape).astype(dtype) for side in (low, high))
    if widest and high.max() < widest.max and (choices or not shape):
        counts = high.astype(np.int64) - low + 1
        if counts.size == 1:
            return spaces.Discrete(counts.item(), start=low.item())
        return spaces.MultiDiscrete(counts, start=low)
    return spaces.Box(low, high, shape, dtype.type)
