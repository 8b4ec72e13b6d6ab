"""A random task, and ways to present it that ought not to matter."""

import dm_env
import gym
import gymnasium
import numpy as np
from dm_env import specs
from gymnasium.spaces import Box, Dict, Discrete
from tf_agents.environments import py_environment
from tf_agents.trajectories import TimeStep

import chorus

SIZE, CHOICES, LIMIT = 4, 3, 6


class Task:
    """Its episodes follow from `task` and the number of a reset, and it only counts its actions.

    Observations are small whole numbers, so that every type holds them. The last is rarely not 0.
    """

    def __init__(self, task, wild=None):
        self._task, self._wild, self._steps = task, wild, 0
        self._random = np.random.default_rng(task)

    def start(self, seed):
        if seed is not None:
            self._random = np.random.default_rng([self._task, seed])
        self.time = 0
        return self._draw()

    def advance(self, action):

        self.time, self._steps = self.time + 1, self._steps + 1
        reward = float(self._random.integers(-2, 3) + action)
        terminated = self._random.random() < 0.1
        seen = self._draw()
        if self._steps == 40 and self._wild == "observation":
            seen[0] = 1e12
        if self._steps == 40 and self._wild == "reward":
            reward = -1e7
        return seen, reward, terminated, not terminated and self.time == LIMIT

    def _draw(self):
        self.allowed = self._random.permutation(CHOICES) >= self._random.integers(CHOICES)
        seen = self._random.integers(1, 60, SIZE).astype(np.float64)
        seen[-1] *= self._random.random() < 0.04
        return seen


class Varied(gymnasium.Env):
    action_space = Discrete(CHOICES)

    def __init__(
        self,
        task=0,
        scale=1.0,
        offset=0.0,
        reward_unit=1.0,
        dtype="float64",
        declared=None,
        reuse=False,
        resets_itself=None,
        mask="info",
        wild=None,
        worker_index=0,
    ):
        self._task = Task(task, wild if worker_index == 1 else None)
        self._scale, self._offset, self._unit = np.array(scale), np.array(offset), reward_unit
        self._dtype, self._reuse, self._final_key, self._mask = dtype, reuse, resets_itself, mask
        self._buffer, self._flags = np.zeros(SIZE, dtype), np.zeros(CHOICES, bool)
        self.observation_space = Box(0, 100, (SIZE,), np.dtype(declared or dtype).type)
        if mask == "method":
            self.action_masks = lambda: self._task.allowed

    def reset(self, *, seed=None, options=None):
        return self._shown(self._task.start(seed)), self._info()

    def step(self, action):
        seen, reward, terminated, truncated = self._task.advance(action)
        seen, info = self._shown(seen), self._info()
        if self._final_key and (terminated or truncated):
            final = {self._final_key: seen.copy(), "final_info": self._info(copy=True)}
            state = self._task._random.bit_generator.state
            seen, info = self.reset()
            self._task._random.bit_generator.state = state  # As for one that waits for its reset.
            info |= final
        return seen, self._unit * reward, terminated, truncated, info

    def _shown(self, seen):
        self._buffer[:] = self._scale * seen + self._offset
        return self._buffer if self._reuse else self._buffer.copy()

    def _info(self, copy=False):
        self._flags[:] = self._task.allowed
        flags = self._flags if self._reuse and not copy else self._flags.copy()
        return {"action_mask": flags} if self._mask == "info" else {}


class Buffered(gymnasium.ObservationWrapper):
    """A wrapper with a buffer of its own, inside a dict that it also reuses."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = Dict(x=env.observation_space)
        self._held = {"x": np.zeros(SIZE, env.observation_space.dtype)}

    def observation(self, observation):
        self._held["x"][:] = observation
        return self._held


WRAPPERS = {
    "plain": gymnasium.Wrapper,
    "statistics": gymnasium.wrappers.RecordEpisodeStatistics,
    "stack": lambda env: gymnasium.wrappers.FrameStackObservation(env, 2),
    "buffered": Buffered,
    "in_a_dict": lambda env: gymnasium.wrappers.TransformObservation(
        env, lambda seen: {"x": seen.copy()}, Dict(x=env.observation_space)
    ),
}


class OldGym(gym.Env):
    observation_space = gym.spaces.Box(0, 100, (SIZE,), np.float64)
    action_space = gym.spaces.Discrete(CHOICES)

    def __init__(self, env):
        self._inner, self._seed = env, None
        self.action_masks = env.action_masks

    def seed(self, seed):
        self._seed = seed

    def reset(self):
        seed, self._seed = self._seed, None
        return self._inner.reset(seed=seed)[0]

    def step(self, action):
        seen, reward, terminated, truncated, _ = self._inner.step(action)
        return seen, reward, terminated or truncated, {"TimeLimit.truncated": truncated}


class DmEnv(dm_env.Environment):
    seed = OldGym.seed

    def __init__(self, env, discount=1.0):
        self._inner, self._seed, self._discount = env, None, discount
        self.action_masks = env.action_masks

    def observation_spec(self):
        return specs.Array((SIZE,), np.float64)

    def action_spec(self):
        return specs.DiscreteArray(CHOICES)

    def reset(self):
        return dm_env.restart(OldGym.reset(self))

    def step(self, action):
        seen, reward, terminated, truncated, _ = self._inner.step(int(action))
        kind = dm_env.StepType.LAST if terminated or truncated else dm_env.StepType.MID
        return dm_env.TimeStep(kind, reward, 0.0 if terminated else self._discount, seen)


class PyEnvironment(py_environment.PyEnvironment):
    def __init__(self, env, discount=1.0):
        super().__init__()
        self._other = other = DmEnv(env, discount)
        self.seed, self.action_masks = other.seed, other.action_masks

    def observation_spec(self):
        return self._other.observation_spec()

    def action_spec(self):
        return self._other.action_spec()

    def _reset(self):
        return TimeStep(*self._other.reset())

    def _step(self, action):
        return TimeStep(*self._other.step(action))


KINDS = {"gym": OldGym, "dm_env": DmEnv, "tf_agents": PyEnvironment}


def make(kind=None, wrappers=(), discount=None, worker_index=0, **options):
    env = Varied(worker_index=worker_index, **options | ({"mask": "method"} if kind else {}))
    for name in wrappers:
        env = WRAPPERS[name](env)
    return KINDS[kind](env, *[discount] * bool(discount)) if kind else env


chorus.register_environment("Varied-v0", make, max_episode_steps=LIMIT)
