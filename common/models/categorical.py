"""Returns as distributions over evenly spaced atoms (Bellemare et al., 2017)."""

import tensorflow as tf

ATOMS, LARGEST = 51, 5.0  # Of the `normalized` recipes, whose rewards are scaled to fit.


def support() -> tf.Tensor:
    return tf.linspace(-LARGEST, LARGEST, ATOMS)


def mean(logits: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    """`[..., atoms]` logits as `[...]` values."""
    return tf.reduce_sum(tf.nn.softmax(logits) * z, axis=-1)


def of_action(logits: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """`[batch, actions, atoms]` logits at `[batch]` actions."""
    return tf.reduce_sum(logits * tf.one_hot(action, logits.shape[1])[:, :, None], axis=1)


def project(returns: tf.Tensor, p: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    """Shares the mass `p` at each of `[batch, atoms]` returns between its two nearest atoms."""
    returns = tf.clip_by_value(returns, z[0], z[-1])
    distance = tf.abs(returns[:, None, :] - z[None, :, None]) / (z[1] - z[0])
    return tf.reduce_sum(tf.nn.relu(1 - distance) * p[:, None, :], axis=2)


def loss(wanted: tf.Tensor, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The `[batch]` cross-entropy, and the KL divergence, which is 0 where they agree."""
    cross_entropy = -tf.reduce_sum(tf.stop_gradient(wanted) * tf.nn.log_softmax(logits), axis=1)
    entropy = -tf.reduce_sum(wanted * tf.math.log(tf.maximum(wanted, 1e-30)), axis=1)
    return cross_entropy, tf.nn.relu(cross_entropy - entropy)
