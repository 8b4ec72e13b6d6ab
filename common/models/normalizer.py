"""Brings observations to unit size, whatever their scale, offset, rarity and type."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from common import spaces
from common.models import images, sets
from common.models.moments import AtAnyScale, Moments, middle
from common.spaces import Box, Items, Spaces

_CLIP = 10.0
_SAMPLED_SETS = 512  # In one update of the figures.
_BEYOND = 3.0  # Outside its linear range, an input nears a bound that is this many ranges further.
_ROUNDING = 1e-12  # A simulator's float64 arithmetic leaves noise below this in its constants.

# (float64 values, a float32 origin) -> their difference, rounded to float32 only at the end
Subtract = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def _in_float64(values: tf.Tensor, origin: tf.Tensor) -> tf.Tensor:
    return tf.cast(values - tf.cast(origin, tf.float64), tf.float32)


def _by_bits(values: tf.Tensor, origin: tf.Tensor) -> tf.Tensor:
    """What rounding to float32 loses is a whole number of a float64's last bit."""
    rounded = tf.cast(values, tf.float32)
    lost = tf.bitcast(values, tf.int64) - tf.bitcast(tf.cast(rounded, tf.float64), tf.int64)
    exponent = tf.bitcast(values, tf.int32)[..., 1] // 2**20 % 2**11
    last_bit = tf.where(rounded < 0, -1.0, 1.0) * 2.0 ** tf.cast(exponent - 1075, tf.float32)
    return (rounded - origin) + tf.cast(lost, tf.float32) * last_bit


class _Standardizer:
    """Measures from an origin among the first values, since float32 cannot resolve a Unix time."""

    def __init__(self, shape: Sequence[int], name: str, linear: float) -> None:
        self._moments, self._linear = Moments(shape, name), linear
        self._origin = tf.Variable(tf.zeros(shape), trainable=False, name=f"{name}/origin")
        self.variables = (*self._moments.variables, self._origin)

    def __call__(self, values: tf.Tensor, subtract: Subtract) -> tf.Tensor:
        deviation = tf.sqrt(self._moments.variance)
        # A network knows nothing of an element that has never varied, so that one stays at 0.
        varies = deviation > _ROUNDING * tf.minimum(tf.reduce_max(deviation), 1.0)
        factor = tf.cast(varies, tf.float32) / tf.maximum(deviation, 1e-19)
        z = (self._from_origin(values, subtract) - self._moments.mean) * factor
        # A clip would make all the values of a rare signal alike. A logarithm would be slow.
        inner = tf.clip_by_value(z, -self._linear, self._linear)
        room = _BEYOND * self._linear
        beyond = room * (1 - tf.math.rsqrt(tf.sqrt(1 + 4 / room * tf.abs(z - inner))))
        return inner + inner * beyond / self._linear

    def update(self, rows: tf.Tensor) -> None:
        first = tf.cast(middle(rows), tf.float32)
        self._origin.assign(tf.where(self._moments.count > 0, self._origin, first))
        self._moments.update_without_wild(self._from_origin(rows, _in_float64))

    def _from_origin(self, values: tf.Tensor, subtract: Subtract) -> tf.Tensor:
        if values.dtype == tf.float64:
            return subtract(values, self._origin)
        return tf.cast(values, tf.float32) - self._origin


class _Clipped:
    """For `algorithm.clip_observations`."""

    def __init__(self, moments: Moments) -> None:
        self._moments, self.variables = moments, moments.variables
        self.update = moments.update_without_wild

    def __call__(self, values: tf.Tensor, _subtract: Subtract) -> tf.Tensor:
        z = self._moments.standardize(tf.cast(values, tf.float32))
        return tf.clip_by_value(z, -_CLIP, _CLIP)


class _OfItems:
    """All the items of a set share their figures, which leave its padding out. So do edges."""

    def __init__(self, leaf: Items, name: str, linear: float) -> None:
        self._leaf, self._items = leaf, _Standardizer([leaf.item_columns - 1], name, linear)
        self._edges = leaf.edge and _Standardizer([leaf.edge_columns - 1], f"{name}_edges", linear)
        self.variables = (*self._items.variables, *(self._edges.variables if self._edges else ()))

    def __call__(self, values: tf.Tensor, subtract: Subtract) -> tf.Tensor:
        leaf, parts = self._leaf, sets.Parts.of(self._leaf, values)
        columns = [parts.present, self._items(parts.items, subtract)]
        if leaf.graph:
            edges = [self._edges(parts.edges, subtract)] if self._edges else []
            table = tf.concat([parts.linked, *edges], 2)
            columns.append(tf.reshape(table, [-1, leaf.room, leaf.room * leaf.edge_columns]))
        return tf.concat(columns, 2)

    def update(self, rows: tf.Tensor) -> None:
        parts = sets.Parts.of(self._leaf, rows[:: 1 + rows.shape[0] // _SAMPLED_SETS])
        self._items.update(sets.one_of_each(parts.items, parts.present))
        if self._edges:
            self._edges.update(sets.one_of_each(parts.edges, parts.linked))


class Normalizer:
    """Turns each Box of an observation into floats of about unit size."""

    def __init__(
        self, described: Spaces, *, running: bool, clipped: bool = False, linear: float = 5.0
    ) -> None:
        """Values within `linear` deviations keep their proportions."""

        def make(leaf: Box, name: str) -> _Standardizer | _Clipped | _OfItems:
            if isinstance(leaf, Items):
                return _OfItems(leaf, name, linear)
            if clipped:
                return _Clipped((AtAnyScale if leaf.unscaled else Moments)(_shape(leaf), name))
            return _Standardizer(_shape(leaf), name, linear)

        self._space = described.observation
        self._leaves = [leaf for _, leaf in spaces.leaves(self._space)]
        self._parts = {
            index: make(leaf, f"normalizer_{index}")
            for index, (path, leaf) in enumerate(spaces.leaves(self._space))
            if running and isinstance(leaf, Box) and path != (spaces.MASK,)
            if leaf.unscaled or not leaf.image_axes
        }
        self.standardized = self._parts.keys()  # The places of those leaves.
        self.variables = tuple(v for each in self._parts.values() for v in each.variables)
        self._subtract: Subtract = _in_float64

    @contextlib.contextmanager
    def without_float64(self) -> Iterator[None]:
        """What is traced inside gives the same values, with no arithmetic that TFLite lacks."""
        self._subtract = _by_bits
        try:
            yield
        finally:
            self._subtract = _in_float64

    def __call__(self, observation: Any) -> Any:
        values = tf.nest.flatten(observation)
        for index, leaf in enumerate(self._leaves):
            if index in self._parts:
                values[index] = self._parts[index](
                    tf.convert_to_tensor(values[index]), self._subtract
                )
            elif isinstance(leaf, Box):
                value = tf.cast(values[index], tf.float32)
                values[index] = value if leaf.peak == 1 else value / leaf.peak
        return spaces.pack(self._space, values)

    def spec(self, raw: Any) -> Any:
        """Of what a call returns."""
        each = zip(tf.nest.flatten(raw), self._leaves, strict=True)
        floats = [
            tf.TensorSpec(s.shape, name=s.name) if isinstance(leaf, Box) else s for s, leaf in each
        ]
        return spaces.pack(self._space, floats)

    def update(self, observation: Any) -> None:
        """`observation`'s leaves may have any outer axes."""
        values = tf.nest.flatten(observation)
        for index, part in self._parts.items():
            leaf: Any = self._leaves[index]
            rows = tf.reshape(values[index], [-1, *leaf.shape])
            rows = rows if rows.dtype == tf.float64 else tf.cast(rows, tf.float32)
            if leaf.image_axes:
                rows = tf.reshape(images.channels_last(leaf, rows), [-1, *_shape(leaf)])
            part.update(rows)


def _shape(leaf: Box) -> list[int]:
    """Of the figures: an image has them for each channel."""
    return [1 if axis in (leaf.image_axes or ()) else size for axis, size in enumerate(leaf.shape)]
