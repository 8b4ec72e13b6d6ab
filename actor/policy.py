"""A policy that acts for a whole batch of environments in one compiled call."""

import logging
import time
from typing import Literal

import numpy as np
import tensorflow as tf

from actor.link import ActorLink
from common import algorithms, runtime, specs
from common.experiment import Experiment
from common.messages import MalformedMessage
from common.tables import Weights

_log = logging.getLogger(__name__)


class BatchPolicy:
    def __init__(
        self, experiment: Experiment, kind: Literal["collect", "greedy"], size: int, seed: int
    ) -> None:
        settings, spaces = experiment.config.algorithm, experiment.spaces
        self.weights: Weights | None = None
        self._pulled: tuple | None = None
        self._seed, self._calls = seed, 0
        with runtime.paused_gc():
            self._policies = algorithms.get(settings.name).make_policies(settings, spaces, 0)
            observations = specs.with_outer_shape(specs.observation_spec(spaces), size)
            # Without XLA: for one forward pass it gains nothing, and it costs half a second.
            self._act = runtime.compiled(
                getattr(self._policies, kind), [observations, tf.TensorSpec([2], tf.int64)]
            )

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        """`[size, ...]` observations to `[size, ...]` actions."""
        self._calls += 1
        return self._act(observations, np.array([self._seed, self._calls])).numpy()

    def refresh(self, link: ActorLink) -> None:
        """Takes the link's newest weights, if they are new."""
        pulled = link.pulled()
        if pulled is None or pulled is self._pulled:
            return
        self._pulled = pulled
        try:
            self.weights = Weights.from_columns(pulled[0], self._policies.variables)
        except MalformedMessage as error:
            _log.warning("Skipped: %s", error)
            return
        self._policies.assign(self.weights.variables)

    def age_seconds(self) -> float:
        return time.monotonic() - self._pulled[1] if self._pulled else 0.0
