"""The twin critics that the offline learners share."""

import math
from typing import Any

import tensorflow as tf

from common.base import seeds
from common.models import actors, dense, networks
from common.models.normalizer import Normalizer
from common.spaces import Box, Discrete, Spaces


class Critics:
    """Two values of an action, in the form that `actors.for_critics` gives."""

    def __init__(
        self,
        settings: networks.Architecture,
        spaces: Spaces,
        seed: int,
        name: str,
        normalizer: Normalizer,
        *,
        trained: bool = True,
    ) -> None:
        space = spaces.action
        self._settings, self._spaces, self._normalizer = settings, spaces, normalizer
        self._discrete = isinstance(space, Discrete)
        counts = spaces.choices.counts if spaces.choices else ()
        self._parts = len(counts)
        inputs = math.prod(space.shape) - self._parts + sum(counts)
        self.network = networks.Network(
            settings,
            spaces if self._discrete else with_unit_actions(spaces, inputs),
            normalizer,
            space.n if isinstance(space, Discrete) else 1,
            lambda values: values,
            seeds.derive(seed, name),
            name,
            takes_action=not self._discrete,
            layers=dense.side_by_side(2),
            trained=trained,
        )

    def make_targets(self, seed: int) -> "Critics":
        name = f"target_{self.network.name}"
        return Critics(self._settings, self._spaces, seed, name, self._normalizer, trained=False)

    def table(self, observation: Any) -> tf.Tensor:
        """`[batch, 2, actions]`, for a Discrete space."""
        return self.network(observation)[0]

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        """`[batch, 2]`"""
        if not self._discrete:
            return self.network((observation, self._inputs(action)))[0][:, :, 0]
        table = self.table(observation)
        return tf.reduce_sum(table * tf.one_hot(action, table.shape[2])[:, None], axis=2)

    def of_many(self, observation: Any, actions: tf.Tensor) -> tf.Tensor:
        """`[batch, count, 2]`, from `[batch, count, ...]` actions."""
        count, *shape = actions.shape[1:]
        values = self(repeated(observation, count), tf.reshape(actions, [-1, *shape]))
        return tf.reshape(values, [-1, count, 2])

    def _inputs(self, action: tf.Tensor) -> tf.Tensor:
        if not self._parts:
            return action
        if not action.dtype.is_floating:
            return actors.one_hot(self._spaces, action)
        chosen, values = action[:, : self._parts], action[:, self._parts :]
        return tf.concat([actors.one_hot(self._spaces, chosen), values], 1)


def with_unit_actions(spaces: Spaces, size: int) -> Spaces:
    """For a network whose second input is `size` numbers that need no scaling."""
    return Spaces(spaces.observation, Box((size,), "float32", (-1.0,) * size, (1.0,) * size))


def repeated(observation: Any, count: int) -> Any:
    """Each row `count` times over."""

    def repeat(part: tf.Tensor) -> tf.Tensor:
        tiled = tf.tile(part[:, None], [1, count] + [1] * (part.shape.rank - 1))
        return tf.reshape(tiled, [-1, *part.shape[1:]])

    return tf.nest.map_structure(repeat, observation)
