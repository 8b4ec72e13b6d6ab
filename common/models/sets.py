"""Layers for sets and graphs. Neither the order of the items nor their padding changes a result."""

from typing import Any, NamedTuple

import tensorflow as tf

from common.models import dense
from common.spaces import Items

_WIDTH, _ROUNDS = 32, 2
_USUAL_COUNT = 8.0


class Parts(NamedTuple):
    present: tf.Tensor  # `[batch, items, 1]`
    items: tf.Tensor  # `[batch, items, features]`
    linked: Any = None  # Of a graph: `[batch, items * items, 1]`
    edges: Any = None  # `[batch, items * items, features]`

    @classmethod
    def of(cls, leaf: Items, padded: tf.Tensor) -> "Parts":
        nodes = padded[:, :, :1], padded[:, :, 1 : leaf.item_columns]
        if not leaf.graph:
            return cls(*nodes)
        table = tf.reshape(padded[:, :, leaf.item_columns :], [-1, leaf.room**2, leaf.edge_columns])
        return cls(*nodes, table[:, :, :1], table[:, :, 1:] if leaf.edge else None)


class Encoded(NamedTuple):
    present: tf.Tensor  # `[batch, items, 1]`
    items: tf.Tensor  # `[batch, items, _WIDTH]`, and 0 where there is none.

    def pooled(self) -> tf.Tensor:
        """`[batch, features]`, which stay in their range however many items there are."""
        count = tf.reduce_sum(self.present, 1)
        mean = tf.reduce_sum(self.items, 1) / tf.maximum(count, 1.0)
        return tf.concat([mean, tf.reduce_max(self.items, 1), count / (count + _USUAL_COUNT)], 1)


class Encoder(tf.keras.layers.Layer):
    """The same layers for each item. In a graph, each round also takes in a node's neighbours."""

    def __init__(self, leaf: Items, name: str, seeded: dict[str, Any]) -> None:
        super().__init__(name=name, autocast=False)
        self._leaf = leaf
        self.first, *self.rounds = (
            dense.Dense(_WIDTH, "relu", name=f"dense_{n}", **dense.he(seeded))
            for n in range(1 + (_ROUNDS if leaf.graph else 1))
        )

    def call(self, parts: Parts) -> Encoded:
        hidden = _for_each(self.first, parts.items)
        links = self._links(parts) if self._leaf.graph else []
        for layer in self.rounds:
            heard = [each @ hidden for each in links]
            heard += [tf.reduce_sum(each, 2, keepdims=True) for each in links]
            hidden = _for_each(layer, tf.concat([hidden, *heard], 2))
        return Encoded(parts.present, parts.present * hidden)

    def _links(self, parts: Parts) -> list[tf.Tensor]:
        """`[batch, items, items]` weights: for each direction, plain and by each edge feature."""
        features = [] if parts.edges is None else tf.unstack(parts.edges * parts.linked, axis=2)
        shape = [-1, self._leaf.room, self._leaf.room]
        outwards = [tf.reshape(each, shape) for each in (parts.linked, *features)]
        inwards = [tf.transpose(each, [0, 2, 1]) for each in outwards]
        return [
            each / (1 + tf.reduce_sum(direction[0], 2, keepdims=True))
            for direction in (outwards, inwards)
            for each in direction
        ]


class Pointer(tf.keras.layers.Layer):
    """Gives action i its `each` outputs from item i, if there is one, and from the whole scene.

    Unless the items are known to be `picked`, the action's number also counts, so that an action
    which has nothing to do with them is learnt as well.
    """

    def __init__(self, actions: int, each: int, name: str, seeded: dict, *, picked: bool) -> None:
        super().__init__(name=name, autocast=False)
        self._actions, self._each, self.width = actions, each, actions * each
        zeros = {"kernel_initializer": "zeros", "dtype": "float32"}
        self.of_item = dense.Dense(_WIDTH, name="item", **dense.he(seeded))
        self.of_scene = dense.Dense(_WIDTH, name="scene", **seeded)
        self.score = dense.Dense(each, name="score", **zeros)
        self.by_number = None if picked else dense.Dense(self.width, name="number", **zeros)

    def call(self, outputs: tf.Tensor, scene: tf.Tensor, encoded: Encoded) -> tf.Tensor:
        """`outputs`, which are `[batch, actions * each]`, stand where there is no item."""
        count = min(self._actions, encoded.items.shape[1])
        context = tf.cast(self.of_scene(scene), tf.float32)[:, None]
        hidden = tf.nn.relu(_for_each(self.of_item, encoded.items[:, :count]) + context)
        scores, present = (
            tf.pad(each, [[0, 0], [0, self._actions - count], [0, 0]])
            for each in (_for_each(self.score, hidden), encoded.present[:, :count])
        )
        shape = [-1, self._actions, self._each]
        if self.by_number is not None:
            scores += tf.reshape(self.by_number(scene), shape)
        chosen = present * scores + (1 - present) * tf.reshape(outputs, shape)
        return tf.reshape(chosen, [-1, self.width])


def one_of_each(values: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """`[sets, features]`: a sample of `[sets, items, features]` that has no padding in it."""
    sets, items = values.shape[:2]
    turn = (0.618 * tf.range(float(sets))[:, None] + 0.414 * tf.range(float(items))) % 1
    picks = tf.gather(values, tf.argmax(present[:, :, 0] * (1 + turn), 1), batch_dims=1)
    has_any = tf.reduce_max(present, 1)
    return tf.where(has_any > 0, picks, tf.gather(picks, tf.argmax(has_any[:, 0])))


def _for_each(layer: Any, items: tf.Tensor) -> tf.Tensor:
    rows = tf.cast(layer(tf.reshape(items, [-1, items.shape[2]])), tf.float32)
    return tf.reshape(rows, [-1, items.shape[1], rows.shape[1]])
