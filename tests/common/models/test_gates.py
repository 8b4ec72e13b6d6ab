import numpy as np
import pytest
import tensorflow as tf

from common.algorithms.declaration import AlgorithmSettings
from common.models import networks, normalized, optimizers
from common.spaces import Box, Discrete, Spaces


def error_among_noise(*, gated):
    """Of a network that learns the product of two of its 100 inputs, and its first layer."""
    settings = AlgorithmSettings(hidden_sizes=(32, 32), gate_inputs=gated)
    spaces, layers = Spaces(Box((100,), "float32"), Discrete(2)), normalized.layers(tracks=True)
    network = networks.Network(settings, spaces, None, 1, lambda x: x[:, 0], 0, "n", layers=layers)
    adam = optimizers.make("adam", 2e-3, None)
    optimizers.build(adam, network.trainable_variables)

    @tf.function(autograph=False)
    def update(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((network(x, training=True)[0] - x[:, 0] * x[:, 1]) ** 2)
        adam.minimize(loss, network.trainable_variables, tape=tape)
        return loss

    batches = np.random.default_rng(0).standard_normal((600, 64, 100), np.float32)
    return np.mean([update(each) for each in batches][-50:]), network


@pytest.mark.slow
def test_useless_inputs_fade_and_cost_less():
    (plain, _), (gated, network) = (error_among_noise(gated=each) for each in (False, True))
    factors = network.gates(tf.ones([1, 100]))[0].numpy()
    assert factors[:2].min() > 10 * np.median(factors) > 0
    assert gated < plain / 2
