"""Gymnasium's `reset` and `step` for environments of the old gym, dm_env and TF-Agents."""

import contextlib
import inspect
import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..base.errors import UsageError
from . import layers, space_data
from .wrappers import DISCOUNT

_LAST = 2  # The step type, in dm_env and TF-Agents alike.
_ADDED_BY_GYM = ("gym.wrappers.time_limit.TimeLimit", "gym.wrappers.order_enforcing.OrderEnforcing")


def takes_time_steps(env: Any) -> bool:
    """Or else it is like the old gym's. Any other kind of thing is refused."""
    if hasattr(env, "observation_spec") and hasattr(env, "action_spec"):
        return True
    if hasattr(env, "num_envs") and hasattr(env, "step_wait"):
        raise UsageError(
            f"The environment is a {type(env).__name__}, whose copies are batched in a way that "
            "Chorus does not know. Register one copy, or a gymnasium.vector.VectorEnv."
        )
    if hasattr(env, "observation_space") and hasattr(env, "step"):
        return False
    raise UsageError(
        f"The environment is a {type(env).__name__}. Chorus takes a gymnasium.Env or VectorEnv, a "
        "gym.Env, a dm_env.Environment, a TF-Agents PyEnvironment or a PettingZoo environment."
    )


class Convention:
    def __init__(self, env: Any, observation_space: Any, action_space: Any) -> None:
        self.env, self.space_data = env, (observation_space, action_space)
        self.metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}

    def render(self) -> Any:
        takes = inspect.signature(self.env.render).parameters
        return self.env.render(mode="rgb_array") if takes else self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _seed(self, seed: int) -> None:
        with warnings.catch_warnings(), contextlib.suppress(AttributeError, NotImplementedError):
            warnings.simplefilter("ignore")
            self.env.seed(seed)


class FromGym(Convention):
    """Takes gym's four-value steps, and the five-value ones of its last versions."""

    is_old_gym = True

    def __init__(self, env: Any) -> None:
        super().__init__(env, *map(space_data.of_space, (env.observation_space, env.action_space)))
        # What gym.make adds takes only four values, so its work is done here.
        self._inner, self._limit, self._steps = env, math.inf, 0
        while layers.full_name(type(self._inner)) in _ADDED_BY_GYM:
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
        kind, parts, *_ = self.space_data[0]  # The observation may be such a pair itself.
        pair = kind == "Tuple" and len(parts) == 2 and parts[1][0] == "Dict"
        return not (pair and result[1].keys() >= set(parts[1][1]))


class FromTimeSteps(Convention):
    """A last step with a discount of 0 is a termination, and any other is a truncation."""

    def __init__(self, env: Any) -> None:
        if getattr(env, "batched", False):
            raise UsageError("The PyEnvironment is batched. Register one of its members instead.")
        self._action_spec = env.action_spec()
        observations = space_data.of_spec(env.observation_spec(), choices=False)
        super().__init__(env, observations, space_data.of_spec(self._action_spec, choices=True))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        if seed is not None:
            self._seed(seed)
        return self.env.reset().observation, self._info()

    def step(self, action: Any) -> Any:
        step = self.env.step(_as_specified(action, self._action_spec))
        last, info = int(step.step_type) == _LAST, self._info()
        discount = 1.0 if step.discount is None else np.asarray(step.discount).item()
        if not (terminated := last and discount == 0) and discount != 1:
            info = {**(info if isinstance(info, Mapping) else {}), DISCOUNT: discount}
        reward = 0.0 if step.reward is None else step.reward
        return step.observation, reward, terminated, last and not terminated, info

    def _info(self) -> Any:
        with contextlib.suppress(AttributeError, NotImplementedError):
            return self.env.get_info() or {}
        return {}


def _as_specified(action: Any, spec: Any) -> Any:
    if isinstance(spec, Mapping):
        return {key: _as_specified(action[key], part) for key, part in spec.items()}
    if isinstance(spec, tuple | list) and not hasattr(spec, "shape"):
        return getattr(spec, "_make", type(spec))(map(_as_specified, action, spec))
    return np.asarray(action, spec.dtype).reshape(spec.shape)
