"""Generated tasks with goals, which also know what any step would have given for any goal."""

import dataclasses

import gymnasium
import numpy as np
from gymnasium import spaces

import chorus


@dataclasses.dataclass(frozen=True)
class Rules:
    """A walk on a square. `twist` changes how the environment is written, or what it hides."""

    seed: int = 0
    twist: str = ""
    ends: bool = False  # At the goal.
    tells_ending: bool = False  # With `compute_terminated`.
    side: int = 5
    dense: bool = False
    offset: float = 0.0
    toll: float = 0.0  # For the first action. `info` tells it.
    pit: bool = False  # The first cell ends the episode, at a cost that only `step` knows.
    radius: int = 0
    wakes_after: int = 0  # Steps, before which a twist that hides something is dormant.

    @classmethod
    def drawn(cls, seed, **fixed):
        pick = np.random.default_rng(seed).choice
        flags = {name: bool(pick(2)) for name in ("ends", "tells_ending", "dense", "pit")}
        numbers = {
            "side": [4, 6],
            "offset": [0.0, -1.0, 30.0],
            "toll": [0.0, 0.3],
            "radius": [0, 1],
        }
        numbers = {name: pick(values).item() for name, values in numbers.items()}
        return cls(seed, **{**flags, **numbers, **fixed})

    def distance(self, place, goal):
        return float(np.abs(np.subtract(place, goal)).sum())

    def arrived(self, place, goal):
        return self.distance(place, goal) <= self.radius

    def worth(self, place, goal):
        near = -self.distance(place, goal) if self.dense else float(self.arrived(place, goal))
        return near + self.offset

    def outcome(self, action, place, goal, awake=True):
        """The true reward and termination of the step that led to `place`."""
        fell, arrived = self.pit and not np.any(place), self.arrived(place, goal)
        reward = self.worth(place, goal) - self.toll * (action == 0) - 5 * fell
        twist = self.twist if awake else ""
        reward += 3 * arrived * (twist in ("bonus", "bonus in info"))
        reward -= 0.5 * self.distance(place, goal) * (twist in ("shaping", "shaping in info"))
        return reward, bool(fell or (self.ends and arrived))

    @property
    def unit(self):
        """Of the goals that the agent sees."""
        return {"shrunk": 0.125, "stretched": 8.0}.get(self.twist, 1.0)

    @property
    def reward_unit(self):
        return 10 if self.twist == "boosted" else 1


class Square(gymnasium.Env):
    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(
        dict.fromkeys(["achieved_goal", "desired_goal"], spaces.Box(0, 9, (2,)))
    )

    def __init__(self, rules):
        self.rules, self.steps = rules, 0
        self.place, self.goal = np.zeros((2, 2), np.float32)
        self.seen = {"achieved_goal": self.place, "desired_goal": self.goal}
        self.info = {"bills": {"tolls": [np.zeros(1)]}}  # Reused, like the observation.
        if rules.tells_ending:
            self.compute_terminated = lambda *asked: self.ending(*asked)

    def draw_goal(self):
        while self.rules.arrived(self.place, self.goal) or not self.goal.any():
            self.goal[:] = self.np_random.integers(self.rules.side, size=2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place[:] = self.goal[:] = self.np_random.integers(1, self.rules.side, size=2)
        self.draw_goal()
        return self.seen, {}

    def step(self, action):
        rules, self.steps = self.rules, self.steps + 1
        self.place[action // 2] += 2 * (action % 2) - 1
        np.clip(self.place, 0, rules.side - 1, out=self.place)
        reward, ends = rules.outcome(action, self.place, self.goal, self.steps > rules.wakes_after)
        self.toll = self.info["bills"]["tolls"][0][0] = rules.toll * (action == 0)
        self.info["there"] = arrived = rules.arrived(self.place, self.goal)
        self.info["gap"] = rules.distance(self.place, self.goal)
        self.info["worth"] = rules.worth(self.place, self.goal)
        if arrived and rules.twist == "relay":
            self.draw_goal()
        return self.seen, reward, ends, False, self.info

    def compute_reward(self, achieved_goal, desired_goal, info):
        rules, twist = self.rules, self.rules.twist
        place = self.place if twist == "own place" else achieved_goal
        goal = self.goal if twist == "own goal" else desired_goal
        reward = info["worth"] if twist == "info only" else rules.worth(place, goal)
        reward -= self.toll if twist == "own toll" else info["bills"]["tolls"][0][0]
        if twist == "bonus in info":
            reward += 3 * info["there"]
        if twist == "shaping in info":
            reward -= 0.5 * info["gap"]
        if twist == "meddles":
            self.meddle(achieved_goal, desired_goal, info)
        return reward

    def ending(self, achieved_goal, desired_goal, info):
        arrived = self.rules.arrived(achieved_goal, desired_goal)
        if self.rules.twist == "ending in info":
            arrived = info["there"]
        if self.rules.twist == "meddles":
            self.meddle(achieved_goal, desired_goal, info)
        return self.rules.ends and arrived

    def meddle(self, achieved_goal, desired_goal, info):
        self.goal[:] = self.np_random.integers(self.rules.side, size=2)
        self.seen["achieved_goal"][0], self.steps = 3, -1
        achieved_goal += 1
        desired_goal *= 0
        info.clear()


def make(**fields):
    rules = Rules(**fields)
    env = Square(rules)
    if rules.unit != 1:
        space = spaces.Dict(dict.fromkeys(env.seen, spaces.Box(0, 9 * rules.unit, (2,))))
        env = gymnasium.wrappers.TransformObservation(
            env, lambda seen: {key: each * rules.unit for key, each in seen.items()}, space
        )
    if rules.reward_unit != 1:
        env = gymnasium.wrappers.TransformReward(env, lambda reward: rules.reward_unit * reward)
    return env


chorus.register_environment("Square-v0", make, max_episode_steps=12)
