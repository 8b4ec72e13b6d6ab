"""A PettingZoo environment as a Gymnasium one, in which each step is one agent's turn.

An agent that leaves gets a last turn, to see its final observation and reward. The action that
follows that turn is ignored, and the last such turn ends the episode.
"""

import collections
import contextlib
import inspect
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import UsageError
from . import layers, space_data
from .conventions import Convention
from .wrappers import NOTES

_log = logging.getLogger(__name__)

PREFIX = "pettingzoo:"
AGENT = "agent_index"  # In the observation.
RETURNS = "agent_return"  # In `info`: each agent's so far, by name.
TURN = "turn"  # The name of a note: the agent, its rewards since its last move, and its fate.
FATE = 2  # That last column, which has one of the values below.
GOES_ON, TERMINATED, TRUNCATED = range(3)


class _Turn(NamedTuple):
    agent: Any
    observation: Any
    reward: float
    fate: int
    info: Any


def has_agents(env: Any) -> bool:
    """In PettingZoo, the spaces are methods that take an agent."""
    return hasattr(env, "step") and callable(getattr(env, "action_space", None))


def with_agent(observation: Any, index: int, boxed: bool) -> dict[str, Any]:
    return {"observation": observation, AGENT: index} if boxed else {**observation, AGENT: index}


class Game(Convention):
    """Its rewards add up to the mean return of the possible agents."""

    is_game = True

    def __init__(self, env: Any) -> None:
        agents = list(getattr(env, "possible_agents", None) or ())
        if not agents:
            raise UsageError(
                "The PettingZoo environment has no possible_agents. List there every agent that "
                "may ever take part."
            )
        seen, action = (_shared_space(env, agents, kind) for kind in ("observation", "action"))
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
        self._turns: _InTurn | _Together = _InTurn(env) if self.turn_based else _Together(env)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self._returns, self._paid = dict.fromkeys(self.names, 0.0), 0.0
        return self._shown(self._turns.reset(seed))

    def step(self, action: Any) -> Any:
        observation, info = self._shown(self._turns.step(action))
        before, self._paid = self._paid, sum(self._returns.values()) / len(self.names)
        over, fate = self._turns.is_last(), self._turn.fate
        ends = over and fate == TERMINATED, over and fate == TRUNCATED
        return observation, self._paid - before, *ends, info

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
        return self.opponent(self._turn.agent, self._turn.observation)

    def _shown(self, turn: _Turn) -> tuple[Any, dict]:
        if turn.agent not in self._indices:
            raise ValueError(f"The agent {turn.agent!r} is not one of the possible_agents.")
        self._turn, index = turn, self._indices[turn.agent]
        self._returns[self.names[index]] += turn.reward
        info = dict(turn.info) if isinstance(turn.info, Mapping) else {}
        info |= {RETURNS: dict(self._returns), NOTES: {TURN: (index, turn.reward, turn.fate)}}
        return with_agent(turn.observation, index, self.boxed), info


def _scripted_player(env: Any) -> Any:
    """A method of that name with other arguments is only a helper of the game's."""
    with contextlib.suppress(TypeError):
        inspect.signature(method := layers.method(env, "opponent")).bind("agent", "observation")
        return method
    return None


def _shared_space(env: Any, agents: list, kind: str) -> tuple:
    first, *others = spaces = [getattr(env, f"{kind}_space")(agent) for agent in agents]
    for agent, space in zip(agents[1:], others, strict=True):
        if space != first:
            raise UsageError(
                f"The agents share one policy, and so need the same {kind} space. But "
                f"{agents[0]} has {first!s:.150}, and {agent} has {space!s:.150}. Pad them to one "
                "space in a wrapper."
            )
    if (data := space_data.of_space(spaces[0])) is None:
        raise UsageError(f"The environment's {kind}_space(agent) returns None. Return a space.")
    return data


def _number(reward: Any) -> float:
    return float(reward if isinstance(reward, float | int) else np.asarray(reward).item())


def _fate(terminated: Any, truncated: Any) -> int:
    return TERMINATED if terminated else TRUNCATED if truncated else GOES_ON


class _InTurn:
    """The turns of an `AECEnv` are its own."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self, seed: int | None) -> _Turn:
        self._env.reset(seed=seed)
        self._left: set[Any] = set()
        return self._next()

    def step(self, action: Any) -> _Turn:
        self._env.step(action if self._turn.fate == GOES_ON else None)
        if not self._env.agents:  # It removed them without their last turns.
            raise ValueError(
                "The agents left before they had seen the end. Keep each in `agents` until it has "
                "stepped with None, as `_was_dead_step` does."
            )
        return self._next()

    def is_last(self) -> bool:
        return self._left.issuperset(self._env.agents)

    def _next(self) -> _Turn:
        observation, reward, terminated, truncated, info = self._env.last()
        agent, fate = self._env.agent_selection, _fate(terminated, truncated)
        (self._left.discard if fate == GOES_ON else self._left.add)(agent)
        self._turn = _Turn(agent, observation, _number(reward), fate, info)
        return self._turn


class _Together:
    """The agents of a `ParallelEnv` choose in turn, and it steps once all have."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._waiting: collections.deque[_Turn] = collections.deque()
        self._warned = False

    def reset(self, seed: int | None) -> _Turn:
        observations, infos = self._env.reset(seed=seed)
        self._waiting.clear()
        self._seen: dict[Any, Any] = {}  # The last observation of each that takes part.
        self._owed: dict[Any, float] = {}
        self._line_up(observations, {}, {}, {}, infos)
        return self._waiting[0]

    def step(self, action: Any) -> _Turn:
        if (turn := self._waiting.popleft()).fate == GOES_ON:
            self._actions[turn.agent] = action
        if not self._waiting:
            self._line_up(*self._env.step(self._actions))
        return self._waiting[0]

    def is_last(self) -> bool:
        return len(self._waiting) == 1 and not self._seen

    def _line_up(
        self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> None:
        """Those that leave come first."""
        self._actions: dict[Any, Any] = {}
        for agent, reward in rewards.items():
            self._owed[agent] = self._owed.get(agent, 0.0) + _number(reward)
        present, turns = set(self._env.agents), []
        for agent in dict.fromkeys([*self._seen, *self._env.agents]):
            fate = _fate(terminations.get(agent), truncations.get(agent))
            if fate == GOES_ON and agent not in present:
                fate = TERMINATED
            if fate == GOES_ON:
                seen = self._seen[agent] = observations[agent]
            elif agent in self._seen:
                seen = observations.get(agent, self._seen.pop(agent))
            else:
                continue
            turns.append(_Turn(agent, seen, self._owed.pop(agent, 0.0), fate, infos.get(agent)))
        if not turns:
            raise ValueError("The environment has no agents. Fill `agents` in its reset.")
        if not (self._seen or self._warned) and any(self._owed.values()):
            self._warned = True
            _log.warning(
                "An agent was paid a reward after it had left, which counts in no return and is "
                "not learnt from. Keep the agent in `agents` until its last reward."
            )
        self._waiting += sorted(turns, key=lambda turn: turn.fate == GOES_ON)
