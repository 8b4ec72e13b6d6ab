"""The layers that turn one part of an observation into features."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from common.models import boards, images, sets
from common.spaces import Box, Items, Leaf

_MOST_ONE_HOT, _EMBEDDING_SIZE = 1024, 32


def layers_for(space: Leaf, name: str, seeded: dict, settings: Any) -> list[Any]:
    keras = tf.keras.layers
    if isinstance(space, Items):
        return [sets.Encoder(space, f"{name}_items", seeded)]
    if not isinstance(space, Box):
        if max(space.counts) <= _MOST_ONE_HOT:
            return []
        size, initial = sum(space.counts), seeded["bias_initializer"]
        return [keras.Embedding(size, _EMBEDDING_SIZE, initial, name=f"{name}_embedding")]
    if settings.network == "auto" and space.image_axes:
        return images.convolutions(space, settings.convolutions, name, seeded)
    if settings.network == "auto" and settings.convolutions == "board" and space.board_axes:
        return [boards.Windows(space, name, seeded)]
    return []


def encode(
    space: Leaf, layers: Sequence[Any], value: tf.Tensor, raw: tf.Tensor, *, in_update: bool
) -> Any:
    """`[batch, ...]` values as `[batch, features]` floats. They were `raw` before normalising."""
    if isinstance(space, Items):
        return layers[0](sets.Parts.of(space, value))
    if isinstance(space, Box):
        first = layers[0] if layers and in_update else None
        if isinstance(first, images.First) and first.takes_bytes(space, raw):
            value, layers = first.of_bytes(space, raw), layers[1:]
        elif layers and space.image_axes:
            value = images.channels_last(space, value)
    else:
        value = tf.cast(tf.reshape(value, [-1, len(space.counts)]), tf.int32)
        if layers:
            value += np.cumsum(space.counts, dtype=np.int32) - np.array(space.counts, np.int32)
        elif not getattr(space, "binary", False):
            value = tf.one_hot(value, max(space.counts))
    for layer in layers:
        value = layer(value)
    return rows(value)


def rows(value: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reshape(value, [-1, math.prod(value.shape[1:])]), tf.float32)
