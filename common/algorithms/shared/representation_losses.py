"""The extra losses on an encoder. Each gives one number for each sequence of a batch."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

TEMPERATURE = 0.1  # Of the contrastive losses' cosines.
QUANTILES = 5
_TINY = 1e-12

# `[batch, features]` and a one-hot action -> `[batch]` rewards, and predicted features
Model = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
Head = Callable[[tf.Tensor], tf.Tensor]


class Steps(NamedTuple):
    """The logged steps that follow each observation, as far as the end of its episode."""

    z: tf.Tensor  # `[batch, features]`, of the observation.
    z_last: tf.Tensor  # Of the one that the last step led to. No gradient passes through it.
    actions: tf.Tensor  # `[batch, time, actions]`, one-hot, and all 0 after the episode.
    rewards: tf.Tensor  # `[batch, time]`
    discounts: tf.Tensor  # `[batch, time]`, without gamma.
    gamma: float

    @property
    def is_step(self) -> tf.Tensor:
        return tf.reduce_sum(self.actions, axis=2)

    def returns(self, value: Head) -> list[tf.Tensor]:
        """From each time on: the logged rewards, and then the value of where they led."""
        returns = [tf.stop_gradient(value(self.z_last))]
        for t in reversed(range(self.rewards.shape[1])):
            longer = self.rewards[:, t] + self.gamma * self.discounts[:, t] * returns[0]
            returns.insert(0, tf.where(self.is_step[:, t] > 0, longer, returns[0]))
        return returns[:-1]

    def others(self) -> tf.Tensor:
        """`[batch, batch]`: 1 where the column is another sequence, and holds a step."""
        return (1 - tf.eye(self.z.shape[0])) * self.is_step[:, 0]


def deepmdp(steps: Steps, model: Model) -> tf.Tensor:
    """Gelada et al. (2019): the features predict the reward and the next features."""
    reward, z_next = model(_spread_out(steps.z), steps.actions[:, 0])
    error = z_next - _spread_out(steps.z_last)
    return (reward - steps.rewards[:, 0]) ** 2 + tf.reduce_mean(error**2, 1)


def vpn(steps: Steps, model: Model, value: Head) -> tf.Tensor:
    """Oh et al. (2017): rolled forward by the logged actions, they predict rewards and values."""
    z, errors = steps.z, []
    for t, return_t in enumerate(steps.returns(value)):
        reward, change = model(z, steps.actions[:, t])
        errors.append((reward - steps.rewards[:, t]) ** 2 + (value(z) - return_t) ** 2)
        z += change
    return tf.reduce_sum(tf.stack(errors, 1) * steps.is_step, 1)


def cssc(steps: Steps, embed: Head) -> tf.Tensor:
    """Liu et al. (2020): states in which the same action was taken lie together."""
    return _by_class(steps, embed, steps.actions[:, 0])


def pse(steps: Steps, embed: Head) -> tf.Tensor:
    """Agarwal et al. (2021): a state lies by those whose later actions are most like its own."""
    differ = tf.reduce_sum((steps.actions[:, None] - steps.actions[None]) ** 2, 3) / 2
    distance = tf.reduce_sum(differ * [steps.gamma**t for t in range(differ.shape[2])], 2)
    others, likeness = steps.others(), tf.exp(-distance)
    most = tf.reduce_max(others * likeness, 1, keepdims=True)
    nearest = others * tf.cast(likeness >= most * (1 - 1e-5), tf.float32)
    odds = tf.exp(_logits(embed(steps.z)))
    pulled = tf.reduce_sum(nearest * likeness * odds, 1)
    pushed = tf.reduce_sum((others - nearest) * (1 - likeness) * odds, 1)
    return tf.math.log1p(pushed / (pulled + _TINY))


def gsf(steps: Steps, embed: Head, value: Head) -> tf.Tensor:
    """Mazoure et al. (2022): states whose returns are in the same quantile lie together."""
    returns, is_step = steps.returns(value)[0], steps.is_step[:, 0]
    below = tf.reduce_sum(tf.cast(returns < returns[:, None], tf.float32) * is_step, 1)
    quantile = tf.cast(QUANTILES * below / tf.maximum(tf.reduce_sum(is_step), 1), tf.int32)
    value_loss = (value(tf.stop_gradient(steps.z)) - returns) ** 2
    return _by_class(steps, embed, tf.one_hot(quantile, QUANTILES)) + value_loss


def _spread_out(z: tf.Tensor) -> tf.Tensor:
    """With a variance of 1 over the batch, or the same features for all would be easiest."""
    z -= tf.reduce_mean(z, 0)
    return z * tf.math.rsqrt(tf.reduce_mean(z**2) + 1e-8)


def _by_class(steps: Steps, embed: Head, classes: tf.Tensor) -> tf.Tensor:
    """The cross-entropy of picking each other member of its class, from all the others."""
    others, logits = steps.others(), _logits(embed(steps.z))
    log_p = logits - tf.math.log(tf.reduce_sum(others * tf.exp(logits), 1, keepdims=True) + _TINY)
    alike = others * tf.matmul(classes, classes, transpose_b=True)
    return -tf.reduce_sum(alike * log_p, 1) / tf.maximum(tf.reduce_sum(alike, 1), 1)


def _logits(embeddings: tf.Tensor) -> tf.Tensor:
    unit = tf.math.l2_normalize(embeddings, 1)
    return tf.matmul(unit, unit, transpose_b=True) / TEMPERATURE


# Each loss, and the heads that it takes.
LOSSES: dict[str, tuple[Callable[..., tf.Tensor], tuple[str, ...]]] = {
    "deepmdp": (deepmdp, ("model",)),
    "vpn": (vpn, ("model", "value")),
    "cssc": (cssc, ("embed",)),
    "pse": (pse, ("embed",)),
    "gsf": (gsf, ("embed", "value")),
}
