"""A PettingZoo environment as a Gymnasium one, in which each step is one agent's turn.

An agent that leaves gets a last turn, to see its final observation and reward. It may still be paid
after leaving, so that turn waits until the game ends or the agent comes back. A last turn is no
move: the action that follows it is ignored, and the last such turn ends the episode.
"""

import collections
import contextlib
import copy
import inspect
import math
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import UsageError
from . import groups, layers, registries
from .conventions import Convention
from .wrappers import MASK, NOTES

PREFIX = "pettingzoo:"
AGENT = "agent_index"  # In the observation.
RETURNS = "agent_return"  # In `info`: each agent's so far, by name.
TURN = "turn"  # The name of a note: the agent, its rewards since its last move, and its fate.
FATE = 2  # That last column, which has one of the values below.
GOES_ON, TERMINATED, TRUNCATED = range(3)


class _Turn(NamedTuple):
    agent: Any
    observation: Any
    fate: int
    info: Any


def has_agents(env: Any) -> bool:
    """In PettingZoo, the spaces are methods that take an agent."""
    return hasattr(env, "step") and callable(getattr(env, "action_space", None))


def from_registry(name: str, kwargs: Mapping[str, Any], rendered: bool, adapt: Any) -> Any:
    """PettingZoo's own game of that id, as `adapt` makes a `Game` of it."""
    options = dict(kwargs)
    spec = types.SimpleNamespace(max_episode_steps=options.pop("max_episode_steps", None))
    return adapt(registries.make_game(name, options, rendered)).limited(spec)


def with_agent(observation: Any, index: int, boxed: bool) -> dict[str, Any]:
    return {"observation": observation, AGENT: index} if boxed else {**observation, AGENT: index}


class Game(Convention):
    """Its rewards add up to the mean return of the possible agents.

    A reward counts as soon as it is earned, so the returns are whole wherever play stops.
    """

    is_game = True
    spec: Any = None
    _most_moves = math.inf

    def __init__(self, env: Any) -> None:
        agents = list(getattr(env, "possible_agents", None) or ())
        if not agents:
            raise UsageError(
                "The PettingZoo environment has no possible_agents. List there every agent that "
                "may ever take part."
            )
        numbers, kinds = groups.of_agents(env, agents)
        (seen, action), self.groups = kinds[0], numbers if len(kinds) > 1 else ()
        if self.groups:
            seen, action = (
                ("Dict", {groups.key(n): each for n, each in enumerate(column)})
                for column in zip(*kinds, strict=True)
            )
        self._flag_counts = [groups.flag_count(each) for _, each in kinds]
        self._masked = any(each[0] == "Dict" and MASK in each[1] for each, _ in kinds)
        self.boxed, self.turn_based = seen[0] != "Dict", hasattr(env, "last")
        parts = {"observation": seen} if self.boxed else seen[1]
        if AGENT in parts:
            raise UsageError(f"Chorus adds {AGENT!r} to an agent's observation. Rename your key.")
        index = ("Discrete", len(agents), 0, "int64")
        super().__init__(env, ("Dict", {**parts, AGENT: index}), action)
        self.metadata["render_fps"] = (getattr(env, "metadata", None) or {}).get("render_fps", 30)
        self.opponent = _scripted_player(env)
        self.names = tuple(map(str, agents))
        self._indices = {agent: index for index, agent in enumerate(agents)}
        self._form: _InTurn | _Together = _InTurn(env) if self.turn_based else _Together(env)

    def limited(self, spec: Any) -> "Game":
        """It cuts itself off at the spec's limit, since a wrapper would count last turns too.

        Agents that act together play only whole rounds, and at least one.
        """
        self.spec, moves = spec, spec.max_episode_steps
        self._most_moves = moves if moves and moves > 0 else math.inf
        return self

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self._paid, self._moves = 0.0, 0
        self._gone: dict[Any, _Turn] = {}
        self._told = dict.fromkeys(self.names, 0.0)  # Each agent's return at its previous turn.
        self._line_up(self._form.reset(seed))
        if self.groups:
            self._note_first_observations()
        return self._shown()

    def step(self, action: Any) -> Any:
        if (turn := self._waiting.popleft()).fate == GOES_ON:
            apart = self.groups and groups.key(self._group(turn))
            self._actions[turn.agent] = action[apart] if apart else action
        if not self._waiting:
            self._moves += len(self._actions)
            turns = self._form.step(self._actions)
            if self._moves + sum(each.fate == GOES_ON for each in turns) > self._most_moves:
                turns = self._form.cut(turns)
            self._line_up(turns)
            self._note_observations(turns if self.groups else [])
        observation, info = self._shown()
        before, self._paid = self._paid, sum(self._returns.values()) / len(self.names)
        fate = self._ending if len(self._waiting) == 1 else GOES_ON
        return observation, self._paid - before, fate == TERMINATED, fate == TRUNCATED, info

    @property
    def render_mode(self) -> Any:
        return getattr(getattr(self.env, "unwrapped", self.env), "render_mode", "")

    @render_mode.setter
    def render_mode(self, mode: str) -> None:
        getattr(self.env, "unwrapped", self.env).render_mode = mode

    def render(self) -> Any:
        return self.env.render()

    def opponent_action(self) -> Any:
        """That of the environment's own scripted player, for the agent whose turn it is."""
        action = self.opponent(*(turn := self._waiting[0])[:2])
        return {groups.key(self._group(turn)): action} if self.groups else action

    def _group(self, turn: _Turn) -> int:
        return self.groups[self._indices[turn.agent]]

    def _note_first_observations(self) -> None:
        self._fillers = [groups.ABSENT] * len(self._flag_counts)
        turns = [*self._waiting]
        if self.turn_based:
            env = self.env
            turns = [_Turn(each, env.observe(each), 0, env.infos.get(each)) for each in env.agents]
        self._masked |= any(groups.mask_of(x.observation, x.info) is not None for x in turns)
        self._note_observations(turns)

    def _note_observations(self, turns: list[_Turn]) -> None:
        """Each group's latest fills its part in the others' turns. Only critics look at that."""
        for turn in (each for each in turns if each.agent in self._indices):
            self._fillers[self._group(turn)] = _copy(turn.observation)

    def _line_up(self, turns: list[_Turn]) -> None:
        if not turns:
            raise ValueError("The environment has no agents. Fill `agents` in its reset.")
        for turn in turns:
            if turn.fate != GOES_ON:
                self._gone.setdefault(turn.agent, turn)
        moves = [turn for turn in turns if turn.fate == GOES_ON]
        due = [turn.agent for turn in moves if turn.agent in self._gone] if moves else [*self._gone]
        self._waiting = collections.deque([*map(self._gone.pop, due), *moves])
        self._ending = GOES_ON if moves else turns[-1].fate
        self._actions: dict[Any, Any] = {}
        returns = self._form.returns()
        self._returns = {str(agent): returns.get(agent, 0.0) for agent in self._indices}

    def _shown(self) -> tuple[Any, dict]:
        turn = self._waiting[0]
        if turn.agent not in self._indices:
            raise ValueError(f"The agent {turn.agent!r} is not one of the possible_agents.")
        name = self.names[index := self._indices[turn.agent]]
        reward, self._told[name] = self._returns[name] - self._told[name], self._returns[name]
        info = dict(turn.info) if isinstance(turn.info, Mapping) else {}
        info |= {RETURNS: dict(self._returns), NOTES: {TURN: (index, reward, turn.fate)}}
        seen = turn.observation
        if self.groups:
            mask = groups.mask_of(seen, info)
            if self._masked or mask is not None:
                info[MASK] = groups.mask(mask, self.groups[index], self._flag_counts)
            seen = groups.observation(seen, self.groups[index], self._fillers)
        return with_agent(seen, index, self.boxed), info


def _scripted_player(env: Any) -> Any:
    """A method of that name with other arguments is only a helper of the game's."""
    with contextlib.suppress(TypeError):
        inspect.signature(method := layers.method(env, "opponent")).bind("agent", "observation")
        return method
    return None


def _number(reward: Any) -> float:
    return float(reward if isinstance(reward, float | int) else np.asarray(reward).item())


def _fate(terminated: Any, truncated: Any) -> int:
    return TERMINATED if terminated else TRUNCATED if truncated else GOES_ON


def _last_turn(agent: Any, observation: Any, fate: int, info: Any) -> _Turn:
    """It is shown after the game has moved on, and may have reused its buffers."""
    with contextlib.suppress(Exception):  # It may hold what cannot be copied.
        info = _copy(info)
    return _Turn(agent, _copy(observation), fate, info)


def _copy(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copy(each) for key, each in value.items()}
    return value.copy() if type(value) is np.ndarray else copy.deepcopy(value)


def _truncated(turns: list[_Turn]) -> list[_Turn]:
    return [
        _last_turn(each.agent, each.observation, TRUNCATED, each.info)
        if each.fate == GOES_ON
        else each
        for each in turns
    ]


class _InTurn:
    """An `AECEnv`. Each call returns the turns up to its next move, or up to its end."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self, seed: int | None) -> list[_Turn]:
        self._env.reset(seed=seed)
        self._collected: dict[Any, float] = collections.defaultdict(float)
        self._playing: dict[Any, Any] = {}  # The last observation of each that has moved.
        # What `last` gave to each that has earned nothing since. Not all games clear that at once.
        self._stale: dict[Any, float] = {}
        self._read_tables()
        return self._next_turns()

    def step(self, actions: dict) -> list[_Turn]:
        self._step(*actions.values())
        return self._next_turns()

    def cut(self, turns: list[_Turn]) -> list[_Turn]:
        """As if the game had truncated every agent."""
        env, (*gone, mover) = self._env, _truncated(turns)
        for agent in self._agents:
            if agent != mover.agent:
                fate = _fate(env.terminations.get(agent), True)
                gone.append(_last_turn(agent, env.observe(agent), fate, env.infos.get(agent)))
        return [*gone, mover]

    def returns(self) -> Mapping[Any, float]:
        owed = {agent: self._collected[agent] + self._owed(agent) for agent in self._agents}
        return {**self._collected, **owed}

    def _owed(self, agent: Any) -> float:
        return 0.0 if agent in self._stale else _number(self._totals.get(agent, 0))

    def _read_tables(self) -> None:
        """Once a step, since each reading passes through all of the game's wrappers."""
        self._agents, self._totals = self._env.agents, self._env._cumulative_rewards

    def _step(self, action: Any) -> None:
        self._env.step(action)
        self._read_tables()
        latest = self._env.rewards
        self._stale = {
            agent: total
            for agent, total in self._stale.items()
            if not latest.get(agent) and self._totals.get(agent) == total
        }

    def _next_turns(self) -> list[_Turn]:
        env, turns = self._env, list[_Turn]()
        while self._agents:
            observation, reward, terminated, truncated, info = env.last()
            agent, fate = env.agent_selection, _fate(terminated, truncated)
            if fate != GOES_ON and any(agent == each.agent for each in turns):
                break  # It never removes its last agent.
            self._stale[agent] = reward = _number(reward)
            self._collected[agent] += reward
            if fate == GOES_ON:
                self._playing[agent] = observation
                return [*turns, *self._removed(), _Turn(agent, observation, fate, info)]
            turns.append(_last_turn(agent, observation, fate, info))
            self._playing.pop(agent, None)
            self._step(None)
        return turns + self._removed()

    def _removed(self) -> list[_Turn]:
        """Last turns for agents that the game took out without one."""
        turns, present = [], set(self._agents)
        for agent in [each for each in self._playing if each not in present]:
            if agent not in self._totals:
                raise ValueError(
                    f"{agent} left before it had seen its last reward. Keep each agent in `agents` "
                    "until it has stepped with None, as `_was_dead_step` does."
                )
            self._collected[agent] += self._owed(agent)
            turns.append(_last_turn(agent, self._playing.pop(agent), TERMINATED, {}))
        return turns


class _Together:
    """A `ParallelEnv`. Each call returns the turns of one round."""

    cut = staticmethod(_truncated)

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self, seed: int | None) -> list[_Turn]:
        observations, infos = self._env.reset(seed=seed)
        self._returns: dict[Any, float] = collections.defaultdict(float)
        self._playing: dict[Any, Any] = {}  # The last observation of each.
        return self._round(observations, {}, {}, {}, infos)

    def step(self, actions: dict) -> list[_Turn]:
        return self._round(*self._env.step(actions))

    def returns(self) -> Mapping[Any, float]:
        return self._returns

    def _round(
        self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> list[_Turn]:
        for agent, reward in rewards.items():
            self._returns[agent] += _number(reward)
        present, gone, moves = set(self._env.agents), [], []
        for agent in dict.fromkeys([*self._playing, *self._env.agents]):
            fate = _fate(terminations.get(agent), truncations.get(agent))
            if fate == GOES_ON and agent in present:
                self._playing[agent] = observations[agent]
                moves.append(_Turn(agent, observations[agent], fate, infos.get(agent)))
            elif agent in self._playing:
                seen = observations.get(agent, self._playing.pop(agent))
                fate = TERMINATED if fate == GOES_ON else fate
                gone.append(_last_turn(agent, seen, fate, infos.get(agent)))
        return gone + moves
