"""What a trained policy would do in each logged situation."""

from typing import Any

import numpy as np
import tensorflow as tf

from common import spaces
from common.models.policies import Behaviour, Policies, Situation

_ROWS = 8192  # In one call.


def remembers(policies: Policies) -> bool:
    return bool(Behaviour.of(policies.greedy).state_size)


def greedy_actions(policies: Policies, observation: Any) -> np.ndarray:
    """`[rows, ...]`, as replay holds them."""
    greedy = Behaviour.of(policies.greedy)

    def from_row(start: int) -> np.ndarray:
        rows = tf.nest.map_structure(lambda x: tf.constant(x[start : start + _ROWS]), observation)
        return greedy(Situation(rows, tf.constant([0, start], tf.int64))).action.numpy()

    count = len(spaces.flatten(observation)[0])
    return np.concatenate(list(map(from_row, range(0, count, _ROWS))))
