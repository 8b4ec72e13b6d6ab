"""Plays an environment at random, and notes all that is wrong or loose about it."""

import dataclasses
import time
import traceback
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from common import spaces
from common.environments import describe, observations, probe
from common.spaces import MASK, Box, Spaces

_MOST_STEPS = 20_000


@dataclasses.dataclass
class Trial:
    problems: list[str] = dataclasses.field(default_factory=list)  # They would spoil training.
    notes: dict[str, str] = dataclasses.field(default_factory=dict)  # Chorus copes with these.
    steps: int = 0
    step_seconds: float = 0.0
    reset_seconds: float = 0.0
    returns: list[float] = dataclasses.field(default_factory=list)
    lengths: list[int] = dataclasses.field(default_factory=list)
    largest_observation: float = 0.0
    largest_reward: float = 0.0
    info_scalars: set[str] = dataclasses.field(default_factory=set)


def play(env: gymnasium.Env, described: Spaces, seconds: float) -> Trial:
    player = _Player(env, described)
    try:
        player.play(seconds)
    except observations.NotInSpace as error:
        player.trial.problems.append(str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
        player.trial.problems.append(f"After {player.trial.steps} steps it raised {cause}.")
    return player.trial


class _Player:
    def __init__(self, env: Any, described: Spaces) -> None:
        self._env, self._spaces, self.trial = env, described, Trial()
        self._store, self._random = observations.Observations(described), np.random.default_rng(0)
        self._last: Any = None

    def play(self, seconds: float) -> None:
        trial, end = self.trial, time.monotonic() + seconds
        first, again = (self._inspect(*self._env.reset(seed=0)) for _ in range(2))
        if not all(map(np.array_equal, first, again)):
            trial.notes["seed"] = "Two resets with one seed differ, so scores cannot be repeated."
        while not trial.steps or (time.monotonic() < end and trial.steps < _MOST_STEPS):
            self._episode(end)
        if not trial.returns:
            trial.notes["endless"] = (
                f"No episode ended in {trial.steps:,} steps. If none ever does, register it with "
                "max_episode_steps; evaluations stop at eval.max_episode_steps."
            )
        if not trial.largest_reward:
            trial.notes["reward"] = (
                "Random play earned no reward, so learning may be slow to start."
            )

    def _episode(self, end: float) -> None:
        trial, began = self.trial, time.perf_counter()
        observation, info = self._env.reset()
        trial.reset_seconds += (time.perf_counter() - began - trial.reset_seconds) / (
            len(trial.returns) + 1
        )
        self._inspect(observation, info)
        total, length = 0.0, 0
        while not length or (time.monotonic() < end and trial.steps < _MOST_STEPS):
            action = probe.random_action(self._spaces, observation, info, self._random)
            began = time.perf_counter()
            observation, reward, terminated, truncated, info = self._env.step(action)
            trial.steps, length = trial.steps + 1, length + 1
            trial.step_seconds += (time.perf_counter() - began - trial.step_seconds) / trial.steps
            self._inspect(observation, info)
            if np.size(reward) != 1 or not np.isfinite(reward).all():
                raise observations.NotInSpace(f"A reward is {reward!r:.80}, not one finite number.")
            total += (reward := float(np.asarray(reward).item()))
            trial.largest_reward = max(trial.largest_reward, abs(reward))
            if terminated or truncated:
                trial.returns.append(total)
                trial.lengths.append(length)
                return

    def _inspect(self, observation: Any, info: Any) -> list[np.ndarray]:
        trial, arrays = self.trial, self._store.blank(1)
        self._store.store(arrays, 0, observation, info)
        for (path, leaf), array in zip(
            spaces.leaves(self._spaces.observation), arrays, strict=True
        ):
            if not np.isfinite(array).all():
                name = describe.source(self._spaces, path)
                raise observations.NotInSpace(f"The {name} holds a NaN or an infinity.")
            if isinstance(leaf, Box) and not leaf.image_axes:
                largest = float(np.abs(array).max()) / leaf.peak
                trial.largest_observation = max(trial.largest_observation, largest)
        if "outside" not in trial.notes and not self._env.observation_space.contains(observation):
            trial.notes["outside"] = (
                "An observation is outside its bounds or type. The learner sees it as it is."
            )
        if observation is self._last and isinstance(observation, np.ndarray | dict):
            trial.notes["buffer"] = "It reuses its observation's buffer. Chorus copies each."
        self._last = observation
        for key, value in info.items() if isinstance(info, Mapping) else ():
            if (
                isinstance(key, str)
                and key != MASK
                and isinstance(value, int | float | np.number | np.bool_)
            ):
                trial.info_scalars.add(key)
        return arrays
