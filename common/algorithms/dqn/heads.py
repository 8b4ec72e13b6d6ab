"""Two ways for a network's outputs to hold a distribution of returns for each action."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from common.algorithms.dqn.config import Settings
from common.algorithms.shared import q_learning
from common.models import categorical
from common.spaces import Discrete, Spaces


class Head(NamedTuple):
    width: int  # Of the last layer.
    shaped: Callable[[tf.Tensor], tf.Tensor]  # Makes that layer's outputs the network's.
    ranks: Callable[[tf.Tensor], tf.Tensor]  # `[batch, actions]`, in the order of their values.
    logits: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # `[batch, atoms]`, at `[batch]` actions.
    per_action: tuple[int, int]  # As a `Network` takes it.


def make(settings: Settings, spaces: Spaces) -> Head:
    if settings.shared_distribution:
        assert isinstance(spaces.action, Discrete)
        width = categorical.ATOMS + spaces.action.n
        return Head(width, lambda x: x, _tilts, _tilted, (categorical.ATOMS, 1))
    width, shaped = q_learning.output_layer(settings, spaces, (categorical.ATOMS,))
    per_action = q_learning.per_action(settings, (categorical.ATOMS,))
    return Head(width, shaped, value, categorical.of_action, per_action)


def value(logits: tf.Tensor) -> tf.Tensor:
    return categorical.mean(logits, categorical.support())


def _tilts(outputs: tf.Tensor) -> tf.Tensor:
    return outputs[:, categorical.ATOMS :]


def _tilted(outputs: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """The state's logits, with a slope for the action.

    The mean rises with the slope, and cross-entropy is least where it equals the targets' mean.
    """
    slope = q_learning.value_of(_tilts(outputs), action)
    return outputs[:, : categorical.ATOMS] + slope[:, None] * categorical.support()
