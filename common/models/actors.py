"""The stochastic policy that the offline learners train, for any kind of action."""

import math
from typing import Any

import tensorflow as tf

from common.base import seeds
from common.models import networks, policies
from common.models.choices import Choices
from common.models.normalizer import Normalizer
from common.spaces import Box, Spaces

# A logged action is often exact, or on a bound. Either would have a density without limit.
_LOG_STD_RANGE, _LARGEST_UNIT = (-3.0, 1.5), 0.995


class Categorical:
    def __init__(self, choices: Choices, logits: tf.Tensor) -> None:
        self._choices, self.logits = choices, logits

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        """Of a logged action, which a mask may have forbidden."""
        return tf.maximum(self._choices.log_prob(self.logits, action), -100.0)

    def probabilities(self) -> tf.Tensor:
        """`[batch, actions]`, of a Discrete space."""
        return tf.nn.softmax(self.logits[:, 0])

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        return self._choices.sample(self.logits, seed)

    def mode(self) -> tf.Tensor:
        return self._choices.best(self.logits)


class SquashedGaussian:
    """Over `[batch, size]` actions in [-1, 1]. Only `log_prob` takes more than one component."""

    def __init__(self, outputs: tf.Tensor) -> None:
        """`outputs` are `[batch, components, 1 + 2 * size]`: a logit, means and spreads."""
        (low, high), self._logits = _LOG_STD_RANGE, outputs[:, :, 0]
        self._mean, spread = tf.split(outputs[:, :, 1:], 2, axis=2)
        self._log_std = low + (high - low) * tf.sigmoid(spread)

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        u = tf.atanh(tf.clip_by_value(action, -_LARGEST_UNIT, _LARGEST_UNIT))[:, None]
        each = policies.squashed_log_density(
            (u - self._mean) / tf.exp(self._log_std), self._log_std, u
        )
        return tf.reduce_logsumexp(tf.nn.log_softmax(self._logits) + each, axis=1)

    def samples(self, count: int, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`[batch, count, size]` actions, through which gradients pass, and their log-densities."""
        noise = policies.normal([tf.shape(self._mean)[0], count, self._mean.shape[2]], seed)
        u = self._mean + tf.exp(self._log_std) * noise
        return tf.tanh(u), policies.squashed_log_density(noise, self._log_std, u)

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        return self.samples(1, seed)[0][:, 0]

    def mode(self) -> tf.Tensor:
        return tf.tanh(self._mean[:, 0])


class Actor:
    """Called with observations, it gives a distribution over actions as critics take them."""

    def __init__(
        self,
        settings: networks.Architecture,
        spaces: Spaces,
        seed: int,
        name: str,
        normalizer: Normalizer,
        components: int = 1,
    ) -> None:
        space, own = spaces.action, seeds.derive(seed, name)
        self._choices = None if isinstance(space, Box) else Choices(spaces)
        self._shape = [-1, components, 1 + 2 * math.prod(space.shape)]
        width = self._choices.total if self._choices else math.prod(self._shape[1:])
        self.network = networks.Network(settings, spaces, normalizer, width, lambda x: x, own, name)

    def __call__(self, observation: Any, *, training: bool = False) -> Any:
        outputs, _ = self.network(observation, training=training)
        if self._choices is None:
            return SquashedGaussian(tf.reshape(outputs, self._shape))
        return Categorical(self._choices, self._choices.scores(outputs, observation))


def for_critics(spaces: Spaces, action: tf.Tensor) -> tf.Tensor:
    """Choices as they are, and a Box's actions as `[batch, size]` in [-1, 1]."""
    if not isinstance(space := spaces.action, Box):
        return action
    return tf.reshape(networks.to_unit(space, action), [-1, space.size])


def for_environment(spaces: Spaces, action: tf.Tensor) -> tf.Tensor:
    return networks.from_unit(spaces.action, action) if isinstance(spaces.action, Box) else action
