"""Asks an environment what its recent steps would have earned with another goal."""

import collections
import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import layers
from .wrappers import NOTES, Wrapper

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
# The names of its notes. An age counts resets and steps back from the newest, which has age 0.
AGES = "ages"  # `[draws, 2]`: of a sequence's first observation, and of its goal. -1 for no draw.
REWARDS = "rewards"  # `[draws, steps]`
FATES = "fates"  # `[draws, steps]`, of the values below.
UNEXPLAINED = "unexplained"  # The share of the newest reward that `compute_reward` does not give.
NO_STEP, GOES_ON, TERMINATED = range(3)


class _Moment(NamedTuple):
    achieved: Any
    episode: int
    # Of the step that led here, what does not depend on the goal.
    info: Any = None
    reward: float = 0.0
    terminated: bool = False


class Hindsight(Wrapper):
    """At each reset and step, it draws sequences from the last `window`, and a later goal for each.

    A sequence has at most `steps` steps, and stops at its goal. The environment's functions get
    one goal at a time, as in its own `step`, since not all of them take a batch.
    """

    def __init__(self, env: Any, draws: int, steps: int, window: int) -> None:
        super().__init__(env)
        self._shape, self._episode = (draws, steps), 0
        self._reward_of = layers.method(env, "compute_reward")
        self._terminated_of = layers.method(env, "compute_terminated")
        self._moments: collections.deque[_Moment] = collections.deque(maxlen=window)
        self._count = 0
        self._ends: dict[int, int] = {}  # By episode, the count at its newest moment.
        self._random = np.random.default_rng(0)

    def reset(self, *, seed: int | None = None) -> Any:
        observation, info = self.env.reset(seed=seed)
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])  # The environment's has the bare seed.
        self._episode += 1
        self._add(_Moment(copy.deepcopy(observation[ACHIEVED]), self._episode))
        return observation, self._noted(info, 0.0)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        kept = {k: np.copy(v) if isinstance(v, np.ndarray) else v for k, v in _plain(info).items()}
        achieved = copy.deepcopy(observation[ACHIEVED])
        explained, ends = self._judge(achieved, observation[DESIRED], kept)
        rest = (paid := np.asarray(reward).item()) - explained
        self._add(_Moment(achieved, self._episode, kept, rest, bool(terminated) and not ends))
        share = abs(rest) / (max(abs(paid), abs(explained)) or 1.0)
        return observation, reward, terminated, truncated, self._noted(info, share)

    def _judge(self, achieved: Any, goal: Any, info: Any) -> tuple[float, bool]:
        reward = float(np.asarray(self._reward_of(achieved, goal, info)).item())
        try:
            return reward, bool(self._terminated_of and self._terminated_of(achieved, goal, info))
        except NotImplementedError:  # That of an abstract GoalEnv.
            self._terminated_of = None
            return reward, False

    def _add(self, moment: _Moment) -> None:
        self._count += 1
        self._moments.appendleft(moment)
        self._ends[moment.episode] = self._count
        self._ends.pop(self._moments[-1].episode - 1, None)

    def _noted(self, info: Any, unexplained: float) -> dict:
        ages = np.full((self._shape[0], 2), -1)
        rewards, fates = np.zeros(self._shape), np.full(self._shape, NO_STEP)
        for draw in range(len(ages) if len(self._moments) > len(self._ends) else 0):
            ages[draw] = first, last = self._draw()
            goal = self._moments[last].achieved
            for step in range(min(self._shape[1], first - last)):
                now = self._moments[first - 1 - step]
                reward, ends = self._judge(now.achieved, goal, now.info)
                ends |= now.terminated
                rewards[draw, step] = reward + now.reward
                fates[draw, step] = TERMINATED if ends else GOES_ON
                if ends:
                    break
        notes = {AGES: ages, REWARDS: rewards, FATES: fates, UNEXPLAINED: unexplained}
        return {**_plain(info), NOTES: notes}

    def _draw(self) -> tuple[int, int]:
        """Any moment that has a later one in its episode, and any of those."""
        while True:
            first = int(self._random.random() * len(self._moments))
            if later := first - (self._count - self._ends[self._moments[first].episode]):
                return first, first - 1 - int(self._random.random() * later)


def _plain(info: Any) -> Mapping:
    return info if isinstance(info, Mapping) else {}
