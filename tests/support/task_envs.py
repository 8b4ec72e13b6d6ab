"""A small task of each kind, whose answer is known."""

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces

import chorus


class BitFlip(gymnasium.Env):
    """Flip one bit a step until the goal is met. Each flip of the first bit costs a `toll`."""

    def __init__(self, bits=10, toll=0.0):
        self._bits, self._toll, self.action_space = bits, toll, spaces.Discrete(bits)
        keys = ["observation", "achieved_goal", "desired_goal"]
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(bits) for key in keys})

    def _see(self):  # The same buffers each time.
        return {"observation": self._now, "achieved_goal": self._now, "desired_goal": self._goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._now, self._goal = self.np_random.integers(2, size=(2, self._bits), dtype=np.int8)
        self._goal[0], self._steps = 1 - self._now[0], 0
        return self._see(), {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        """It would answer a batch with one number."""
        return np.array_equal(achieved_goal, desired_goal) - 1 - info["toll"]

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return np.array_equal(achieved_goal, desired_goal)

    def step(self, action):
        self._now[action] ^= 1
        self._steps += 1
        info = {"toll": self._toll * (action == 0)}
        asked = self._now, self._goal, info
        reward, info["is_success"] = self.compute_reward(*asked), self.compute_terminated(*asked)
        return self._see(), reward, info["is_success"], self._steps == 2 * self._bits, info


ACTIONS = {
    "mixed": spaces.Dict(
        {
            "pick one": spaces.Discrete(3, start=5),
            "rest": spaces.Tuple([spaces.Box(10, 20, (2,)), spaces.MultiBinary(2)]),
        }
    ),
    "boxes": spaces.Dict(a=spaces.Box(10, 20, (), np.float64), b=spaces.Box(-3, 1, (2, 1))),
    "choices": spaces.Tuple([spaces.Discrete(2), spaces.MultiDiscrete([3, 2], start=[-1, 4])]),
    "one": spaces.Dict(only=spaces.Discrete(3, start=-1)),
}


def wanted(space, cue):
    """The best action: the lowest choices or the highest, a quarter of the way up or three."""
    if isinstance(space, spaces.Dict):
        return {key: wanted(part, cue) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(wanted(part, cue) for part in space)
    if isinstance(space, spaces.Box):
        return space.low + (space.high - space.low) * (0.25 + cue / 2)
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, cue)
    return space.start + cue * (getattr(space, "nvec", getattr(space, "n", 0)) - 1)


class Parts(gymnasium.Env):
    """It raises on any action that is not in its space. The best return is 0.

    With `delay`, the cue is shown that many steps before the action counts. With `masked`, the
    middle choice of "pick one" is forbidden.
    """

    def __init__(self, kind="mixed", delay=0, masked=False):
        self.action_space, self._delay, self._masked = ACTIONS[kind], delay, masked
        self.observation_space = spaces.Tuple(
            [spaces.Text(8), spaces.Dict(cue=spaces.Discrete(3), mission=spaces.Text(8))]
        )

    def _see(self):
        mask = {"rest": (None, np.ones(4, np.int8)), "pick one": np.int8([1, 0, 1])}
        cue = 2 if self._steps else self._cue
        return ("a", {"cue": cue, "mission": "go"}), {"action_mask": mask} if self._masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._steps = int(self.np_random.integers(2)), 0
        return self._see()

    def step(self, action):
        assert self.action_space.contains(action), action
        assert not (self._masked and action["pick one"] == 6)
        self._steps += 1
        given, best = (
            spaces.flatten(self.action_space, each).astype(float)
            for each in (action, wanted(self.action_space, self._cue))
        )
        flat = spaces.flatten_space(self.action_space)
        over, (observation, info) = self._steps > self._delay, self._see()
        reward = -np.abs((given - best) / (flat.high - flat.low)).sum() * over
        return observation, reward, over, False, info


class Nim(pettingzoo.AECEnv):
    """Take one stone or two. Whoever takes the last wins, which is sure from all but 3, 6 and 9."""

    possible_agents = ("first", "second")

    def __init__(self, stones=7):
        self._start = stones

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(10), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def observe(self, agent):
        return {"observation": self._stones, "action_mask": np.int8([1, 2]) <= self._stones}

    def reset(self, seed=None, options=None):
        self.agents, self._stones = list(self.possible_agents), self._start
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos, self.agent_selection = {agent: {} for agent in self.agents}, "first"

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        assert 1 <= action <= min(2, self._stones)
        self._stones -= action
        self.agent_selection = "second" if mover == "first" else "first"
        if not self._stones:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()

    def render(self):
        return np.full((8, 8, 3), 20 * self._stones, np.uint8)


class NimWithMaster(Nim):
    def opponent(self, agent, observation):
        return observation["observation"] % 3 or 1


class Shifts(pettingzoo.ParallelEnv):
    """Each agent works its hours, sees the hour and earns 10 for the action that is its number.

    It earns the hour as well. "early" is terminated, and the others are truncated.
    """

    possible_agents = ("early", "late", "always")

    def __init__(self, length=4, odd=False):
        self._hours = {"early": range(2), "late": range(1, length), "always": range(length)}
        self._odd = odd

    def observation_space(self, agent):
        return spaces.Box(0, 1000, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3 + (self._odd and agent == "late"))

    def _see(self, agents):
        self.agents = [each for each, hours in self._hours.items() if self._hour in hours]
        seen = dict.fromkeys([*agents, *self.agents], np.float32([self._hour]))
        return seen, {each: {} for each in seen}

    def reset(self, seed=None, options=None):
        self._hour = 0
        return self._see([])

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        rewards = {
            agent: self._hour + 10 * (action == self.possible_agents.index(agent))
            for agent, action in actions.items()
        }
        self._hour += 1
        seen, infos = self._see(actions)
        left = {agent: agent not in self.agents for agent in seen}
        terminations = {agent: gone and agent == "early" for agent, gone in left.items()}
        truncations = {agent: gone and agent != "early" for agent, gone in left.items()}
        return seen, rewards, terminations, truncations, infos


class _OneQuestion(gymnasium.Env):
    """`_ask` gives an observation, the number of actions that it allows, and the right one."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._seen, allowed, self._answer = self._ask(self.np_random)
        self._info = {"action_mask": np.arange(self.action_space.n) < allowed} if allowed else {}
        return self._seen, self._info

    def step(self, action):
        return self._seen, float(action == self._answer), True, False, self._info


class Heaviest(_OneQuestion):
    observation_space = spaces.Sequence(
        spaces.Dict(weight=spaces.Box(0, 1, (1,)), colour=spaces.Discrete(2))
    )
    action_space = spaces.Discrete(12)

    def _ask(self, random):
        answer = random.integers(count := random.integers(2, 6))
        weights = np.float32(np.arange(count) == answer)
        items = [{"weight": each[None], "colour": random.integers(2)} for each in weights]
        return tuple(items), count, answer


class Neighbour(_OneQuestion):
    """The nodes are joined in pairs. Pick the partner of the one with a mark."""

    observation_space = spaces.Graph(spaces.Box(0, 1, (1,)), spaces.Discrete(2))
    action_space = spaces.Discrete(8)

    def _ask(self, random):
        pairs = random.permutation(count := 2 * random.integers(2, 4)).reshape(-1, 2)
        marks = np.float32(np.arange(count) == pairs[0, 0])[:, None]
        links = np.vstack([pairs, pairs[:, ::-1]])
        return spaces.GraphInstance(marks, np.zeros(count, int), links), count, pairs[0, 1]


class Orders(_OneQuestion):
    observation_space = spaces.Text(12, charset="abcdefghijklmnopqrstuvwxyzê ")
    action_space = spaces.Discrete(3)

    def _ask(self, random):
        return ("turn left", "turn right", "arrête")[answer := random.integers(3)], None, answer


class Tipped(_OneQuestion):
    observation_space = spaces.Dict(cue=spaces.Discrete(2), secret=spaces.Box(0, 1, (1,)))
    action_space = spaces.Discrete(2)

    def _ask(self, random):
        return {"cue": (cue := random.integers(2)), "secret": np.float32([cue])}, None, cue


class Recall(gymnasium.Env):
    """It shows 0 or 1, and then pays for that action a step later."""

    observation_space, action_space = spaces.Discrete(3), spaces.Box(0, 1, ())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._steps = int(self.np_random.integers(2)), 0
        return self._cue, {}

    def step(self, action):
        self._steps += 1
        over = self._steps == 2
        return 2, over * (1 - abs(float(action) - self._cue)), over, False, {}


class RecallOne(Recall):
    action_space = spaces.Discrete(2)


class Budget(gymnasium.Env):
    """Take or leave each of four offers. Taking one costs 1."""

    OFFERS = (4, 1, 5, 0.5)
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self._place = 0
        return 0, {}

    def step(self, action):
        reward, self._place = action * self.OFFERS[self._place], self._place + 1
        return self._place % 4, reward, self._place == 4, False, {"spent": action}


class Crates(_OneQuestion):
    """A set, a secret and a cost in one task."""

    crates = spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True)
    observation_space = spaces.Dict(crates=crates, secret=spaces.Box(0, 1, (1,)))
    action_space = spaces.Discrete(2)

    def _ask(self, random):
        return {"crates": random.random((3, 2), np.float32), "secret": np.ones(1, "f")}, None, 1

    def step(self, action):
        return *super().step(action)[:4], {"spent": np.float32([action])}


_QUESTIONS = Heaviest, Neighbour, Orders, Tipped, Crates
for each in (BitFlip, Parts, Nim, NimWithMaster, Shifts, *_QUESTIONS, Recall, RecallOne, Budget):
    chorus.register_environment(f"{each.__name__}-v0", each)
