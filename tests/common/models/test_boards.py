import numpy as np
import pytest
import tensorflow as tf

from common.models import boards, dense
from common.spaces import Box


@pytest.mark.parametrize(
    ("shape", "to_channels_last"),
    [
        ((6, 7, 2), lambda x: x),
        ((7, 7, 17), lambda x: x),
        ((3, 5, 6), lambda x: np.moveaxis(x, 1, 3)),
        ((9, 9), lambda x: x[..., None]),
    ],
)
def test_the_windows_are_a_convolution(shape, to_channels_last):
    random = np.random.default_rng(0)
    layer = boards.Windows(Box(shape, "int8"), "own", dense.initializers(random))
    given = random.normal(size=(3, *shape)).astype(np.float32)
    found = tf.function(layer, jit_compile=True)(given)
    kernel = layer.kernel.numpy().reshape(4, 4, -1, layer.units)
    expected = tf.nn.relu(tf.nn.conv2d(to_channels_last(given), kernel, 1, "VALID"))
    np.testing.assert_allclose(found, tf.reshape(expected, found.shape), atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 3, 2), (42,), (9, 9, 17), (6, 40)])
def test_what_is_too_small_too_large_or_an_image_is_no_board(shape):
    assert Box(shape, "int8").board_axes is None
