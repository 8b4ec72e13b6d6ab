"""Plays seeded episodes and keeps their steps. The same policy and seed give the same id."""

import hashlib
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from actor import survey
from actor.episodes import play
from actor.recorder import as_columns
from common.archive import cutter, episode
from common.archive.episode import Episode, Layout
from common.config.experiment import Experiment
from common.environments import factory
from common.specs import actions
from common.specs.rows import Step
from common.specs.step_types import FIRST
from common.wire.weights import Weights


class Recording:
    """To `play`, it stands for the environments."""

    def __init__(
        self,
        experiment: Experiment,
        weights: Weights | None,
        count: int,
        seed: int,
        *,
        explore: bool,
    ) -> None:
        """Without `weights`, it acts at random."""
        self._spaces, self._config = experiment.spaces, experiment.config
        env = self._config.env
        self.plan = survey.plan(experiment, env, factory.spare_size(env, self._config, count))
        self._size, self.cut = self.plan.copies, 0
        self._envs = factory.make_batch(
            env,
            self._spaces,
            self._size,
            seed,
            repeatable=True,
            fresh=bool(self._config.eval.fresh_envs),
        )
        self._train_step = weights.train_step if weights else episode.NO_TRAIN_STEP
        self._random, self._policy = np.random.default_rng(seed), None
        source: list[Any] = [env.id, sorted(env.kwargs.items())]
        if weights is not None:
            from actor.policy import BatchPolicy

            self._policy = BatchPolicy(
                experiment, "collect" if explore else "evaluation", self._size, seed
            )
            self._policy.load(weights)
            source += [
                explore,
                *(hashlib.sha256(v.tobytes()).digest() for v in weights.to_columns()),
            ]
        self._ids = {each: episode.identify(source, each) for each in range(seed, seed + count)}

    def play(self, present: Container[str]) -> Iterator[Episode]:
        seeds, layout = [s for s in self._ids if self._ids[s] not in present], Layout(self._spaces)
        if seeds and self.plan.in_order:  # Those that are present lead up to the others.
            seeds = [seed for seed in self._ids if seed <= seeds[-1]]
        for start in range(0, len(seeds), self._size):
            own = seeds[start : start + self._size]
            self._seeds = (own * self._size)[: self._size]
            self._random = np.random.default_rng(own[0])
            if self._policy is not None:
                self._policy.reseed(own[0])
            played = play(self, self._act, len(own), self.plan.limit)
            assert played is not None
            if self._ids[own[0]] in present:
                continue
            self.cut += played.cut
            block = [np.array(column) for column in zip(*self._rows, strict=True)]
            for env, (seed, length) in enumerate(zip(own, played.lengths, strict=True)):
                first = self._firsts[env]  # An episode that failed was begun again.
                columns = [column[first : first + length + 1, env].copy() for column in block]
                yield cutter.as_episode(layout, self._ids[seed], columns)

    def reset(self, seeds: Sequence[int] | None = None) -> Step:
        step, space = self._envs.reset(self._seeds), self._spaces.action
        nothing = np.zeros((self._size, *space.shape), space.stored_dtype)
        self._rows, self._firsts = [as_columns(step, nothing, 0)], np.zeros(self._size, np.int64)
        return step

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        step = self._envs.step(actions, active)
        self._firsts[(step.step_type == FIRST) & (active is None or active)] = len(self._rows)
        self._rows.append(as_columns(step, actions, self._train_step))
        return step

    def close(self) -> None:
        self._envs.close()

    def _act(self, observation: Any, step_type: np.ndarray) -> np.ndarray:
        if self._policy is None:
            return actions.sample(self._spaces, observation, self._size, self._random)
        return self._policy(observation, step_type)
