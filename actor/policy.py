"""A policy that acts for a whole batch of environments in one compiled call."""

import logging
import time
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from actor.link import ActorLink
from common.base.errors import MalformedMessage
from common.config.experiment import Experiment
from common.models import sessions, specs
from common.models.policies import Behaviour, Situation
from common.process import health, runtime
from common.spaces import flatten
from common.specs.memory import Memory
from common.specs.rows import COST
from common.specs.step_types import FIRST
from common.wire.weights import Weights

_log = logging.getLogger(__name__)


class BatchPolicy:
    def __init__(
        self,
        experiment: Experiment,
        kind: Literal["collect", "evaluation"],
        size: int,
        seed: int,
        first: int = 0,
    ) -> None:
        """`first` is the number of its first environment among all that collect for the run."""
        spaces = experiment.spaces
        self.weights: Weights | None = None
        self._pulled: tuple | None = None
        self._seed, self._calls, self._no_reward = seed, 0, np.zeros(size, np.float32)
        v1 = tf.compat.v1
        with runtime.paused_gc(), health.excused(), tf.Graph().as_default():
            build = tf.autograph.experimental.do_not_convert
            policies = build(experiment.make_policies)()
            v1.set_random_seed(seed)  # For a user's agent, whose noise is stateful.
            spec = specs.with_outer_shape(specs.observation_spec(spaces), size)
            observation = tf.nest.map_structure(lambda s: v1.placeholder(s.dtype, s.shape), spec)
            noise = v1.placeholder(tf.int64, [2])
            collecting = kind == "collect"
            exploring = policies.held or policies.collect
            way = Behaviour.of(exploring if collecting else policies.evaluation or policies.greedy)
            self._memory = Memory(spaces, size, way.state_size) if way.state_size else None
            shapes = {"state": [size, way.state_size], "reward": [size]}
            # Feeding these would slow every policy that has no state.
            past = {k: v1.placeholder(tf.float32, v) for k, v in shapes.items() if way.state_size}
            decision = way(Situation(observation, noise, first=first, **past))
            self._info_names = [n for n in experiment.policy_info if collecting and n != COST]
            info = [decision.info[name] for name in self._info_names]
            fetched = [decision.action, *info, *tf.nest.flatten(decision.state)]
            outputs = [tf.identity(each).name for each in fetched]
            self._variables = policies.variables
            values = [v1.placeholder(each.dtype, each.shape) for each in self._variables]
            assign = tf.group(*map(v1.assign, self._variables, values))
            session = sessions.start()
            if experiment.algorithm.registered:  # It may act on variables of its own.
                session.run(v1.global_variables_initializer())
        inputs = [*tf.nest.flatten(observation), noise, *past.values()]
        self._act = sessions.function(session, inputs, fetch=outputs)
        self._assign = sessions.function(session, values, target=[assign.name])

    def __call__(self, observations: Any, step_type: np.ndarray | None = None) -> np.ndarray:
        """`[size, ...]` observations to `[size, ...]` actions. A FIRST step clears its state."""
        return self.with_info(observations, step_type)[0]

    def with_info(
        self,
        observations: Any,
        step_type: np.ndarray | None = None,
        reward: np.ndarray | None = None,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        self._calls += 1
        leaves, seed = flatten(observations), np.array([self._seed, self._calls])
        if self._memory is None:
            actions, *rest = self._act(*leaves, seed)
        else:
            state = self._memory.recall(leaves, None if step_type is None else step_type == FIRST)
            paid = self._no_reward if reward is None else np.asarray(reward, np.float32)
            actions, *rest = self._act(*leaves, seed, state, paid)
            self._memory.keep(rest.pop())
        return actions, dict(zip(self._info_names, rest, strict=False))

    def reseed(self, seed: int) -> None:
        self._seed, self._calls = seed, 0

    def load(self, weights: Weights) -> None:
        self._assign(*map(np.asarray, weights.variables))
        self.weights = weights

    def refresh(self, link: ActorLink) -> None:
        """Takes the link's newest weights, if they are new."""
        link.check_weights_server()
        pulled = link.pulled()
        if pulled is None or pulled is self._pulled:
            return
        self._pulled = pulled
        try:
            self.load(Weights.from_columns(pulled[0], self._variables))
        except MalformedMessage as error:
            _log.warning("Skipped: %s", error)

    def age_seconds(self) -> float:
        return time.monotonic() - self._pulled[1] if self._pulled else 0.0
