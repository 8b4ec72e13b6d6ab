"""Exploration that lasts several steps, and so gets further than fresh noise at each would."""

import numpy as np
import tensorflow as tf

from common.base import schedules


def steps(fraction: tf.Tensor, longest: int) -> tf.Tensor:
    """Numbers that are uniform in [0, 1) as lengths of 1 to `longest` steps, as floats."""
    below = np.cumsum(schedules.hold_chances(longest))[:-1].astype(np.float32)
    return 1 + tf.reduce_sum(tf.cast(fraction[:, None] >= below, tf.float32), axis=1)
