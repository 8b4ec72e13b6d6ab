"""Rebuilds stacked observations from frames that replay holds once.

Sequences carry the numbers of their frames while they are shuffled and cut. Pixels move once, when
an update takes its batch.
"""

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from common.spaces import Stack


def number(items: Trajectory, stack: Stack) -> tuple[Trajectory, tf.Tensor]:
    """Splits `[items, time, ...]` into sequences of frame numbers, and the `[frames, ...]` pool.

    An item's first `count - 1` rows are there only for their frames, and are dropped. Each other
    row's observation becomes `[count]` numbers, oldest first.
    """
    outer, history = items.reward.shape, stack.count - 1
    pool = tf.reshape(items.observation, [-1, *items.observation.shape[outer.rank :]])
    own = tf.constant(np.arange(pool.shape[0], dtype=np.int32).reshape(outer))
    # A row's own step type will not do: an episode that fails at once has its FIRST marked LAST.
    same_episode = items.next_step_type != StepType.FIRST
    length = outer[1] - history
    numbers, within = [own[:, history:]], tf.constant(True)
    for start in reversed(range(history)):
        within &= same_episode[:, start : start + length]
        numbers.append(tf.where(within, own[:, start : start + length], numbers[-1]))
    rows = tf.nest.map_structure(lambda field: field[:, history:], items._replace(observation=()))
    return rows._replace(observation=tf.stack(numbers[::-1], -1)), pool


def rebuild(numbers: tf.Tensor, pool: tf.Tensor, stack: Stack) -> tf.Tensor:
    """`[..., count]` frame numbers as `[..., *observation]` stacks."""
    outer, shape = numbers.shape[:-1], pool.shape[1:].as_list()
    frames = tf.gather(pool, tf.reshape(numbers, [-1, stack.count]))
    if stack.axis:
        before = int(np.prod(shape[: stack.axis]))
        frames = tf.reshape(frames, [frames.shape[0], stack.count, before, -1])
        frames = tf.transpose(frames, [0, 2, 1, 3])
    shape[stack.axis] *= stack.count
    return tf.reshape(frames, [*outer, *shape])
