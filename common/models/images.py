"""What is done to images: the convolutions that encode them, and random shifts."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from common import spaces
from common.base.registry import SMALL_CONVOLUTIONS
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
_CONTRAST, _MOTION = 6.0, 3.0
_BLOCK = 4  # The first stride of each of `_PLANS`.


class First(tf.keras.layers.Conv2D):
    """The first convolution of a large image, which takes its pixels four at a time.

    The filters of the small kinds sum to 0, and so ignore a plain background. A ball of two pixels
    is otherwise lost in it, and the first thousands of updates learn nothing. Those of `motion`
    also weigh the differences between channels more, which in a stack of frames is what moves.
    """

    def __init__(self, *plan: int, kind: str, **options: Any) -> None:
        super().__init__(*plan, **options)
        self.kind = kind

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return super().convolution_op(inputs, self._filters(kernel))

    def _filters(self, kernel: tf.Tensor) -> tf.Tensor:
        if self.kind not in SMALL_CONVOLUTIONS:
            return kernel
        if self.kind == "motion":
            still = tf.reduce_mean(kernel, axis=2, keepdims=True)
            kernel = still + _MOTION * (kernel - still)
        return _CONTRAST * (kernel - tf.reduce_mean(kernel, axis=[0, 1, 2]))

    def takes_bytes(self, space: Box, raw: tf.Tensor) -> bool:
        """Whether `of_bytes` applies within an update. It is for oneDNN on a CPU."""
        assert space.image_axes
        whole = not any(space.shape[axis] % _BLOCK for axis in space.image_axes)
        plain = raw.dtype == tf.uint8 and not space.unscaled and whole
        traced = tf.inside_function() and raw.shape[0] is not None
        return plain and traced and "CPU" in self.kernel.device and not dense.under_xla()

    def of_bytes(self, space: Box, raw: tf.Tensor) -> tf.Tensor:
        """The layer's output, from observations that nothing has cast, scaled or transposed.

        oneDNN is slow with few channels, so each block of 4 x 4 pixels becomes one cell with many.
        XLA makes those cells in one pass, in an eighth of the time that three separate ops take.
        """
        assert space.image_axes
        rows, columns = space.image_axes
        outer, inner = math.prod(space.shape[:rows]), math.prod(space.shape[columns + 1 :])
        high, wide = space.shape[rows] // _BLOCK, space.shape[columns] // _BLOCK
        blocks = tf.reshape(raw, [-1, outer, high, _BLOCK, wide, _BLOCK * inner])
        cells = tf.reshape(_by_cell(blocks, self.compute_dtype), [raw.shape[0], high, wide, -1])
        span = self.kernel_size[0] // _BLOCK
        kernel = tf.reshape(
            self._filters(tf.cast(self.kernel, tf.float32)) / space.peak,
            [span, _BLOCK, span, _BLOCK, outer, inner, -1],
        )
        kernel = tf.reshape(
            tf.transpose(kernel, [0, 2, 4, 1, 3, 5, 6]), [span, span, -1, self.filters]
        )
        kernel, bias = (tf.cast(each, cells.dtype) for each in (kernel, self.bias))
        return self.activation(tf.nn.bias_add(tf.nn.conv2d(cells, kernel, 1, "VALID"), bias))


@tf.function(jit_compile=True, autograph=False)
def _by_cell(blocks: tf.Tensor, dtype: str) -> tf.Tensor:
    """With the reshape in here too, XLA would divide to find each pixel, which is slow."""
    return tf.cast(tf.transpose(blocks, [0, 2, 4, 1, 3, 5]), dtype)


def convolutions(space: Box, kind: str, name: str, initializers: dict[str, Any]) -> list[Any]:
    assert space.image_axes
    sides = [space.shape[axis] for axis in space.image_axes]
    large = min(sides) >= _LARGE_SIDE
    small = large and kind in SMALL_CONVOLUTIONS
    plan = list(_PLANS["small" if small else "nature"] if large else _TINY_PLAN)
    if small and min(sides) < _THIRD_LAYER_SIDE:
        plan.pop()
    for _, size, stride in plan:
        sides = [(side - size) // stride + 1 for side in sides]
    while min(sides) >= 3 and math.prod(sides) > _MOST_CELLS:
        plan.append((64, 3, 2))  # Or a large image would make a vast dense layer.
        sides = [(side - 3) // 2 + 1 for side in sides]
    options = {"activation": "relu", **(dense.he(initializers) if large else initializers)}
    return [
        First(*each, kind=kind, name=f"{name}_conv_0", **options)
        if large and not index
        else tf.keras.layers.Conv2D(*each, name=f"{name}_conv_{index}", **options)
        for index, each in enumerate(plan)
    ]


def is_nature(layers: Sequence[Any]) -> bool:
    return any(isinstance(each, First) and each.kind not in SMALL_CONVOLUTIONS for each in layers)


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
            values[index] = _moved(values[index], offsets, leaf.image_axes)
    return spaces.pack(space, values)


@tf.function(jit_compile=True, autograph=False)
def _moved(images: tf.Tensor, offsets: tf.Tensor, axes: tuple[int, int]) -> tf.Tensor:
    """Without XLA, a gather copies each pixel by itself, and takes up to seven times as long."""
    shape = images.shape
    for which, axis in enumerate(axes):
        side = shape[axis + 1]
        lines = tf.clip_by_value(tf.range(side) + offsets[:, which, None], 0, side - 1)
        images = tf.gather(images, lines, axis=axis + 1, batch_dims=1)
    return tf.ensure_shape(images, shape)
