"""Tries one copy of an environment before it is scored, to learn how to play its episodes."""

import contextlib
import dataclasses
import hashlib
import time
from typing import Any

import numpy as np

from actor.episodes import Limit
from common.config.experiment import Experiment
from common.config.sections import Env
from common.environments import factory, families
from common.environments.batch import EnvironmentFailure, Environments
from common.portable import layers
from common.portable.wrappers import NOTES, Wrapper
from common.process import runtime
from common.spaces import Spaces, flatten
from common.specs import actions
from common.specs.rows import Step
from common.specs.step_types import MID

_DECLARED = "max_episode_steps"
_EPISODE_STEPS, _EPISODE_SECONDS = 10_000, 3.0  # Of a longer episode, only the start is compared.
# Short episodes are played again several times, since a scenario may last for a few.
_REPLAYS, _REPLAY_STEPS, _REPLAY_SECONDS = 100, 1000, 1.0


@dataclasses.dataclass(frozen=True)
class Plan:
    copies: int
    limit: Limit
    in_order: bool = False  # An episode may depend on those before it, so one copy plays them all.


def plan(
    experiment: Experiment,
    settings: Env,
    copies: int,
    worker_index: int = 0,
    wrap: factory.Wrap | None = None,
) -> Plan:
    """For up to that many `copies` of the environment in `settings`."""
    config = experiment.config
    declared, in_order = settings.kwargs.get(_DECLARED), False
    copies = 1 if experiment.spaces.copies else copies  # Each would be a whole vector environment.
    if families.find(settings)[0].users_own:
        # In a worker, so that nothing that it changes in its process reaches the scored copies.
        # Once TensorFlow has run, an environment that uses it would hang there.
        workers = settings.workers if runtime.has_started() else 1
        apart = dataclasses.replace(settings, workers=workers, info_keys=())
        envs = factory.make_batch(
            apart,
            experiment.spaces,
            1,
            0,
            worker_index,
            repeatable=True,
            wrap=lambda env, place: _Declaring(wrap(env, place) if wrap else env),
        )
        # One that keeps failing is reported when it is scored.
        with contextlib.closing(envs), contextlib.suppress(EnvironmentFailure):
            first = envs.reset([0])
            declared, in_order = int(first.notes[_DECLARED][0]), not config.eval.fresh_envs
            if in_order and copies > 1:
                in_order = not _seeds_decide(envs, first, experiment.spaces)
    return Plan(1 if in_order else copies, Limit.of(config, declared), in_order)


def _seeds_decide(envs: Environments, first: Step, spaces: Spaces) -> bool:
    """Whether the same seed and actions give the episode that begins at `first` again."""
    end = time.monotonic() + _EPISODE_SECONDS
    original, steps = _trace(envs, first, spaces, _EPISODE_STEPS, end)
    end = time.monotonic() + _REPLAY_SECONDS
    for _ in range(min(_REPLAYS, 1 + _REPLAY_STEPS // steps)):
        if _trace(envs, envs.reset([0]), spaces, steps)[0] != original:
            return False
        if time.monotonic() > end:
            break
    return True


def _trace(
    envs: Environments, step: Step, spaces: Spaces, most_steps: int, end: float = float("inf")
) -> tuple[bytes, int]:
    """A digest of one episode of random actions, and its length."""
    digest, random, steps = hashlib.sha256(), np.random.default_rng(0), 0
    while True:
        for array in flatten((step.step_type, step.reward, step.observation)):
            digest.update(array.tobytes())
        if steps and (step.step_type[0] != MID or steps == most_steps or time.monotonic() > end):
            return digest.digest(), steps
        step, steps = envs.step(actions.sample(spaces, step.observation, 1, random)), steps + 1


class _Declaring(Wrapper):
    """Notes at each reset the length that the environment declares, or 0."""

    def reset(self, *, seed: int | None = None) -> Any:
        observation, info = self.env.reset(seed=seed)
        specs = (getattr(layer, "spec", None) for layer in layers.of(self.env))
        declared = next(filter(None, (getattr(spec, _DECLARED, None) for spec in specs)), 0)
        info = dict(info or {})
        return observation, info | {NOTES: {**info.get(NOTES, {}), _DECLARED: declared}}
