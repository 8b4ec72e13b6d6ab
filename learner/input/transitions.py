"""The one step between replay and every algorithm: items in, n-step transitions out."""

import numpy as np
import tensorflow as tf
from tf_agents import trajectories
from tf_agents.trajectories import StepType, TimeStep, Trajectory

from common.algorithms.training import Unroll


def unpack(items: Trajectory, pack: int) -> Trajectory:
    """`[items, time, pack, ...]` to `[items * pack, time, ...]`.

    The sequences of one item were collected at the same moment, so a fixed shuffle spreads them
    over the batches of a call.
    """
    if pack == 1:
        return items
    count, length = items.reward.shape[:2]
    order = np.random.default_rng(0).permutation(count * pack)

    def rearrange(field: tf.Tensor) -> tf.Tensor:
        by_column = tf.transpose(field, [0, 2, 1, *range(3, field.shape.rank)])
        return tf.gather(tf.reshape(by_column, [count * pack, length, *field.shape[3:]]), order)

    return tf.nest.map_structure(rearrange, items)


def n_step(
    sequences: Trajectory, gamma: float, single_steps: tf.Tensor | bool = False
) -> tuple[trajectories.Transition, tf.Tensor]:
    """`[batch, n + 1, ...]` sequences to `[batch, ...]` transitions, and their `[batch]` weights.

    A sequence is cut where its first episode ends, so a transition spans k <= n steps:

        reward   = sum over t < k of gamma^t * discount_0 * ... * discount_(t-1) * r_t
        discount = gamma^(k-1) * discount_0 * ... * discount_(k-1)

    The agent supplies the last gamma. Termination has a discount of 0; truncation keeps 1, and so
    bootstraps from the episode's real final observation. A sequence that starts on that final
    observation holds no step, and gets a weight of 0. With `single_steps`, k is at most 1.

    TF-Agents' own conversion runs on into the next episode after a truncation.
    """
    n = sequences.reward.shape[1] - 1
    reward, discount = tf.zeros_like(sequences.reward[:, 0]), tf.ones_like(sequences.reward[:, 0])
    steps = tf.zeros_like(sequences.step_type[:, 0])
    within = tf.ones_like(steps, tf.bool)
    for t in range(n):
        within &= sequences.step_type[:, t] != StepType.LAST
        carried = discount * (gamma if t else 1.0)
        reward = tf.where(within, reward + carried * sequences.reward[:, t], reward)
        discount = tf.where(within, carried * sequences.discount[:, t], discount)
        steps += tf.cast(within, steps.dtype)
        within &= tf.logical_not(single_steps)

    first = tf.nest.map_structure(lambda field: field[:, 0], sequences)
    step_type, observation = tf.nest.map_structure(
        lambda field: tf.gather(field, steps, batch_dims=1),
        (sequences.step_type, sequences.observation),
    )
    transition = trajectories.Transition(
        TimeStep(first.step_type, tf.zeros_like(reward), tf.ones_like(reward), first.observation),
        trajectories.PolicyStep(first.action, (), first.policy_info),
        TimeStep(step_type, reward, discount, observation),
    )
    return transition, tf.cast(steps > 0, tf.float32)


def unroll(
    sequences: Trajectory, n: int, gamma: float, single_steps: tf.Tensor | bool = False
) -> tuple[Unroll, tf.Tensor]:
    """`[batch, time, ...]` sequences with the transition from each row, and `[batch]` weights."""
    batch, length = sequences.reward.shape
    numbers = tf.broadcast_to(tf.range(length), [batch, length])
    windows = tf.nest.map_structure(
        lambda field: tf.reshape(
            tf.stack([field[:, t : length - n + t] for t in range(n + 1)], 2),
            [-1, n + 1, *field.shape[2:]],
        ),
        sequences._replace(observation=numbers, policy_info=()),
    )
    steps, is_step = tf.nest.map_structure(
        lambda field: tf.reshape(field, [batch, length - n, *field.shape[1:]]),
        n_step(windows, gamma, single_steps),
    )
    return Unroll(sequences, steps, is_step), tf.reduce_max(is_step, 1)
