"""Optimisers that trace quickly and take their learning rate from the config on a resume."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf


def make(name: str, learning_rate: float, clipping: float | None) -> Any:
    """It clips each variable's gradient. An agent would do so before the devices' are summed."""
    # The legacy classes apply one fused op a variable, and SacAgent converts to them anyway.
    legacy = tf.keras.optimizers.legacy

    def rate() -> float:
        # A number would become a variable, and a checkpoint would bring back its old value.
        return learning_rate

    if name == "rmsprop":
        return legacy.RMSprop(rate, rho=0.95, epsilon=1e-5, centered=True, clipnorm=clipping)
    return {"adam": legacy.Adam, "sgd": legacy.SGD}[name](rate, clipnorm=clipping)


def build(optimizer: Any, variables: Sequence[tf.Variable]) -> None:
    """Creates the slots now: creating them in the train step would have it traced twice."""
    optimizer._create_all_weights(variables)
