"""What can be scored or recorded: a run's weights, one of the user's rules, or random play."""

import dataclasses
import math
import operator
from typing import Any, Protocol

import numpy as np

from common import spaces
from common.base import seeds
from common.base.errors import ChorusError, UsageError, suggest
from common.config.experiment import Experiment
from common.environments import describe, observations, padding
from common.portable import rules
from common.process import interpreter
from common.spaces import AGENT, MASK, Box, Discrete, Spaces
from common.specs import actions, turns
from common.specs.step_types import FIRST
from common.wire.weights import Weights

_ROUNDING = 1e-6  # A share of a bound, such as pi, that float32 may have taken off it.


@dataclasses.dataclass(frozen=True)
class Rule:
    name: str


Policy = Weights | Rule | None  # None plays at random.


class Player(Protocol):
    def __call__(self, observations: Any, step_type: np.ndarray) -> np.ndarray:
        """`[size, ...]` observations to `[size, ...]` actions, both as replay holds them."""

    def reseed(self, seed: int) -> None: ...


def is_rule(name: str | None) -> bool:
    """Random play counts as one. The --imports must have run."""
    return name is not None and (name.strip().lower() == rules.RANDOM or name in _rule_names())


def rule(name: str) -> Rule | None:
    if not is_rule(name):
        raise UsageError(f"There is no rule {name[:100]!r}. {about_rules(name)}")
    return Rule(name) if name in _rule_names() else None


def about_rules(name: str) -> str:
    """Advice for someone who may have meant `name` as a rule."""
    return (
        f"{suggest(name, [rules.RANDOM, *_rule_names()])} For a rule of your own, give --imports "
        "the file that calls chorus.register_rule."
    )


def _rule_names() -> list[str]:
    there = interpreter.worker().call("rules", "names") if interpreter.is_planned() else []
    return rules.names() + there


def make(
    experiment: Experiment, policy: Policy, size: int, seed: int, *, explore: bool = False
) -> Player:
    """Only weights need TensorFlow."""
    if policy is None:
        return _RandomPlayer(experiment.spaces, size, seed)
    if isinstance(policy, Rule):
        assert size == 1
        return _RulePlayer(policy.name, experiment.spaces, seed)
    from actor.policy import BatchPolicy

    player = BatchPolicy(experiment, "collect" if explore else "evaluation", size, seed)
    player.load(policy)
    return player


def fitted(experiment: Experiment, policy: Policy) -> Experiment:
    """A rule may remember its earlier steps, so it plays one episode at a time."""
    if not isinstance(policy, Rule):
        return experiment
    config = experiment.config
    actor = dataclasses.replace(config.actor, num_envs=1)
    return dataclasses.replace(experiment, config=dataclasses.replace(config, actor=actor))


class _RandomPlayer:
    def __init__(self, described: Spaces, size: int, seed: int) -> None:
        self._spaces, self._size = described, size
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        # An environment that is reset with this seed draws from `default_rng(seed)` too.
        self._random = np.random.default_rng(seeds.derive(seed, "random play"))

    def __call__(self, observations: Any, step_type: np.ndarray) -> np.ndarray:
        return actions.sample(self._spaces, observations, self._size, self._random)


class _RulePlayer:
    """Translates between the environment's terms, which the rule uses, and those of replay."""

    def __init__(self, name: str, described: Spaces, seed: int) -> None:
        self._name, self._spaces, self._seed = name, described, seed
        self._parts = [
            (path, leaf, describe.place(path, "action"))
            for path, leaf in spaces.leaves(described.own_action)
        ]
        self._flags = None if described.mask is None else actions.mask_table(described)
        self._worker: Any = None

    def reseed(self, seed: int) -> None:
        self._seed = seed

    def __call__(self, observations: Any, step_type: np.ndarray) -> np.ndarray:
        if step_type[0] == FIRST:
            self._worker = None if self._name in rules.registered else interpreter.worker()
            self._call("start_episode", self._name, seeds.derive(self._seed, "rule"))
            self._seed += 1
        described, agents = self._spaces, self._spaces.agents
        mask = None if self._flags is None else observations[MASK].ravel() != 0
        if agents and mask is not None and not mask.any():  # A last look at a game that is over.
            return np.zeros((1, *described.action.shape), described.action.stored_dtype)
        seen, agent, index, own_mask = _as_given(described.observation, observations), None, 0, mask
        seen = seen["observation"] if described.mask_in_info else seen
        if agents:
            index, seen = seen[AGENT], turns.own_observation(described, seen)
            agent = agents.names[index]
            if agents.groups and mask is not None:
                own_mask = mask[turns.flag_groups(described) == agents.groups[index]]
        action = self._call("act", seen, {MASK: own_mask, "agent": agent})
        try:
            row = self._as_stored(turns.of_action(described, action, index))
            if mask is not None:
                self._check_allowed(row, observations[MASK])
        except ValueError as error:
            raise UsageError(
                f"The rule {self._name} returned {rules.brief(action)}. {error} It was given "
                f"{rules.brief(seen)}."
            ) from None
        return row

    def _call(self, function: str, *arguments: Any) -> Any:
        if self._worker is None:
            return getattr(rules, function)(*arguments)
        try:
            return self._worker.call("rules", function, *arguments)
        except interpreter.Died as error:
            raise ChorusError(f"The rule {self._name} gave no action. {error}") from None

    def _as_stored(self, action: Any) -> np.ndarray:
        space = self._spaces.own_action
        if isinstance(space, Discrete) and isinstance(action, int | np.integer):
            last = space.start + space.n - 1
            if not space.start <= action <= last:
                raise ValueError(f"The action must be from {space.start} to {last}.")
            return np.array([int(action) - space.start])
        _check_form(space, action)
        parts = []
        for path, leaf, name in self._parts:
            value = observations.pick(action, path, name, leaf)
            if isinstance(leaf, Box):
                parts.append(_within(observations.shaped(value, leaf, name), leaf, name)[None])
            else:
                parts.append(observations.stored(value, leaf, name)[None])
        if self._spaces.nested_action is None:
            return parts[0].astype(self._spaces.action.stored_dtype)
        return actions.joined(self._spaces, parts)

    def _check_allowed(self, row: np.ndarray, mask: np.ndarray) -> None:
        assert self._flags is not None
        allowed = np.append(mask.ravel() != 0, [True, False])[self._flags]  # [parts, choices]
        choices = row.ravel()[: len(allowed)].astype(np.int64)
        if not (allowed[np.arange(len(allowed)), choices] | ~allowed.any(axis=1)).all():
            flags = rules.brief(mask.ravel().astype(int).tolist())
            raise ValueError(
                f"The mask {flags} forbids that. A rule's parameter named {MASK} gets it."
            )


def _as_given(space: spaces.Space, stored: Any) -> Any:
    """A batch's only observation, in new arrays. A Tuple has None in place of long text."""
    if isinstance(space, spaces.Dict):
        return {key: _as_given(part, stored[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        parts = {
            place: _as_given(part, each)
            for (place, part), each in zip(space.items(), stored, strict=True)
        }
        return tuple(map(parts.get, range(max(parts) + 1)))
    if isinstance(space, spaces.Padded):
        return padding.unpad(stored[0], space)
    if isinstance(space, Discrete):
        return int(stored[0]) + space.start
    if isinstance(space, Box):
        value = stored[0, ...]
        return value.astype(space.dtype if observations.holds(space.dtype, value) else value.dtype)
    return (stored[0] + np.reshape(space.starts, space.shape)).astype(space.dtype)


def _check_form(space: spaces.Space, action: Any) -> None:
    """A part too many would be dropped in silence."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return
    kinds: Any = dict if isinstance(space, spaces.Dict) else (tuple, list, np.ndarray)
    keys = {key for key, _ in space.items()}
    fits = isinstance(action, kinds) and operator.length_hint(action) == len(keys)
    if not fits or (isinstance(action, dict) and action.keys() != keys):
        raise ValueError(f"That does not have the parts of {space}.")
    for key, part in space.items():
        _check_form(part, action[key])


def _within(value: np.ndarray, box: Box, name: str) -> np.ndarray:
    if not observations.holds(box.dtype, value):
        raise ValueError(f"The {name} must hold whole numbers that fit {box.dtype}.")
    for number, low, high in zip(value.ravel().tolist(), box.low, box.high, strict=True):
        nearest = min(max(number, low), high)
        if number != nearest and not math.isclose(number, nearest, rel_tol=_ROUNDING):
            raise ValueError(f"The {name} holds {number:g}, which is not from {low:g} to {high:g}.")
    return value
