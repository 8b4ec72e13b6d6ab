"""The convolution for the board of a game."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from common.models import dense
from common.spaces import Box

_SIDE, _FILTERS = 4, 128


class Windows(dense.Dense):
    """One dense layer for every 4 x 4 cells of a board, since XLA on a CPU convolves slowly."""

    def __init__(self, space: Box, name: str, initializers: dict[str, Any]) -> None:
        assert space.board_axes
        super().__init__(_FILTERS, "relu", name=f"{name}_windows", **dense.he(initializers))
        places = np.arange(space.size, dtype=np.int32).reshape(space.shape)
        places = np.moveaxis(places, space.board_axes, (0, 1))
        windows = np.lib.stride_tricks.sliding_window_view(
            places, (_SIDE, _SIDE, *places.shape[2:])
        )
        self._places = windows.reshape(math.prod(windows.shape[:2]), -1)  # `[windows, values]`

    def build(self, _shape: tf.TensorShape) -> None:
        super().build(self._places.shape)
        self.input_spec = None

    def call(self, boards: tf.Tensor) -> tf.Tensor:
        """`[batch, ...]` to `[batch, windows, filters]`."""
        windows, values = self._places.shape
        cells = tf.reshape(boards, [-1, math.prod(boards.shape[1:])])
        seen = tf.gather(cells, self._places.ravel(), axis=1)
        return tf.reshape(super().call(tf.reshape(seen, [-1, values])), [-1, windows, _FILTERS])
