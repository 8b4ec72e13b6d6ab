"""What is done to images: the convolutions that encode them, and random shifts."""

import math
from typing import Any

import tensorflow as tf

from common import spaces
from common.models import dense, policies
from common.spaces import Box, Space

# (filters, size, stride). These need `_LARGE_SIDE` pixels a side.
_PLANS = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "small": ((16, 4, 4), (32, 3, 2), (32, 4, 2)),  # It leaves out no pixel of 84 x 84.
}
_LARGE_SIDE = 36
_THIRD_LAYER_SIDE = 68  # Below this, the small plan's third layer would leave only 2 x 2 cells.
_TINY_PLAN = ((16, 3, 2), (32, 3, 1))
_MOST_CELLS = 256
_CONTRAST = 6.0


class _Centred(tf.keras.layers.Conv2D):
    """Filters that sum to 0, and so ignore a plain background.

    A ball of two pixels is otherwise lost in it, and the first thousands of updates learn nothing.
    """

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        centred = _CONTRAST * (kernel - tf.reduce_mean(kernel, axis=[0, 1, 2]))
        return super().convolution_op(inputs, centred)


def convolutions(space: Box, kind: str, name: str, initializers: dict[str, Any]) -> list[Any]:
    assert space.image_axes
    sides = [space.shape[axis] for axis in space.image_axes]
    large = min(sides) >= _LARGE_SIDE
    plan = list(_PLANS.get(kind, _PLANS["nature"]) if large else _TINY_PLAN)
    if large and kind == "small" and min(sides) < _THIRD_LAYER_SIDE:
        plan.pop()
    for _, size, stride in plan:
        sides = [(side - size) // stride + 1 for side in sides]
    while min(sides) >= 3 and math.prod(sides) > _MOST_CELLS:
        plan.append((64, 3, 2))  # Or a large image would make a vast dense layer.
        sides = [(side - 3) // 2 + 1 for side in sides]
    first = tf.keras.layers.Conv2D
    if large and kind == "small":
        first, initializers = _Centred, dense.he(initializers)
    return [
        (tf.keras.layers.Conv2D if index else first)(
            *each, activation="relu", name=f"{name}_conv_{index}", **initializers
        )
        for index, each in enumerate(plan)
    ]


def channels_last(space: Box, images: tf.Tensor) -> tf.Tensor:
    """`[batch, ...]` as `[batch, height, width, channels]`."""
    axes = space.image_axes
    assert axes
    rest = [axis for axis in range(len(space.shape)) if axis not in axes]
    images = tf.transpose(images, [0, *(axis + 1 for axis in (*axes, *rest))])
    height, width = (space.shape[axis] for axis in axes)
    return tf.reshape(images, [-1, height, width, space.size // (height * width)])


def shift(space: Space, observation: Any, most: int, seed: tf.Tensor) -> Any:
    """Moves each image by up to `most` pixels each way, repeating its edge (Kostrikov, 2020)."""
    values = tf.nest.flatten(observation)
    noise = policies.uniform([policies.batch_size(observation), 2], seed)
    offsets = tf.cast(policies.choose(noise, 2 * most + 1), tf.int32) - most
    for index, (_, leaf) in enumerate(spaces.leaves(space)):
        if most and isinstance(leaf, Box) and leaf.image_axes:
            shape = values[index].shape
            for which, axis in enumerate(leaf.image_axes):
                side = leaf.shape[axis]
                lines = tf.clip_by_value(tf.range(side) + offsets[:, which, None], 0, side - 1)
                values[index] = tf.gather(values[index], lines, axis=axis + 1, batch_dims=1)
            values[index] = tf.ensure_shape(values[index], shape)
    return spaces.pack(space, values)
