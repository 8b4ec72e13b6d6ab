"""How strongly a learner from replay copies demonstrations, as its run goes on."""

from typing import Any

import tensorflow as tf

from common.algorithms.training import Training
from common.specs.rows import LOGGED


def weights(batch: Any, training: Training) -> tf.Tensor:
    """`[batch]`: 0 for its own steps. For logged ones it is 1 at first, and then fades.

    It halves in as many updates as the run first made on the logs alone, so that the policy can
    leave the logged one behind.
    """
    first = training.imitation_updates
    halvings = tf.nn.relu(tf.cast(training.train_step, tf.float32) / first - 1)
    return batch.action_step.info[LOGGED] * 0.5 ** tf.minimum(halvings, 60.0)
