"""Returns as distributions over evenly spaced atoms (Bellemare et al., 2017)."""

import numpy as np
import tensorflow as tf

ATOMS, LARGEST = 51, 5.0  # Of the `normalized` recipes, whose rewards are scaled to fit.


def support(low: float = -LARGEST, high: float = LARGEST, atoms: int = ATOMS) -> tf.Tensor:
    """A constant, because `tf.linspace` traces as dozens of ops."""
    return tf.constant(np.linspace(low, high, atoms), tf.float32)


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


def moved(p: tf.Tensor, shift: tf.Tensor, factor: tf.Tensor, *, on_cpu: bool) -> tf.Tensor:
    """`project` for the returns `shift + factor * support()`, with both `[batch]`, factor >= 0.

    A CPU is faster with running sums. An accelerator's products are too coarse for them.
    """
    shift, factor = shift[:, None], factor[:, None]
    if not on_cpu:
        return project(shift + factor * support(), p, support())
    # In units of atoms, the mass of atom j lands at first + factor * j.
    j, factor = np.arange(ATOMS, dtype=np.float32), tf.maximum(factor, 1e-9)
    first = (shift + LARGEST * (1 - factor)) * (ATOMS - 1) / (2 * LARGEST)
    below = tf.cast(tf.clip_by_value(tf.math.ceil((j - first) / factor), 0, ATOMS), tf.int32)
    before = np.triu(np.ones((ATOMS, ATOMS + 1), np.float32), 1)
    mass, moment = (
        tf.gather(p @ each, below, batch_dims=1) for each in (before, before * j[:, None])
    )
    # Atoms 0 to i get all that lands below i, and a share of what lands between i and i + 1.
    between, its_moment = (each[:, 1:] - each[:, :-1] for each in (mass, moment))
    up_to = mass[:, :-1] + (j[1:] - first) * between - factor * its_moment
    return tf.pad(up_to, [[0, 0], [0, 1]], constant_values=1) - tf.pad(up_to, [[0, 0], [1, 0]])


def loss(wanted: tf.Tensor, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The `[batch]` cross-entropy, and the KL divergence, which is 0 where they agree."""
    cross_entropy = -tf.reduce_sum(tf.stop_gradient(wanted) * tf.nn.log_softmax(logits), axis=1)
    entropy = -tf.reduce_sum(wanted * tf.math.log(tf.maximum(wanted, 1e-10)), axis=1)
    return cross_entropy, tf.nn.relu(cross_entropy - entropy)
