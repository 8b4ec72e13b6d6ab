"""Environments and rules for the tests of rules. It is also given to --imports."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces

import chorus


class Depot(gymnasium.Env):
    """Each day one dock is open, and pays 1 less the gap between the load and the stock."""

    observation_space = spaces.Dict(
        day=spaces.Discrete(4, start=1),
        stock=spaces.Box(0, 5, (1,), np.int32),
        pair=spaces.Tuple([spaces.Text(5), spaces.MultiDiscrete([2, 2], start=[5, 5])]),
    )
    action_space = spaces.Dict(dock=spaces.Discrete(3, start=-1), load=spaces.Box(0, 5, ()))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._day = 0
        return self._next_day()

    def step(self, action):
        assert action["dock"] == self._open - 1
        reward = 1 - abs(float(action["load"]) - self._stock)
        observation, info = self._next_day()
        return observation, reward, self._day == 4, False, info

    def _next_day(self):
        self._day, (self._stock, self._open) = self._day + 1, self.np_random.integers([6, 3])
        stock, pair = np.array([self._stock], np.int32), ("text", np.array([5, 6]))
        info = {"action_mask": np.arange(3) == self._open, "stock": self._stock}
        return {"day": self._day, "stock": stock, "pair": pair}, info


class Coin(gymnasium.Env):
    """Pays 1 for each of 20 tosses that is guessed. They come from NumPy's global generator."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, bonus=0):
        self._bonus = bonus

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action == np.random.randint(2)) + self._bonus, False, False, {}


class OneToss(Coin):
    def step(self, action):
        return 0, float(action == self._side), True, False, {}

    def reset(self, *, seed=None, options=None):
        self._side = np.random.default_rng(seed).integers(2)
        return 0, {}


def exact(observation, action_mask):
    assert observation["stock"].dtype == np.int32 and observation["day"] in (1, 2, 3)
    assert observation["pair"][1].tolist() == [5, 6] and action_mask.dtype == bool
    return {"dock": action_mask.argmax() - 1, "load": observation["stock"][0]}


def empty(observation, action_mask):
    return {"dock": action_mask.argmax() - 1, "load": 0}


def abroad(observation, action_mask):
    assert os.getpid() == LOADED_IN and chorus.__name__ != "chorus"  # It is the worker's stub.
    return exact(observation, action_mask)


LOADED_IN = os.getpid()
chorus.register_environment("Depot-v0", Depot)
chorus.register_environment("Coin-v0", Coin, max_episode_steps=20)
chorus.register_environment("OneToss-v0", OneToss)
for each in (exact, empty, abroad):
    chorus.register_rule(each.__name__, each)
chorus.register_rule("broken", lambda observation: observation["stok"])
