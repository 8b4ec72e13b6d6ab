"""Plays seeded episodes and keeps their steps. The same policy and seed give the same id."""

import hashlib
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from actor import players, survey
from actor.episodes import play
from actor.recorder import as_columns
from common.archive import cutter, episode
from common.archive.episode import Episode, Layout
from common.config.experiment import Experiment
from common.environments import factory
from common.specs.rows import Step
from common.specs.step_types import FIRST
from common.wire.weights import Weights


class Recording:
    """To `play`, it stands for the environments."""

    def __init__(
        self,
        experiment: Experiment,
        policy: players.Policy,
        count: int,
        seed: int,
        *,
        explore: bool,
    ) -> None:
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
        self._player = players.make(experiment, policy, self._size, seed, explore=explore)
        self._train_step, self._by_steps = episode.NO_TRAIN_STEP, isinstance(policy, players.Rule)
        source: list[Any] = [env.id, sorted(env.kwargs.items())]
        if isinstance(policy, Weights):
            self._train_step = policy.train_step
            source += [explore, *_digests(policy.to_columns())]
        elif self._by_steps:
            source.append("rule")
        self._ids = {each: episode.identify(source, each) for each in range(seed, seed + count)}

    def play(self, present: Container[str]) -> Iterator[Episode]:
        """Those that are not `present`.

        Nothing short of playing tells whether a rule has changed, so its ids also hold its steps.
        """
        for each in self._play(present):
            if self._by_steps:
                each = Episode(episode.identify(each.id, _digests(each.steps.values())), each.steps)
            if each.id not in present:
                yield each

    def _play(self, present: Container[str]) -> Iterator[Episode]:
        seeds, layout = [s for s in self._ids if self._ids[s] not in present], Layout(self._spaces)
        if seeds and self.plan.in_order:  # Those that are present lead up to the others.
            seeds = [seed for seed in self._ids if seed <= seeds[-1]]
        for start in range(0, len(seeds), self._size):
            own = seeds[start : start + self._size]
            self._seeds = (own * self._size)[: self._size]
            self._player.reseed(own[0])
            played = play(self, self._player, len(own), self.plan.limit)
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


def _digests(arrays: Iterable[np.ndarray]) -> list[bytes]:
    return [hashlib.sha256(each.tobytes()).digest() for each in arrays]
