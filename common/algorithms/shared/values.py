"""Networks that value a state or a Box action, with what they bootstrap from."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from common.algorithms.shared.descent import Batch, Part
from common.base import seeds
from common.models import dense, networks, normalized
from common.spaces import Spaces

TWINS = ("critic_1", "critic_2")


def _make(settings: Any, spaces: Spaces, seed: int, name: str, normalizer: Any, **how: Any) -> Any:
    output = 1, lambda values: values[:, 0], seeds.derive(seed, name), name
    return networks.Network(settings, spaces, normalizer, *output, **how)


class StateValue:
    """V(o), and a copy that follows it."""

    def __init__(self, settings: Any, spaces: Spaces, seed: int, normalizer: Any) -> None:
        self._network = _make(settings, spaces, seed, "value", normalizer)
        self._target = _make(settings, spaces, seed, "target_value", normalizer, trained=False)
        self.part = Part([self._network], [self._target])

    def __call__(self, observation: Any) -> tf.Tensor:
        return self._network(observation, training=True)[0]

    def target(self, observation: Any) -> tf.Tensor:
        return self._target(observation)[0]


class ActionValues:
    """A Q(o, a) for each of `names`."""

    @staticmethod
    def layers(place: dense.Place) -> Any:
        return dense.plain(place)

    def __init__(
        self, settings: Any, spaces: Spaces, seed: int, normalizer: Any, names: Sequence[str]
    ) -> None:
        self._networks = [
            _make(settings, spaces, seed, name, normalizer, takes_action=True, layers=self.layers)
            for name in names
        ]
        self.part = Part(self._networks)

    def __call__(self, observation: Any, action: tf.Tensor, *, training: bool = False) -> tf.Tensor:
        """`[batch, critics]`"""
        inputs = observation, action
        return tf.stack([each(inputs, training=training)[0] for each in self._networks], 1)

    def lowest(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_min(self(observation, action), axis=1)


class WithTargets(ActionValues):
    """They bootstrap from copies that follow them."""

    def __init__(
        self, settings: Any, spaces: Spaces, seed: int, normalizer: Any, names: Sequence[str]
    ) -> None:
        self._networks, targets = networks.make_critics(settings, spaces, seed, names, normalizer)
        self.part = Part(self._networks, targets)

    def now_and_next(self, batch: Batch, a_t: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The `[batch, critics]` values of the replayed actions, and the lowest value of `a_t`."""
        q_t = tf.stack([each((batch.o_t, a_t))[0] for each in self.part.targets], 1)
        return self(batch.o_tm1, batch.a_tm1, training=True), tf.reduce_min(q_t, axis=1)


class CrossNormalized(ActionValues):
    """They bootstrap from themselves, which batch norm keeps stable (Bhatt et al., 2019).

    It must see both ends of a transition at once, since the replayed actions and the policy's
    have different statistics.
    """

    @staticmethod
    def layers(place: dense.Place) -> Any:
        """The last layer is plain, since weights of length 1 could not reach large values."""
        return dense.plain(place) if place.last else normalized.layers(tracks=True)(place)

    def now_and_next(self, batch: Batch, a_t: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        both = normalized.together((batch.o_tm1, batch.a_tm1), (batch.o_t, tf.stop_gradient(a_t)))
        q_tm1, q_t = tf.split(self(*both, training=True), 2)
        return q_tm1, tf.reduce_min(q_t, axis=1)
