"""The suite's own tasks: a stock of goods, sparse rewards, and classics in disguise."""

from typing import Any

import gymnasium
import numpy as np

_DAYS, _DEMAND, _WEEKEND_RUSH, _DEVIATION = 60, 300.0, 1.4, 60.0
_HOLDING_COST, _LOST_SALE_COST, _UNIT_COST = 2.0, 20.0, 3.0
_FEE = 1500.0


class Inventory(gymnasium.Env):
    """Order a product that takes two days to come. It shows the stock, both orders and the day."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (4,), np.float32)
    action_space = gymnasium.spaces.Box(0, 1000, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._state, self._days = np.array([2 * _DEMAND, _DEMAND, _DEMAND, 0]), 0
        return self._state.astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        stock, arriving, next_arriving, weekday = self._state
        usual = _DEMAND * (_WEEKEND_RUSH if weekday >= 5 else 1)
        left = stock + arriving - max(0.0, self.np_random.normal(usual, _DEVIATION))
        cost = _UNIT_COST * action[0] + max(_HOLDING_COST * left, -_LOST_SALE_COST * left)
        self._days += 1
        self._state = np.array([max(left, 0.0), next_arriving, action[0], self._days % 7])
        return self._state.astype(np.float32), -float(cost), False, self._days == _DAYS, {}


class InventoryWithFee(Inventory):
    """An action says whether to order, which has a fixed cost, and how much."""

    action_space: Any = gymnasium.spaces.Dict(
        order=gymnasium.spaces.Discrete(2), amount=Inventory.action_space
    )

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        ordered = int(action["order"])
        seen, reward, terminated, truncated, info = super().step(ordered * action["amount"])
        return seen, reward - ordered * _FEE, terminated, truncated, info


class Corners(gymnasium.Env):
    """Visit four corners in turn, with no reward until the last. It shows how many are done.

    The reward is larger if that takes fewer steps.
    """

    STOPS = 0.8 * np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
    MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [1, -1], [-1, 1], [-1, -1]])
    observation_space = gymnasium.spaces.Box(-1, 4, (3,), np.float32)

    def __init__(self, by_choice: bool = False) -> None:
        spaces, self._by_choice = gymnasium.spaces, by_choice
        self.action_space = spaces.Discrete(8) if by_choice else spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._place, self._done, self._steps = self.np_random.uniform(-0.5, 0.5, 2), 0, 0
        return self._seen(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        move = self.MOVES[action] if self._by_choice else action
        self._place, self._steps = np.clip(self._place + 0.1 * move, -1, 1), self._steps + 1
        self._done += int(np.abs(self._place - self.STOPS[self._done]).max() < 0.15)
        over = self._done == len(self.STOPS)
        return self._seen(), over * (1 - self._steps / 300), over, False, {}

    def _seen(self) -> np.ndarray:
        return np.array([*self._place, self._done], np.float32)


class Sensors(gymnasium.Env):
    """A Dict of many floats, of which one says which of two actions pays."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, count: int = 250) -> None:
        self._names = [f"sensor_{n}" for n in range(count)]
        one = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
        self.observation_space = gymnasium.spaces.Dict(dict.fromkeys(self._names, one))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        return self._draw(), {}

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        reward = float(action == (self._values[0, 0] > 0))
        return self._draw(), reward, False, False, {}

    def _draw(self) -> dict[str, np.ndarray]:
        self._values = self.np_random.uniform(-1, 1, (len(self._names), 1)).astype(np.float32)
        return dict(zip(self._names, self._values, strict=True))


def with_noise(base: str, inputs: int) -> gymnasium.Env:
    """Its observation has so many more numbers, which are fresh noise at each step."""
    env = gymnasium.make(base)
    assert env.observation_space.shape is not None
    space = gymnasium.spaces.Box(-np.inf, np.inf, (env.observation_space.shape[0] + inputs,))
    return gymnasium.wrappers.TransformObservation(
        env, lambda seen: np.float32([*seen, *env.np_random.standard_normal(inputs)]), space
    )


def in_other_units(base: str, reward: float) -> gymnasium.Env:
    """Each observation has a scale from 0.001 to 1,000, and an offset of ten times that."""
    env = gymnasium.make(base)
    assert env.observation_space.shape is not None
    scale = np.logspace(-3, 3, env.observation_space.shape[0], dtype=np.float32)
    space = gymnasium.spaces.Box(-np.inf, np.inf, scale.shape, np.float32)
    env = gymnasium.wrappers.TransformObservation(env, lambda seen: scale * (seen + 10), space)
    return gymnasium.wrappers.TransformReward(env, lambda paid: reward * float(paid))


def door_and_key() -> gymnasium.Env:
    """MiniGrid's pygame-ce would overwrite our pygame, so this runs in a Python of its own."""
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gymnasium.make("MiniGrid-DoorKey-5x5-v0"))


gymnasium.register("Corners-v0", Corners, max_episode_steps=150)
gymnasium.register("CornersByChoice-v0", Corners, max_episode_steps=150, kwargs={"by_choice": True})
gymnasium.register(
    "NoisyHopper-v0", with_noise, max_episode_steps=1000, kwargs={"base": "Hopper-v5", "inputs": 80}
)
gymnasium.register("Sensors-v0", Sensors, max_episode_steps=20)
gymnasium.register("DoorKey-v0", door_and_key)
gymnasium.register("Inventory-v0", Inventory)
gymnasium.register("InventoryWithFee-v0", InventoryWithFee)
gymnasium.register("OtherUnits-v0", in_other_units)
