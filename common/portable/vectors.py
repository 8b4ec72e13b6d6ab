"""Gymnasium's vector environments: one form for every autoreset mode, and one copy on its own."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import UsageError
from . import habits, layers
from .wrappers import MASK

_NEXT_STEP, _SAME_STEP, _DISABLED = "nextstep", "samestep", "disabled"
_GYMNASIUMS = ("SyncVectorEnv", "AsyncVectorEnv")  # They hold plain environments.


class Stepped(NamedTuple):
    """Each array is `[copies, ...]`."""

    observation: Any  # What the next actions answer.
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: Mapping[str, Any]
    began: np.ndarray  # These copies ignored their action, and only reset.
    # By copy, the last observation and info of each that has ended and has been reset already.
    finals: dict[int, tuple[Any, Any]]


def is_vector(env: Any) -> bool:
    return hasattr(env, "num_envs") and hasattr(env, "single_observation_space")


class Vector:
    """No caller resets one of its copies, and every episode's last observation is kept."""

    def __init__(self, env: Any, *, fixed: bool = False) -> None:
        """It is `fixed` if Chorus could not choose the number of its copies."""
        self.env, self.size, self.fixed = env, int(env.num_envs), fixed
        self.spaces = env.single_observation_space, env.single_action_space
        self.limit: int | None = None  # On an episode's steps, in case it has none of its own.
        self.first_seed: int | None = None
        base = getattr(env, "unwrapped", env)
        self._holder = base if type(base).__name__ in _GYMNASIUMS else None
        # Gymnasium's own write their mode into metadata that the copies' class shares.
        mode = getattr(self._holder, "autoreset_mode", None)
        mode = mode or (getattr(env, "metadata", None) or {}).get("autoreset_mode")
        self._mode = str(getattr(mode, "value", mode or "")).replace("_", "").lower()
        if self._mode not in ("", _NEXT_STEP, _SAME_STEP, _DISABLED):
            raise UsageError(f"The autoreset_mode {mode!r} is no gymnasium.vector.AutoresetMode.")
        self._resets_singly = self._mode == _DISABLED or hasattr(self._holder, "autoreset_mode")
        self._masks, self.on_metrics = self._method("action_masks"), self._method("on_metrics")
        self._waiting = np.zeros(self.size, bool)  # For the step that resets them.
        self._clock, self._begun_at = 0, np.zeros(self.size, np.int64)

    def reset(self, *, seed: int | None = None) -> tuple[Any, Any]:
        seed, self.first_seed = self.first_seed if seed is None else seed, None
        self._waiting, self._begun_at[:] = np.zeros(self.size, bool), self._clock
        return self._reset(**({} if seed is None else {"seed": seed}))

    def step(self, actions: Any) -> Stepped:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        reward = self._each(reward, "reward", np.float64)
        terminated = self._each(terminated, "terminated", bool)
        truncated = self._each(truncated, "truncated", bool)
        info, began, finals = self._with_masks(info), self._waiting, {}
        if not self._mode and (reward[began].any() or (terminated | truncated)[began].any()):
            raise UsageError(
                "The vector environment declares no autoreset mode, so the step after an "
                "episode's end should only reset that copy, but it paid or ended. Set "
                "metadata['autoreset_mode'] to the gymnasium.vector.AutoresetMode that it follows."
            )
        reward[began] = terminated[began] = truncated[began] = 0
        self._waiting = ended = terminated | truncated
        due = ended if self._mode == _DISABLED and ended.any() else None
        if self._mode in ("", _SAME_STEP) and ended.any() and self._has_reset(info):
            finals = self._finals(observation, info, ended, terminated)
            self._waiting = np.zeros(self.size, bool)
        self._clock += 1
        self._begun_at[ended | began] = self._clock
        if self.limit and self._clock - self._begun_at.min() >= self.limit:
            over = (self._clock - self._begun_at >= self.limit) | (not self._resets_singly)
            truncated |= over & ~ended & ~began
            due = over if due is None else due | over
        if due is not None:
            observation, info = self._restart(due, observation, info, finals)
        return Stepped(observation, reward, terminated, truncated, info, began, finals)

    def close(self) -> None:
        self.env.close()

    def of_copy(self, index: int, observation: Any, info: Any) -> tuple[Any, dict]:
        one = _observation_of(self.spaces[0], observation, index)
        return one, info_of(info, index, self.size)

    def wrappers(self) -> list[Any]:
        """Its wrappers, and then those of a copy, if that is in this process."""
        copies = getattr(self._holder, "envs", ())
        return [each for env in (self.env, *copies[:1]) for each in list(layers.of(env))[:-1]]

    def _method(self, name: str) -> Callable[..., Any] | None:
        """Its own, or one that calls that of each environment that it holds."""
        if (method := layers.method(self.env, name)) or self._holder is None:
            return method
        holder = self._holder
        # Gymnasium before 1.0 cannot be asked, and a failed call would end its workers.
        if hasattr(holder, "autoreset_mode") and all(holder.call("has_wrapper_attr", name)):
            return lambda *arguments: holder.call(name, *arguments)
        return None

    def _reset(self, **options: Any) -> tuple[Any, Any]:
        result = self.env.reset(**options)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise UsageError("The environment's reset must return (observation, info).")
        return result[0], self._with_masks(result[1])

    def _with_masks(self, info: Any) -> Any:
        if self._masks is None:
            return info or {}
        return {**(info or {}), MASK: np.asarray(self._masks()), f"_{MASK}": None}

    def _each(self, values: Any, name: str, dtype: Any) -> np.ndarray:
        array = np.array(values, dtype)
        if array.size != self.size:
            raise UsageError(
                f"The vector environment's {name} has the shape {array.shape}. Give one value for "
                f"each of its {self.size} copies."
            )
        return array.reshape(self.size)

    def _has_reset(self, info: Any) -> bool:
        if not self._mode and any(key in info for key in habits.FINAL_KEYS):
            self._mode = _SAME_STEP
        return self._mode == _SAME_STEP

    def _finals(
        self, observation: Any, info: Any, ended: np.ndarray, terminated: np.ndarray
    ) -> dict[int, tuple[Any, Any]]:
        last = next((info[key] for key in habits.FINAL_KEYS if key in info), None)
        if last is None and not terminated[ended].all():  # Nothing follows from a terminal one.
            raise UsageError(
                "The vector environment resets a copy in the step that truncates its episode, so "
                "that episode's last observation is lost. Put it in info['final_obs']."
            )
        by_copy = isinstance(last, list) or getattr(last, "dtype", None) == np.dtype(object)
        rest = {key: each for key, each in info.items() if "final_" not in str(key)}
        space, finals = self.spaces[0], {}
        for index in np.flatnonzero(ended).tolist():
            if by_copy:
                seen = last[index]  # type: ignore[index]
            else:
                seen = _observation_of(space, observation if last is None else last, index)
            final = info.get("final_info", rest)
            told = info_of(final, index, self.size) if isinstance(final, Mapping) else final[index]
            finals[index] = seen, told
        return finals

    def _restart(self, due: np.ndarray, observation: Any, info: Any, finals: dict) -> tuple:
        """Resets the copies that are `due`, and adds what they showed last to `finals`."""
        for index in np.flatnonzero(due).tolist():
            if index not in finals:
                finals[index] = self.of_copy(index, observation, info)
        self._waiting, self._begun_at[due] = self._waiting & ~due, self._clock
        if due.all():
            return self._reset()
        info = habits.copied(dict(info))
        observation, new = self._reset(options={"reset_mask": due.copy()})
        if MASK in new and MASK in info:  # A reset may tell of its own copies alone.
            masks = np.array(info[MASK])
            masks[due] = np.asarray(new[MASK])[due]
            info |= {MASK: masks, f"_{MASK}": None}
        return observation, info


class OneCopy:
    """A vector environment as a plain one. Where it has several copies, the seed picks one."""

    is_one_copy = True

    def __init__(self, vector: Vector) -> None:
        env = vector.env
        self.vector, self._index = vector, 0
        self.observation_space, self.action_space = vector.spaces
        self.metadata = dict(getattr(env, "metadata", None) or {})
        self.render_mode = getattr(env, "render_mode", None)
        self._shown: tuple[Any, Any] = None, {}
        self._has_reset = False
        if vector.on_metrics is not None:
            self.on_metrics = vector.on_metrics

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self._index = (self._index + 1 if seed is None else seed) % self.vector.size
        # A second reset would skip a scenario.
        if seed is not None or not (self._has_reset and self.vector.size == 1):
            self._shown = self.vector.reset(seed=seed)
        self._has_reset = False
        return self.vector.of_copy(self._index, *self._shown)

    def step(self, action: Any) -> Any:
        index, stepped = self._index, self.vector.step(self._for_all(action))
        self._shown, self._has_reset = (stepped.observation, stepped.info), index in stepped.finals
        seen, info = stepped.finals.get(index) or self.vector.of_copy(index, *self._shown)
        ends = bool(stepped.terminated[index]), bool(stepped.truncated[index])
        return seen, float(stepped.reward[index]), *ends, info

    def render(self) -> Any:
        frames = self.vector.env.render()
        return frames[self._index] if np.ndim(frames) == 4 else frames

    def close(self) -> None:
        self.vector.close()

    def _for_all(self, action: Any) -> Any:
        """The other copies do the same, or where they have masks, the first that is allowed."""
        space, size, (observation, info) = self.action_space, self.vector.size, self._shown
        actions = _repeated(space, action, size)
        masks = (observation if isinstance(observation, Mapping) else {}).get(MASK, info.get(MASK))
        counts = np.ravel(getattr(space, "nvec", getattr(space, "n", ())))
        with contextlib.suppress(TypeError, ValueError):  # They are in another form.
            if size > 1 and masks is not None and len(counts) and hasattr(space, "start"):
                parts = np.split(np.reshape(masks, (size, counts.sum())), counts.cumsum()[:-1], 1)
                first = np.stack([(part != 0).argmax(1) for part in parts], 1)
                actions[:] = first.reshape(actions.shape) + space.start
                actions[self._index] = action
        return actions


def taken_from(env: Any, limit: int | None, seed: int) -> Vector:
    """The whole vector environment behind a `OneCopy`, with the limit that was put on that."""
    if (vector := layers.vector_in(env)) is None:
        env.close()
        raise UsageError("The environment is no longer a vector environment. Start the run again.")
    vector.limit, vector.first_seed = limit if limit and limit > 0 else None, seed
    return vector


def info_of(info: Mapping[str, Any], index: int, size: int) -> dict[str, Any]:
    """One copy's. Beside a key, Gymnasium's `_key` says which copies have it."""
    one = {}
    for key, value in info.items():
        present = info.get(f"_{key}")
        if (str(key)[:1] == "_" and key[1:] in info) or not (present is None or present[index]):
            continue
        if isinstance(value, Mapping):
            one[key] = info_of(value, index, size)
        elif isinstance(value, list | tuple) or np.ndim(value):
            one[key] = habits.copied(value[index]) if len(value) == size else value
        else:
            one[key] = value
    return one


def _observation_of(space: Any, observations: Any, index: int) -> Any:
    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        return {key: _observation_of(each, observations[key], index) for key, each in parts.items()}
    if parts is not None:
        pairs = zip(parts, observations, strict=True)
        return tuple(_observation_of(each, values, index) for each, values in pairs)
    one = observations[index]
    has_shape = getattr(space, "shape", None) is not None  # Text, sets and graphs have none.
    return np.array(one) if has_shape and not isinstance(one, np.generic) else one


def _repeated(space: Any, action: Any, size: int) -> Any:
    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        return {key: _repeated(each, action[key], size) for key, each in parts.items()}
    if parts is not None:
        return tuple(_repeated(each, one, size) for each, one in zip(parts, action, strict=True))
    return np.repeat(np.asarray(action, space.dtype)[None], size, axis=0)
