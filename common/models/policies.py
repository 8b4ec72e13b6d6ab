"""An algorithm's policies, and the noise that they and its updates draw."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tf_agents import trajectories
from tf_agents.policies import TFPolicy

from common.models import specs
from common.spaces import Spaces

# (`[batch, ...]` observations, a stateless seed of shape `[2]`) -> `[batch, ...]` actions
Act = Callable[[Any, tf.Tensor], tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Policies:
    """Three ways to act on one list of variables, so that any checkpoint loads into each."""

    variables: tuple[tf.Variable, ...]
    policy: Act  # What the algorithm learns.
    greedy: Act  # What is exported.
    collect: Act  # What explores.
    # `collect`, with the algorithm's policy_info beside the action.
    collect_with_info: Callable[[Any, tf.Tensor], tuple[tf.Tensor, Any]] | None = None
    # `collect`, for a batch that starts at this number among all the run's environments.
    collect_from: Callable[[int], Act] | None = None
    evaluation: Act | None = None  # What is evaluated, if that is not `greedy`.
    network: Any = None
    encoder: Any = None  # If `network` takes its features, and not observations.
    unshared: tuple[tf.Variable, ...] = ()  # Acting needs these too, but each actor has its own.
    normalizer: Any = None  # The learner updates it after each call.
    # Variables that follow the run's progress: each with its value at a number of steps.
    schedules: Sequence[tuple[tf.Variable, Callable[[int], float]]] = ()


class FunctionPolicy(TFPolicy):
    """An `Act` as a TF-Agents policy."""

    def __init__(self, spaces: Spaces, act: Act, variables: Sequence[tf.Variable]) -> None:
        super().__init__(specs.time_step_spec(spaces), specs.action_spec(spaces), clip=False)
        self._act = act
        self._policy_variables = tuple(variables)

    def _action(
        self, time_step: trajectories.TimeStep, policy_state: Any, seed: Any = None
    ) -> trajectories.PolicyStep:
        fresh = tf.random.uniform([2], 0, tf.int32.max, tf.int32, seed=seed)
        return trajectories.PolicyStep(self._act(time_step.observation, fresh), policy_state)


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


def choose(fraction: tf.Tensor, choices: int) -> tf.Tensor:
    """Numbers that are uniform in [0, 1) as equally likely choices."""
    return tf.minimum(tf.cast(fraction * choices, tf.int64), choices - 1)
