"""The stochastic policy that the offline learners train, for any kind of action."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from common.base import seeds
from common.models import networks, policies
from common.models.batch_moments import BatchMoments
from common.models.choices import Choices
from common.models.normalizer import Normalizer
from common.spaces import Box, Mixed, Spaces

# A logged action is often exact, or on a bound. Either would have a density without limit.
_LOG_STD_RANGE, _LARGEST_UNIT = (-3.0, 1.5), 0.995
_DECAY = 1e-3
_LEAST_DEVIATION = 1e-6  # Of an action that the logs never vary.
# Logs try several actions in a situation if a clone misses this share of their choices, or their
# continuous values by this many deviations on average.
_VARIED_CHOICES, _VARIED_VALUES = 0.05, 0.4


class Categorical:
    def __init__(self, choices: Choices, logits: tf.Tensor) -> None:
        self._choices, self.logits = choices, logits

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        """Of a logged action, which a mask may have forbidden."""
        return tf.maximum(self._choices.log_prob(self.logits, action), -100.0)

    def cloning_loss(self, action: tf.Tensor) -> tf.Tensor:
        return -self.log_prob(action)

    def misfit(self, action: tf.Tensor) -> tf.Tensor:
        """`[batch]`, for logged actions. Its mean is 1 or more if the logs try several."""
        differs = tf.reshape(tf.not_equal(self.mode(), action), [-1, self.logits.shape[1]])
        return tf.reduce_max(tf.cast(differs, tf.float32), 1) / _VARIED_CHOICES

    def probabilities(self) -> tf.Tensor:
        """`[batch, actions]`, of a Discrete space."""
        return tf.nn.softmax(self.logits[:, 0])

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        return self._choices.sample(self.logits, seed)

    def mode(self) -> tf.Tensor:
        return self._choices.best(self.logits)


class SquashedGaussian:
    """Over `[batch, size]` actions in [-1, 1]. Only `log_prob` takes more than one component."""

    def __init__(self, outputs: tf.Tensor, origin: Any = 0.0, unit: Any = 1.0) -> None:
        """`outputs` are `[batch, components, 1 + 2 * size]`: a logit, means and spreads.

        The last two count in `unit`s from `origin`, before the squashing.
        """
        (low, high), self._logits = _LOG_STD_RANGE, outputs[:, :, 0]
        mean, spread = tf.split(outputs[:, :, 1:], 2, axis=2)
        self._mean, self._unit = origin + unit * mean, unit
        self._log_std = tf.math.log(unit) + low + (high - low) * tf.sigmoid(spread)

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        u = _unsquashed(action)[:, None]
        each = policies.squashed_log_density(
            (u - self._mean) / tf.exp(self._log_std), self._log_std, u
        )
        return tf.reduce_logsumexp(tf.nn.log_softmax(self._logits) + each, axis=1)

    def cloning_loss(self, action: tf.Tensor) -> tf.Tensor:
        return -self.log_prob(action)

    def misfit(self, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.abs(self._errors(action)), 1) / _VARIED_VALUES

    def _errors(self, action: tf.Tensor) -> tf.Tensor:
        return (_unsquashed(action) - self._mean[:, 0]) / self._unit

    def samples(self, count: int, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`[batch, count, size]` actions, through which gradients pass, and their log-densities."""
        noise = policies.normal([tf.shape(self._mean)[0], count, self._mean.shape[2]], seed)
        u = self._mean + tf.exp(self._log_std) * noise
        return tf.tanh(u), policies.squashed_log_density(noise, self._log_std, u)

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        return self.samples(1, seed)[0][:, 0]

    def mode(self) -> tf.Tensor:
        return tf.tanh(self._mean[:, 0])


class StandardizedGaussian(SquashedGaussian):
    def cloning_loss(self, action: tf.Tensor) -> tf.Tensor:
        """Squared errors of the mean and of the deviation.

        A likelihood would put the rare, large corrections of a controller down to noise, and fit
        only the many small ones (Seitzer et al., 2022).
        """
        errors, deviation = self._errors(action), tf.exp(self._log_std[:, 0]) / self._unit
        observed = math.sqrt(math.pi / 2) * tf.stop_gradient(tf.abs(errors))
        return 0.5 * tf.reduce_sum(errors**2 + (deviation - observed) ** 2, 1)


class Both:
    """Choices, and a Gaussian that depends on them. An action is a row with the choices first."""

    def __init__(
        self, categorical: Categorical, gaussian: Callable[[tf.Tensor], SquashedGaussian]
    ) -> None:
        self._categorical, self._gaussian = categorical, gaussian

    def cloning_loss(self, action: tf.Tensor) -> tf.Tensor:
        chosen, values = self._apart(action)
        return self._categorical.cloning_loss(chosen) + self._gaussian(chosen).cloning_loss(values)

    def misfit(self, action: tf.Tensor) -> tf.Tensor:
        chosen, values = self._apart(action)
        return self._categorical.misfit(chosen) + self._gaussian(chosen).misfit(values)

    def _apart(self, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        parts = self._categorical.logits.shape[1]
        return tf.cast(action[:, :parts], tf.int64), action[:, parts:]

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        chosen = self._categorical.sample(seed)
        return _joined(chosen, self._gaussian(chosen).sample(-1 - seed))

    def mode(self) -> tf.Tensor:
        chosen = self._categorical.mode()
        return _joined(chosen, self._gaussian(chosen).mode())


class Actor:
    """Called with observations, it gives a distribution over actions as critics take them.

    If it is `standardized`, its network gives continuous values in deviations of the logged ones.
    A controller that holds a plant steady uses a thousandth of its range, which is less than what
    each update of a network would otherwise add as noise.
    """

    def __init__(
        self,
        settings: networks.Architecture,
        spaces: Spaces,
        seed: int,
        name: str,
        normalizer: Normalizer,
        components: int = 1,
        *,
        standardized: bool = False,
    ) -> None:
        box = spaces.action.box if isinstance(spaces.action, Mixed) else spaces.action
        self._spaces, self._size = spaces, box.size if isinstance(box, Box) else 0
        self._choices = Choices(spaces) if spaces.choices else None
        self._shape = [-1, components, 1 + 2 * self._size]
        self._logged = None
        if standardized and self._size:
            self._logged = BatchMoments(self._size, f"{name}/logged_actions")
        # Each choice has a logit, and its own term in the parameters of any Gaussian.
        width = math.prod(self._shape[1:]) if self._size else 0
        width = self._choices.total * (1 + width) if self._choices else width
        self.network = networks.Network(
            settings,
            spaces,
            normalizer,
            width,
            lambda x: x,
            seeds.derive(seed, name),
            name,
            per_action=(0, 1),
        )
        self.statistics = self._logged.variables if self._logged else ()

    def __call__(self, observation: Any, *, training: bool = False) -> Any:
        outputs, _ = self.network(observation, training=training)
        if self._choices is None:
            return self._gaussian(outputs)
        total = self._choices.total
        logits = outputs[:, :total] if self._size else outputs
        categorical = Categorical(self._choices, self._choices.scores(logits, observation))
        if not self._size:
            return categorical
        terms = tf.reshape(outputs[:, total:], [-1, total, math.prod(self._shape[1:])])

        def given(chosen: tf.Tensor) -> SquashedGaussian:
            flags = one_hot(self._spaces, chosen)
            return self._gaussian(tf.reduce_sum(terms * flags[:, :, None], 1))

        return Both(categorical, given)

    def in_training(self, observation: Any, action: tf.Tensor, is_step: tf.Tensor) -> Any:
        """The distribution for an update that copies these logged actions."""
        if self._logged is not None:
            self._logged.update(_unsquashed(action[:, -self._size :]), is_step)
        return self(observation, training=True)

    def roughness(self) -> tf.Tensor | float:
        """A small loss on the weights, if it is `standardized`.

        A long run would otherwise bend the policy at will between the paths that narrow logs take.
        """
        if self._logged is None:
            return 0.0
        return _DECAY * tf.add_n([tf.nn.l2_loss(each.kernel) for each in self.network.dense])

    def _gaussian(self, outputs: tf.Tensor) -> SquashedGaussian:
        outputs = tf.reshape(outputs, self._shape)
        if self._logged is None:
            return SquashedGaussian(outputs)
        deviation = tf.sqrt(self._logged.variance + _LEAST_DEVIATION**2)
        return StandardizedGaussian(outputs, self._logged.mean, deviation)


def one_hot(spaces: Spaces, chosen: tf.Tensor) -> tf.Tensor:
    """`[batch, ...]` choices as `[batch, all parts' choices]` flags."""
    assert spaces.choices is not None
    counts = np.array(spaces.choices.counts, np.int32)
    places = tf.cast(tf.reshape(chosen, [-1, len(counts)]), tf.int32) + (counts.cumsum() - counts)
    return tf.reduce_sum(tf.one_hot(places, counts.sum()), 1)


def for_critics(spaces: Spaces, action: tf.Tensor) -> tf.Tensor:
    """Choices as they are, and continuous values as `[batch, size]` in [-1, 1]."""
    if isinstance(space := spaces.action, Mixed):
        size = space.box.size
        return _joined(action[:, :-size], networks.to_unit(space.box, action[:, -size:]))
    if not isinstance(space, Box):
        return action
    return tf.reshape(networks.to_unit(space, action), [-1, space.size])


def for_environment(spaces: Spaces, action: tf.Tensor) -> tf.Tensor:
    if isinstance(space := spaces.action, Mixed):
        size = space.box.size
        return _joined(action[:, :-size], networks.from_unit(space.box, action[:, -size:]))
    return networks.from_unit(space, action) if isinstance(space, Box) else action


def _joined(chosen: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.cast(chosen, tf.float32), values], 1)


def _unsquashed(action: tf.Tensor) -> tf.Tensor:
    return tf.atanh(tf.clip_by_value(action, -_LARGEST_UNIT, _LARGEST_UNIT))
