"""Plays an environment at random, and notes all that is wrong or loose about it."""

import dataclasses
import secrets
import time
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from common import spaces
from common.config.experiment import Experiment
from common.environments import (
    describe,
    factory,
    families,
    info_keys,
    inspector,
    observations,
    remote,
    repeatability,
    wrappers,
)
from common.portable import games, generators, redaction
from common.portable.wrappers import DISCOUNT, NOTES
from common.process import descendants, interpreter, signals
from common.spaces import MASK, Box, Spaces
from common.specs.rows import EXTREME

SECONDS = 3.0
_MOST_STEPS = 20_000
_ENOUGH_STEPS, _ENOUGH_EPISODES = 2000, 20  # Beside a run, whose actors meet any rarer fault.


@dataclasses.dataclass
class Outcome:
    problems: list[str] = dataclasses.field(default_factory=list)  # They would spoil training.
    notes: dict[str, str] = dataclasses.field(default_factory=dict)  # Chorus copes with these.
    steps: int = 0
    step_seconds: float = 0.0
    reset_seconds: float = 0.0
    returns: list[float] = dataclasses.field(default_factory=list)
    lengths: list[int] = dataclasses.field(default_factory=list)
    largest_observation: float = 0.0
    largest_reward: float = 0.0
    reward_sum: float = 0.0
    info_scalars: set[str] = dataclasses.field(default_factory=set)


def play(experiment: Experiment, seconds: float, *, brief: bool = False) -> Outcome:
    """Call it in a child. A `brief` check ends once it has seen enough to judge by."""
    warnings.simplefilter("ignore")
    generators.seed(secrets.randbits(31))
    spared, env = descendants.of(), inspector.make(experiment.config.env)
    try:
        interpreter.tell("hide_warnings")
        outcome = _play(factory.prepared(env, experiment.spaces), experiment, seconds, brief)
        family, _ = families.find(experiment.config.env)
        if not family.users_own or getattr(env.spec, "max_episode_steps", None):
            outcome.notes.pop("endless", None)  # Its episodes end, and are only long or slow.
        if experiment.config.dataset.uri is not None:
            outcome.notes.pop("reward", None)  # Learning does not start from random play.
        return outcome
    finally:
        with signals.deferred(), descendants.ended_after(spared):
            env.close()


def _play(env: gymnasium.Env, experiment: Experiment, seconds: float, brief: bool) -> Outcome:
    # Beside a run, the first actor warns of the keys.
    player = _Player(env, experiment.spaces, () if brief else experiment.config.env.info_keys)
    try:
        player.play(seconds, brief)
        if wrap := factory.scoring_wrap(experiment.config, experiment.spaces):
            wrap(env, 1).reset()  # From the second seat, so that a scripted opponent moves.
    except observations.NotInSpace as error:
        player.outcome.problems.append(str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        file, line = getattr(error, "place", (frame.filename, frame.lineno))  # A worker's has one.
        cause = f"{type(error).__name__}: {redaction.clean(str(error))} ({file}, line {line})"
        player.outcome.problems.append(f"After {player.outcome.steps} steps it raised {cause}.")
    return player.outcome


class _Player:
    def __init__(self, env: Any, described: Spaces, keys: Sequence[str]) -> None:
        self._env, self._spaces, self.outcome = env, described, Outcome()
        self._store, self._random = observations.Observations(described), np.random.default_rng(0)
        self._last: Any = None
        self._keys = info_keys.InfoKeys(keys, 1)

    def play(self, seconds: float, brief: bool) -> None:
        outcome, end = self.outcome, time.monotonic() + seconds
        if not any(map(self._repeats, (self._env, wrappers.with_separate_generators(self._env)))):
            outcome.notes["seed"] = "Two resets with one seed differ, so scores cannot be repeated."
        generators.seed(secrets.randbits(31))
        while not outcome.steps or (time.monotonic() < end and outcome.steps < _MOST_STEPS):
            self._episode(end)
            seen = outcome.steps >= _ENOUGH_STEPS and len(outcome.returns) >= _ENOUGH_EPISODES
            if brief and seen and outcome.largest_reward:
                break
        outcome.notes |= {each: each for each in self._keys.warnings(final=True)}
        if not outcome.returns:
            outcome.notes["endless"] = (
                f"No episode ended in {outcome.steps:,} steps. If none ever does, the run shows "
                "its reward a step, and evaluations stop at eval.endless_steps."
            )
        if not outcome.largest_reward:
            outcome.notes["reward"] = (
                "Random play earned no reward, so learning may be slow to start."
            )

    def _repeats(self, env: Any) -> bool:
        first, again = (self._inspect(*env.reset(seed=0)) for _ in range(2))
        return all(map(np.array_equal, first, again))

    def _episode(self, end: float) -> None:
        outcome, began = self.outcome, time.perf_counter()
        observation, info = self._env.reset()
        outcome.reset_seconds += (time.perf_counter() - began - outcome.reset_seconds) / (
            len(outcome.returns) + 1
        )
        self._inspect(observation, info)
        total, length, is_game = 0.0, 0, bool(self._spaces.agents)
        while not length or (time.monotonic() < end and outcome.steps < _MOST_STEPS):
            action = repeatability.random_action(self._spaces, observation, info, self._random)
            length += info[NOTES][games.TURN][games.FATE] == games.GOES_ON if is_game else 1
            result, took = remote.timed_step(self._env, action)
            observation, reward, terminated, truncated, info = result
            outcome.steps += 1
            took /= self._spaces.copies or 1  # They have all stepped.
            outcome.step_seconds += (took - outcome.step_seconds) / outcome.steps
            self._inspect(observation, info, acts=not (terminated or truncated))
            self._keys.note(0, info, bool(terminated or truncated))
            if np.size(reward) != 1 or not np.isfinite(reward).all():
                raise observations.NotInSpace(f"A reward is {reward!r:.80}, not one finite number.")
            total += (reward := float(np.asarray(reward).item()))
            outcome.reward_sum += reward
            outcome.largest_reward = max(outcome.largest_reward, abs(reward))
            if terminated or truncated:
                outcome.returns.append(total)
                outcome.lengths.append(length)
                return

    def _inspect(self, observation: Any, info: Any, *, acts: bool = True) -> list[np.ndarray]:
        outcome, arrays = self.outcome, self._store.blank(1)
        whole = self._store.store(arrays, 0, observation, info)
        checked = acts and self._spaces.mask_checked and not self._spaces.agents
        if checked and (fault := self._store.mask_fault(arrays, whole, info)):
            raise observations.NotInSpace(fault)
        for (path, leaf), array in zip(
            spaces.leaves(self._spaces.observation), arrays, strict=True
        ):
            if not (np.abs(array) < EXTREME).all():
                name = describe.source(self._spaces, path)
                raise observations.NotInSpace(f"The {name} holds a NaN, or 1e19 or more.")
            if type(leaf) is Box and not leaf.image_axes:
                largest = float(np.abs(array).max()) / leaf.peak
                outcome.largest_observation = max(outcome.largest_observation, largest)
        # Storing a set has checked it, and a graph from another Python is no GraphInstance.
        settled = "outside" in outcome.notes or self._spaces.sets
        if not (settled or self._env.observation_space.contains(observation)):
            outcome.notes["outside"] = (
                "An observation is outside its bounds or type. The learner sees it as it is."
            )
        if observation is self._last and isinstance(observation, np.ndarray | dict):
            outcome.notes["buffer"] = "It reuses its observation's buffer. Chorus copies each."
        self._last = observation
        outcome.info_scalars |= set(info_keys.numbers_in(info)) - {MASK, DISCOUNT}
        return arrays
