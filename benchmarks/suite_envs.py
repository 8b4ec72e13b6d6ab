"""The suite's own tasks: a stock of goods, a door and its key, and classics in other units."""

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


gymnasium.register("DoorKey-v0", door_and_key)
gymnasium.register("Inventory-v0", Inventory)
gymnasium.register("InventoryWithFee-v0", InventoryWithFee)
gymnasium.register("OtherUnits-v0", in_other_units)
