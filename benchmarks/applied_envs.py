"""The suite's tasks of the kinds that applied work has."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

_CART, _POLE, _HALF_LENGTH, _GRAVITY, _FORCE, _TICK, _TRACK = 1.0, 0.1, 0.5, 9.8, 10.0, 0.02, 2.4


class SwingUps(VectorEnv):
    """Cart-poles that begin hanging. A step pays up to 1, for an upright pole in the middle.

    They reset in the step that ends an episode, which Stable-Baselines3 needs.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    single_observation_space = Box(-np.inf, np.inf, (5,), np.float32)
    single_action_space = Box(-1, 1, (1,), np.float32)

    def __init__(self, num_envs: int, max_episode_steps: int = 500) -> None:
        self.num_envs, self._limit = num_envs, max_episode_steps
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._state, self._steps = np.zeros((4, num_envs)), np.zeros(num_envs, int)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self._restart(np.ones(self.num_envs, bool))
        return self._see(), {}

    def step(self, actions: np.ndarray) -> tuple:
        x, speed, angle, spin = self._state
        sin, cos, mass = np.sin(angle), np.cos(angle), _CART + _POLE
        push = (_FORCE * actions[:, 0] + _POLE * _HALF_LENGTH * spin**2 * sin) / mass
        turn = (_GRAVITY * sin - cos * push) / (_HALF_LENGTH * (4 / 3 - _POLE * cos**2 / mass))
        speed += _TICK * (push - _POLE * _HALF_LENGTH * turn * cos / mass)
        spin += _TICK * turn
        x += _TICK * speed
        angle += _TICK * spin
        self._steps += 1
        reward = (1 + np.cos(angle)) / 2 * np.cos(np.pi / 2 * np.minimum(np.abs(x) / _TRACK, 1))
        terminated, truncated = np.abs(x) > _TRACK, self._steps >= self._limit
        last = self._see()
        if not (ended := terminated | truncated).any():
            return last, reward, terminated, truncated, {}
        self._restart(ended)
        return self._see(), reward, terminated, truncated, {"final_obs": last}

    def _restart(self, which: np.ndarray) -> None:
        self._state[:, which] = self.np_random.normal([0, 0, np.pi, 0], 0.2, (which.sum(), 4)).T
        self._steps[which] = 0

    def _see(self) -> np.ndarray:
        x, speed, angle, spin = self._state
        return np.stack([x, speed, np.cos(angle), np.sin(angle), spin], 1, dtype=np.float32)


class KnockedPendulum(PendulumEnv):
    """It never ends, and is knocked to a new place about every 200 steps."""

    def step(self, action: Any) -> tuple:
        if self.np_random.random() < 1 / 200:
            self.state = self.np_random.uniform([-np.pi, -1], [np.pi, 1])
        return super().step(action)


class Offers(gymnasium.Env):
    """Take or leave each of 40 offers. Each pays up to 0.001, and ties up 1,000 of capital.

    With 10,000 an episode, the best rule takes the top quarter, and earns 0.00875.
    """

    observation_space, action_space = Box(0, 1, (1,), np.float32), Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self._offer = self.np_random.random(1, np.float32)
        return self._offer, {}

    def step(self, action: int) -> tuple:
        paid = 0.001 * action * float(self._offer[0])
        return self.reset()[0], paid, False, False, {"capital": 1000.0 * action}


class Boiler(gymnasium.Env):
    """For 30 steps, it pays 1,000 for each degree, and loses a fifth of them. It shows the time.

    Wear is a thousandth of the square of the heating. With 0.005, the best return is 54,529.
    """

    observation_space, action_space = Box(0, np.inf, (2,), np.float32), Box(0, 1, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self._degrees, self._steps = 0.0, 0
        return np.zeros(2, np.float32), {}

    def step(self, action: np.ndarray) -> tuple:
        self._degrees, self._steps = 0.8 * self._degrees + float(action[0]), self._steps + 1
        seen, wear = np.float32([self._degrees, self._steps]), 0.001 * float(action[0]) ** 2
        return seen, 1000 * self._degrees, self._steps == 30, False, {"wear": wear}


def pendulum_without_velocity() -> gymnasium.Env:
    env, space = gymnasium.make("Pendulum-v1"), Box(-1, 1, (2,), np.float32)
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[:2], space)


def padded_jobs(**counts: int) -> gymnasium.Env:
    """The set of examples/set_env.py as a plain array, for a dense network."""
    env = gymnasium.make("Jobs-v0", **counts)
    most = int(env.action_space.n)  # type: ignore[attr-defined]

    def padded(jobs: np.ndarray) -> np.ndarray:
        return np.pad(jobs, [(0, most - len(jobs)), (0, 0)]).ravel()

    space = Box(-np.inf, np.inf, (3 * most,), np.float32)
    return gymnasium.wrappers.TransformObservation(env, padded, space)


def sensors_alone() -> gymnasium.Env:
    return gymnasium.wrappers.FilterObservation(gymnasium.make("NoisySensors-v0"), ["sensors"])


gymnasium.register("PaddedJobs-v0", padded_jobs)
gymnasium.register("SensorsAlone-v0", sensors_alone, max_episode_steps=200)
gymnasium.register("Offers-v0", Offers, max_episode_steps=40)
gymnasium.register("Boiler-v0", Boiler, max_episode_steps=30)
gymnasium.register("PendulumWithoutVelocity-v0", pendulum_without_velocity, max_episode_steps=200)
gymnasium.register("SwingUps-v0", vector_entry_point=SwingUps, max_episode_steps=500)
gymnasium.register("KnockedPendulum-v0", KnockedPendulum)
