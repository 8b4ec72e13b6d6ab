"""A network of your own, before the algorithm's hidden layers.

chorus train --imports=my_network.py --env=CartPole-v1 --set algorithm.network=layer_norm ...
"""

import tensorflow as tf

import chorus


def layer_norm(observation_spec: tf.TensorSpec) -> tf.keras.layers.Layer:
    layers = tf.keras.layers
    return tf.keras.Sequential([layers.Dense(64), layers.LayerNormalization(), layers.ReLU()])


chorus.register_network("layer_norm", layer_norm)
