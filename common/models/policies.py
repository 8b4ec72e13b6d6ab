"""An algorithm's policies, and the noise that they and its updates draw."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tf_agents import trajectories
from tf_agents.policies import TFPolicy

from common.models import specs
from common.spaces import AGENT, MASK, Spaces, pack
from common.specs import texts
from common.specs.joining import Joining

# (`[batch, ...]` observations, a stateless seed of shape `[2]`) -> `[batch, ...]` actions
Act = Callable[[Any, tf.Tensor], tf.Tensor]

_OPERATIONS = texts.Operations(tf.reshape, tf.concat, lambda x: tf.cast(x, tf.float32), tf.matmul)


class Remembered(NamedTuple):
    """An observation, and what an LSTM makes of the episode up to it."""

    observation: Any
    memory: Any


def present(observation: Any) -> Any:
    """Without any memory."""
    return observation.observation if isinstance(observation, Remembered) else observation


def agent_of(spaces: Spaces, observation: Any) -> tf.Tensor:
    """`[batch]`: whose turn it is."""
    seen = present(observation)
    return (seen["observation"] if spaces.mask_in_info else seen)[AGENT]


class Situation(NamedTuple):
    observation: Any  # `[batch, ...]`
    seed: tf.Tensor
    state: Any = ()  # `[batch, state_size]` floats, all 0 at an episode's start.
    first: int = 0  # The number of the batch's first environment among all the run's.
    reward: Any = 0.0  # `[batch]`, of the last step. Only a collector with a state gets it.


class Decision(NamedTuple):
    action: tf.Tensor
    state: Any = ()
    info: Mapping[str, tf.Tensor] = {}  # Rows keep what the algorithm's policy_info names.


@dataclasses.dataclass(frozen=True)
class Behaviour:
    """A way to act in full. An `Act` is short for one that has no state and gives no info.

    Actors run either in a session, where `==` compares two tensors as objects. Use `tf.equal`.
    """

    decide: Callable[[Situation], Decision]
    state_size: int = 0

    @classmethod
    def of(cls, way: "Act | Behaviour") -> "Behaviour":
        if isinstance(way, Behaviour):
            return way
        return cls(lambda now: Decision(way(now.observation, now.seed)))

    def __call__(self, now: Situation) -> Decision:
        # AutoGraph would take seconds to convert Keras's layers.
        return tf.autograph.experimental.do_not_convert(self.decide)(now)


@dataclasses.dataclass(frozen=True)
class Policies:
    """Several ways to act on one list of variables, so that any checkpoint loads into each."""

    variables: tuple[tf.Variable, ...]
    policy: Act | Behaviour  # What the algorithm learns.
    greedy: Act | Behaviour  # What is exported.
    collect: Act | Behaviour  # What explores.
    evaluation: Act | Behaviour | None = None  # What is evaluated, if that is not `greedy`.
    # What actors explore with, if it keeps a state that users of `collect` should not have to.
    held: Behaviour | None = None
    network: Any = None
    average: Any = None  # Of `network`'s recent weights, if `greedy` acts by that.
    encoder: Any = None  # If `network` takes its features, and not observations.
    memory: Any = None  # The LSTM, if `network` takes `Remembered` observations.
    unshared: tuple[tf.Variable, ...] = ()  # Acting needs these too, but each actor has its own.
    normalizer: Any = None  # The learner updates it before each call.
    # Variables that follow the run's progress: each with its value at a number of steps and a
    # share of the budget.
    schedules: Sequence[tuple[tf.Variable, Callable[[int, float], float]]] = ()

    def behind(self, joining: Joining) -> "Policies":
        """The same, for observations that have yet to be joined."""

        def joining_first(inner: Behaviour) -> Behaviour:
            def decide(now: Situation) -> Decision:
                return inner(now._replace(observation=joining(now.observation, _OPERATIONS)))

            return Behaviour(decide, inner.state_size)

        return self.wrapped(joining_first)

    def wrapped(self, wrap: Callable[[Behaviour], Behaviour]) -> "Policies":
        @functools.cache  # A way that serves twice is still saved once.
        def wrapped(way: Act | Behaviour) -> Behaviour:
            return wrap(Behaviour.of(way))

        names = ("policy", "greedy", "collect", "evaluation", "held")
        ways: dict[str, Any] = {n: wrapped(way) for n in names if (way := getattr(self, n))}
        return dataclasses.replace(self, **ways)


class FunctionPolicy(TFPolicy):
    """A way to act as a TF-Agents policy, which resets its own state at a first time step."""

    def __init__(
        self, spaces: Spaces, way: Act | Behaviour, variables: Sequence[tf.Variable]
    ) -> None:
        behaviour = Behaviour.of(way)
        size = behaviour.state_size
        super().__init__(
            specs.time_step_spec(spaces),
            specs.nested_action_spec(spaces),
            tf.TensorSpec([size], name="state") if size else (),
            clip=False,
        )
        self._spaces, self._behaviour, self._policy_variables = spaces, behaviour, tuple(variables)
        if spaces.mask_optional:  # TFPolicy forbids a subclass to override it.
            self.action = self._action_with_any_mask

    def _action_with_any_mask(
        self, time_step: trajectories.TimeStep, policy_state: Any = (), seed: Any = None
    ) -> trajectories.PolicyStep:
        """It also takes the environment's own observation alone, and then allows every action."""
        seen, whole = time_step.observation, self.time_step_spec.observation
        if len(tf.nest.flatten(seen)) < len(tf.nest.flatten(whole)):
            allowed = tf.ones([batch_size(seen), *whole[MASK].shape], whole[MASK].dtype)
            time_step = time_step._replace(observation={MASK: allowed, "observation": seen})
        return super().action(time_step, policy_state, seed)

    def _action(
        self, time_step: trajectories.TimeStep, policy_state: Any, seed: Any = None
    ) -> trajectories.PolicyStep:
        fresh = tf.random.uniform([2], 0, tf.int32.max, tf.int32, seed=seed)
        decision = self._behaviour(Situation(time_step.observation, fresh, policy_state))
        leaves = specs.action_leaves(self._spaces, decision.action)
        return trajectories.PolicyStep(pack(self._spaces.own_action, leaves), decision.state)


def batch_size(observation: Any) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(observation)[0])[0]


def normal(shape: Any, seed: tf.Tensor) -> tf.Tensor:
    """`[batch, ...]` noise that follows its seed. Under XLA, stateful random ops ignore theirs."""
    return _draw(tf.random.stateless_normal, shape, seed)


def uniform(shape: Any, seed: tf.Tensor) -> tf.Tensor:
    return _draw(tf.random.stateless_uniform, shape, seed)


def _draw(distribution: Callable[..., tf.Tensor], shape: Any, seed: tf.Tensor) -> tf.Tensor:
    """On one of several devices, its slice of the noise for the whole batch."""
    replica = tf.distribute.get_replica_context()
    if replica is None or replica.num_replicas_in_sync == 1:
        return distribution(shape, seed, alg="philox")
    whole = distribution(tf.concat([[replica.num_replicas_in_sync], shape], 0), seed, alg="philox")
    return tf.gather(whole, replica.replica_id_in_sync_group)


def squashed_log_density(noise: tf.Tensor, log_std: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
    """Of `tanh(u)`, where `u` is `noise` deviations from a Gaussian's mean. Sums the last axis."""
    log_normal = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
    log_slope = 2 * (math.log(2) - u - tf.nn.softplus(-2 * u))  # log(1 - tanh(u)^2), kept finite
    return tf.reduce_sum(log_normal - log_slope, axis=-1)


def choose(fraction: tf.Tensor, choices: int) -> tf.Tensor:
    """Numbers that are uniform in [0, 1) as equally likely choices."""
    return tf.minimum(tf.cast(fraction * choices, tf.int64), choices - 1)
