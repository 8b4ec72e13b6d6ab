"""Generated games in both of PettingZoo's forms, and PettingZoo's own loops over them."""

import collections

import numpy as np
import pettingzoo
from gymnasium import spaces
from pettingzoo.utils import parallel_to_aec

import chorus


class Spaces:
    metadata, render_mode = {"name": "generated"}, None

    def observation_space(self, agent):
        return spaces.Box(0, 1000, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)


class Rota(Spaces, pettingzoo.ParallelEnv):
    """Agents come, go and come back. With `pensions`, the absent are paid too."""

    def __init__(self, seed, pensions=False):
        random = np.random.default_rng(seed)
        count, rounds = random.integers(2, 5), random.integers(3, 9)
        self.possible_agents, self._pensions = [f"agent_{n}" for n in range(count)], pensions
        self._present = random.random((rounds + 1, count)) < 0.7
        self._present[range(rounds), random.integers(count, size=rounds)] = True
        self._present[-1] = False
        self._pay = random.integers(-3, 9, (rounds, count))
        self._truncated = random.random((rounds + 1, count)) < 0.5
        self._buffers = np.zeros((count, 1), np.float32)

    def _see(self, agents):
        self.agents = [
            a for n, a in enumerate(self.possible_agents) if self._present[self._round, n]
        ]
        self._buffers[:] = self._round
        seen = {agent: self._buffers[int(agent[-1])] for agent in sorted({*agents, *self.agents})}
        return seen, {agent: {} for agent in seen}

    def reset(self, seed=None, options=None):
        self._round = 0
        return self._see([])

    def step(self, actions):
        pay, before = self._pay[self._round], self.agents
        self._round += 1
        seen, infos = self._see(before)
        paid = self.possible_agents if self._pensions else seen
        rewards = {
            a: float(pay[int(a[-1])] + (10 * actions[a] if a in before else 0)) for a in paid
        }
        cut = {agent: bool(self._truncated[self._round, int(agent[-1])]) for agent in seen}
        ended = [
            {a: a not in self.agents and cut[a] == kind for a in seen} for kind in (False, True)
        ]
        return seen, rewards, *ended, infos


class Table(Spaces, pettingzoo.AECEnv):
    """Turns come in any order, each move pays anyone at the table, and agents drop out."""

    def __init__(self, seed):
        self._seed = seed
        self.possible_agents = [f"agent_{n}" for n in range(2 + seed % 3)]
        self._buffer = np.zeros(1, np.float32)

    def observe(self, agent):
        self._buffer[:] = 10 * self._moves + int(agent[-1])
        return self._buffer

    def reset(self, seed=None, options=None):
        self._random, self._moves = np.random.default_rng(self._seed), 0
        self.agents, self.agent_selection = list(self.possible_agents), "agent_0"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self._moves, self._cumulative_rewards[mover] = self._moves + 1, 0
        self.rewards = {agent: int(self._random.integers(-1, 3)) for agent in self.agents}
        self.rewards[mover] += 10 * action
        self._accumulate_rewards()
        for agent in self.agents:
            self.terminations[agent] = self._random.random() < 0.1
            self.truncations[agent] = self._moves == 20
        staying = [agent for agent in self.agents if not self.terminations[agent]] or self.agents
        self.agent_selection = staying[self._random.integers(len(staying))]
        self._deads_step_first()


def act(observation, index):
    return int(observation[0] + index) % 2


class Record:
    """Each agent's return, and its moves as [observation, reward, terminated, next observation]."""

    def __init__(self):
        self.returns, self.moves = collections.Counter(), collections.defaultdict(list)

    def pay(self, agent, reward):
        self.returns[agent] += reward
        if self.moves[agent]:
            self.moves[agent][-1][1] += reward

    def see(self, agent, observation, terminated):
        if self.moves[agent] and len(self.moves[agent][-1]) == 2:
            self.moves[agent][-1] += [bool(terminated), float(observation[0])]

    def move(self, agent, observation):
        self.moves[agent].append([float(observation[0]), 0.0])
        return act(observation, int(agent[-1]))

    def count(self):
        return sum(map(len, self.moves.values()))


def parallel_loop(env, limit):
    record, (seen, _) = Record(), env.reset()
    while env.agents and (not record.count() or record.count() + len(env.agents) <= limit):
        seen, rewards, terminations, _, _ = env.step(
            {a: record.move(a, seen[a]) for a in env.agents}
        )
        for agent, reward in rewards.items():
            record.pay(agent, reward)
        for agent, observation in seen.items():
            record.see(agent, observation, terminations[agent])
    return record


def aec_loop(env, limit):
    """At the limit it truncates every agent, as a game's own limit does."""
    record = Record()
    env.reset()
    for agent in env.agent_iter():
        if record.count() == limit:
            env.truncations.update(dict.fromkeys(env.agents, True))
        observation, reward, terminated, truncated, _ = env.last()
        record.pay(agent, reward)
        record.see(agent, observation, terminated)
        env.step(None if terminated or truncated else record.move(agent, observation))
    return record


def make(form, seed):
    if form == "table":
        return Table(seed)
    rota = Rota(seed, pensions=form == "pensions")
    return parallel_to_aec(rota) if form == "converted" else rota


class Duel(Spaces, pettingzoo.ParallelEnv):
    """After some rounds, each of which pays `wage`, it pays one of `payoffs` by its `chances`."""

    def __init__(self, payoffs, chances, wage=0.0, noise=0.0):
        self._payoffs, self._chances, self._wage, self._noise = payoffs, chances, wage, noise
        self.possible_agents = [f"agent_{n}" for n in range(len(payoffs[0]))]

    def _for_all(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.agents, self._random = list(self.possible_agents), np.random.default_rng(seed)
        self._left = self._random.integers(1, 4)
        return self._for_all(np.zeros(1, np.float32)), self._for_all({})

    def step(self, actions):
        self._left -= 1
        rewards = np.full(len(actions), self._wage)
        if over := not self._left:
            rewards += self._payoffs[self._random.choice(len(self._chances), p=self._chances)]
            rewards += self._noise * self._random.normal(size=len(actions))
            self.agents = []
        seen, paid = (
            self._for_all(np.zeros(1, np.float32)),
            dict(zip(actions, rewards, strict=True)),
        )
        return seen, paid, *map(self._for_all, (over, False, {}))


chorus.register_environment("Generated-v0", make)
