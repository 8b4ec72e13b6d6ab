"""Discrete, MultiDiscrete and MultiBinary actions as one table, `[batch, parts, most choices]`."""

from typing import Any

import numpy as np
import tensorflow as tf

from common.models import policies
from common.spaces import MASK, Spaces
from common.specs import actions

FORBIDDEN = -1e30  # Finite, so that a forbidden choice adds 0 to an entropy and not NaN.


class Choices:
    def __init__(self, spaces: Spaces) -> None:
        assert spaces.choices is not None
        self._spaces, self._shape = spaces, spaces.choices.shape
        self._table = actions.choice_table(spaces.choices)
        self.total = sum(spaces.choices.counts)

    def allowed(self, observation: Any) -> tf.Tensor:
        """Where a mask allows nothing, as at an episode's end, anything will do."""
        exists = tf.constant(self._table[None] >= 0)
        if self._spaces.mask is None:
            return exists
        mask = tf.cast(policies.present(observation)[MASK], tf.float32)
        flags = tf.reshape(tf.abs(mask), [-1, int(np.prod(mask.shape[1:]))])
        padded = tf.concat([flags, tf.ones_like(flags[:, :1]), tf.zeros_like(flags[:, :1])], 1)
        table = tf.gather(padded, actions.mask_table(self._spaces), axis=1)
        return (table > 0) | (exists & (tf.reduce_max(table, axis=2, keepdims=True) <= 0))

    def scores(self, flat: tf.Tensor, observation: Any) -> tf.Tensor:
        """`[batch, total]` values as the table, with what is not allowed far below the rest."""
        table = tf.gather(flat, np.maximum(self._table, 0), axis=1)
        return tf.where(self.allowed(observation), table, FORBIDDEN)

    def best(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.argmax(scores, axis=2), [-1, *self._shape])

    def at_random(self, observation: Any, seed: tf.Tensor) -> tf.Tensor:
        noise = policies.uniform([policies.batch_size(observation), self.total], seed)
        return self.best(self.scores(noise, observation))

    def sample(self, logits: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """By the Gumbel trick."""
        noise = tf.maximum(policies.uniform(tf.shape(logits), seed), 1e-20)
        return self.best(logits - tf.math.log(-tf.math.log(noise)))

    def log_prob(self, logits: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        taken = tf.one_hot(tf.reshape(action, [-1, len(self._table)]), self._table.shape[1])
        return tf.reduce_sum(taken * tf.nn.log_softmax(logits), axis=[1, 2])

    def entropy(self, logits: tf.Tensor) -> tf.Tensor:
        log_p = tf.nn.log_softmax(logits)
        return -tf.reduce_sum(tf.exp(log_p) * tf.maximum(log_p, -100.0), axis=[1, 2])
