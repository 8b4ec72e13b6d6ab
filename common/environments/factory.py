"""Builds the batch of environments that a config asks for."""

import gymnasium

from common.config import Env
from common.environments import gymnasium_family
from common.environments.batch import Batch, Environments
from common.environments.worker import WorkerBatch
from common.spaces import Spaces


def make_batch(settings: Env, spaces: Spaces, size: int, seed: int) -> Environments:
    def make() -> gymnasium.Env:
        env = gymnasium_family.make(settings)
        spaces.check_same(gymnasium_family.describe(env), "the run's")
        return env

    if settings.step_timeout_seconds is None:
        return Batch(make, spaces, size, seed)
    return WorkerBatch(make, spaces, size, seed, settings.step_timeout_seconds)
