"""Vector environments, and a plain one with a curriculum, whose every row can be told apart."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

import chorus

MODES = {each.value: each for each in AutoresetMode}


class Count(gymnasium.Env):
    """It shows its length, its step and its level, and pays its step. Odd lengths terminate."""

    observation_space, action_space = Box(0, 99, (3,), np.float32), Discrete(3)

    def __init__(self, length=3, level=0):
        self.length, self.level, self.heard = length, level, 0

    def see(self):
        return np.float32([self.length, self.t, self.level])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.see(), {}

    def step(self, action):
        self.t += 1
        end, odd = self.t == self.length, self.length % 2 == 1
        return self.see(), float(self.t), end and odd, end and not odd, {"t": self.t}


class Masked(Count):
    def action_masks(self):
        return np.arange(3) == (self.t + self.length) % 3

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


class Levels(Count):
    def on_metrics(self, row):
        self.level, self.heard = row["env_steps"], self.heard + 1

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"heard": self.heard, "level": self.level}


def counts(num_envs, mode="NextStep", kind="Count", shortest=1):
    make = {"Count": Count, "Masked": Masked, "Levels": Levels}[kind]
    copies = [lambda n=n: make(shortest + n) for n in range(num_envs)]
    return SyncVectorEnv(copies, autoreset_mode=MODES[mode])


class Arrays(VectorEnv):
    """`Count` in arrays that it reuses, with nested spaces. It resets in the step that ends."""

    single_observation_space = Dict(seen=Count.observation_space, odd=Discrete(2, start=5))
    single_action_space = Dict(pick=Discrete(3), push=Box(-1, 1, (2,), np.float32))

    def __init__(self, num_envs=4, declared=True, final=True, fails_at=0, shortest=1):
        self.num_envs, self.final, self.fails_at = num_envs, final, fails_at
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP} if declared else {}
        self.seen = np.zeros((num_envs, 3), np.float32)
        self.seen[:, 0] = shortest + np.arange(num_envs)

    def see(self, seen):
        return {"seen": seen, "odd": 5 + seen[:, 0].astype(int) % 2}

    def reset(self, *, seed=None, options=None):
        self.seen[:, 1] = self.calls = 0
        return self.see(self.seen), {}

    def step(self, actions):
        assert actions["push"].shape == (self.num_envs, 2) and len(actions["pick"]) == self.num_envs
        self.calls += 1
        self.seen[:, 1] += 1
        self.seen[0, 2] = np.nan if self.calls == self.fails_at else 0
        last = self.seen.copy()
        end, odd = last[:, 1] == last[:, 0], last[:, 0] % 2 == 1
        self.seen[end, 1] = 0
        info = {"t": last[:, 1]} | ({"final_obs": self.see(last)} if self.final else {})
        return self.see(self.seen), last[:, 1], end & odd, end & ~odd, info


chorus.register_environment("Counts-v0", counts)
chorus.register_environment("FourCounts-v0", lambda **kwargs: counts(4, **kwargs))
chorus.register_environment("ShortCounts-v0", counts, max_episode_steps=3)
chorus.register_environment("ShortArrays-v0", Arrays, max_episode_steps=3)
chorus.register_environment(
    "Scaled-v0", lambda num_envs: gymnasium.wrappers.vector.NormalizeObservation(counts(num_envs))
)
gymnasium.register("Arrays-v0", vector_entry_point=Arrays)
gymnasium.register("ArraysAsEntry-v0", Arrays)
gymnasium.register("Both-v0", Count, vector_entry_point=counts)
gymnasium.register("Unlike-v0", Count, vector_entry_point=Arrays)
gymnasium.register("Levels-v0", Levels)
