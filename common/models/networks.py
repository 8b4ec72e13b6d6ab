"""The algorithms' networks: an encoder that fits each part of the observation, and dense layers."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from tf_agents import networks

from common.base import registry, seeds
from common.base.errors import UsageError
from common.models import dense, encoders, gates, images, policies, sets, specs
from common.models.normalizer import Normalizer
from common.spaces import Box, Discrete, Spaces, leaves

_updating = threading.local()  # Each device traces its update in a thread of its own.


class Architecture(Protocol):
    """The settings of an algorithm that shape its networks."""

    @property
    def hidden_sizes(self) -> tuple[int, ...]: ...

    @property
    def critic_hidden_sizes(self) -> tuple[int, ...]: ...

    @property
    def network(self) -> str: ...

    @property
    def convolutions(self) -> str: ...

    @property
    def normalize_observations(self) -> bool: ...

    @property
    def clip_observations(self) -> bool: ...

    @property
    def linear_deviations(self) -> float: ...

    @property
    def gate_inputs(self) -> bool: ...


@contextlib.contextmanager
def precision(*, mixed: bool) -> Iterator[None]:
    """Layers made inside compute in bfloat16 if `mixed`. Their weights stay float32.

    bfloat16 has float32's range, so it needs none of the loss scaling that the agents lack.
    """
    tf.keras.mixed_precision.set_global_policy("mixed_bfloat16" if mixed else "float32")
    try:
        yield
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")


@contextlib.contextmanager
def updating() -> Iterator[None]:
    """Inside, a user's layers update their running figures, as BatchNorm's, in any mode.

    Policies are never called in training mode, since dropout would change their probabilities.
    Images also take `First.of_bytes` inside, which an exported policy could not hold.
    """
    _updating.active = True
    try:
        yield
    finally:
        _updating.active = False


def make_normalizer(settings: Architecture, spaces: Spaces) -> Normalizer:
    return Normalizer(
        spaces,
        running=settings.normalize_observations,
        clipped=settings.clip_observations,
        linear=settings.linear_deviations,
    )


class Network(networks.Network):
    """`head(dense layers(features))`. A critic's input is the observation and a Box action.

    One that is not `trained` copies another or stays as it is, so it learns no statistics itself.
    Any but a `critic`, which one that `takes_action` is, gets zeros for `env.critic_keys`. With a
    size of `memory`, observations are `Remembered`. If each action has outputs of its own,
    `per_action` is where those begin and how many each has, so that an action can pick an item.
    With `skips`, every hidden layer also gets the features (Sinha et al., 2020).
    """

    def __init__(
        self,
        settings: Architecture,
        spaces: Spaces,
        normalizer: Normalizer | None,
        outputs: int,
        head: Callable[[tf.Tensor], Any],
        seed: int,
        name: str,
        *,
        takes_action: bool = False,
        layers: dense.Layers = dense.plain,
        trained: bool = True,
        critic: bool = False,
        memory: int = 0,
        skips: bool = False,
        per_action: tuple[int, int] | None = None,
    ) -> None:
        spec = specs.observation_spec(spaces)
        seen = policies.Remembered(spec, tf.TensorSpec([memory])) if memory else spec
        super().__init__((seen, specs.action_spec(spaces)) if takes_action else seen, name=name)
        self._sees_all, self._skips = critic or takes_action, skips
        self._spaces, self._head, self._takes_action = spaces, head, takes_action
        self._normalizer = normalizer or Normalizer(spaces, running=False)
        random = np.random.default_rng(seed)
        seeded = dense.initializers(random)
        self._seen = (spaces.without_mask() if spaces.mask_hidden else spaces).observation
        self._keeps_up = not trained  # Its statistics need no pass of their own.
        self.own = None
        if settings.network not in registry.BUILT_IN_NETWORKS:
            self.own = _users(settings.network, self._visible(spec), seed)
        self.encoders = [
            encoders.layers_for(leaf, f"part_{index}", seeded, settings)
            for index, (_, leaf) in enumerate(leaves(self._seen) if self.own is None else [])
        ]
        sizes = (takes_action and settings.critic_hidden_sizes) or settings.hidden_sizes
        # Beside the faint features of a dark screen, random biases would hold each unit on or off.
        self.starts_from_he = any(map(images.is_nature, self.encoders))
        hidden = dense.he(seeded) if self.starts_from_he else seeded
        self.gates = gates.Gates() if settings.gate_inputs else None

        def layer(index: int, size: int, prefix: str = "") -> Any:
            last = index == len(sizes)
            name, initial = f"{prefix}dense_{index}", seeded if last else hidden
            return layers(dense.Place(size, name, index == 0, last, random, initial))

        self.dense = [layer(*each) for each in enumerate([*sizes, outputs])]
        self.of_other_groups = [
            [layer(*each, f"group_{group}_") for each in enumerate(sizes)]
            for group in range(1, spaces.agents.group_count if spaces.agents else 1)
        ]
        self.pointers, self._first_output = [], per_action[0] if per_action else 0
        if per_action and isinstance(spaces.action, Discrete) and self.own is None:
            # Where some set is known to be picked from, the others are only part of the scene.
            self.pointers = [
                sets.Pointer(
                    spaces.action.n, per_action[1], f"pointer_{n}", seeded, picked=s.picked
                )
                if s.picked == spaces.picks_items
                else None
                for n, s in enumerate(spaces.sets)
            ]
        self._build_on_zeros()

    @property
    def output_layer(self) -> tf.keras.layers.Layer:
        return self.dense[-1]

    def _build_on_zeros(self) -> None:
        """As `create_variables`, whose random sample takes longer than the rest of a build."""
        spec = self.input_tensor_spec
        outputs, _ = self(tf.nest.map_structure(lambda s: tf.zeros([1, *s.shape], s.dtype), spec))
        if not all(map(tf.is_tensor, tf.nest.flatten(outputs))):  # A head may give a distribution.
            self.create_variables()
            return
        self._network_output_spec = tf.nest.map_structure(
            lambda each: tf.TensorSpec(each.shape[1:], each.dtype), outputs
        )

    def call(
        self,
        inputs: Any,
        step_type: Any = None,
        network_state: Any = (),
        training: bool = False,
        half: int | None = None,
    ) -> tuple[Any, Any]:
        """With `half`, the other half of the batch only adds to the figures of batch norm."""
        features, encoded = self._read(inputs, training)
        *inner, last = self.dense

        def through(hidden: tf.Tensor, layer: Any) -> tf.Tensor:
            if self._skips and hidden is not features:
                hidden = tf.concat([hidden, tf.cast(features, hidden.dtype)], 1)
            return layer(hidden, training=training)

        each = [functools.reduce(through, x, features) for x in (inner, *self.of_other_groups)]
        hidden = each[0]
        if self.of_other_groups:
            flags = self._group_flags(inputs)
            hidden = tf.concat(
                [tf.cast(x, flag.dtype) * flag for x, flag in zip(each, flags, strict=True)], 1
            )
        if half is not None:
            hidden, encoded = tf.nest.map_structure(
                lambda x: tf.split(x, 2)[half], (hidden, encoded)
            )
        outputs = last(hidden, training=training)
        for pointer, items in zip(self.pointers, encoded, strict=False):
            if pointer is not None:
                start, end = self._first_output, self._first_output + pointer.width
                picks = pointer(outputs[:, start:end], hidden, items)
                parts = outputs[:, :start], picks, outputs[:, end:]
                outputs = tf.concat([part for part in parts if part.shape[1]], 1)
        return self._head(outputs), network_state

    def features(self, inputs: Any, *, training: bool) -> tf.Tensor:
        """`[batch, features]`: what the first dense layer takes."""
        return self._read(inputs, training)[0]

    def _read(self, inputs: Any, training: bool) -> tuple[tf.Tensor, list[sets.Encoded]]:
        """The features, and the items of each set."""
        seen = inputs[0] if self._takes_action else inputs
        raw = self._without_hidden(policies.present(seen))
        observation = self._visible(self._without_hidden(self._normalizer(raw)))
        in_update = getattr(_updating, "active", False)
        if self.own is not None:
            parts = [encoders.rows(self.own(observation, training=training))]
            if in_update:
                self._keeps_up |= bool(training)
                if not self._keeps_up and self.own.non_trainable_variables:
                    self.own(observation, training=True)
        else:
            spaces = [leaf for _, leaf in leaves(self._seen)]
            values = map(tf.nest.flatten, (observation, self._visible(raw)))
            parts = list(
                map(
                    functools.partial(encoders.encode, in_update=in_update),
                    spaces,
                    self.encoders,
                    *values,
                )
            )
        encoded = [each for each in parts if isinstance(each, sets.Encoded)]
        parts = [each.pooled() if isinstance(each, sets.Encoded) else each for each in parts]
        if self.of_other_groups and self.own is None and not self._sees_all:
            flags = self._group_flags(inputs)
            owners = (self._spaces.group_of(path) for path, _ in leaves(self._seen))
            parts = [x if n is None else x * flags[n] for x, n in zip(parts, owners, strict=True)]
        if isinstance(seen, policies.Remembered):
            parts.append(seen.memory)
        if self._takes_action:
            assert isinstance(self._spaces.action, Box)
            parts.append(encoders.rows(to_unit(self._spaces.action, inputs[1])))
        hidden = tf.concat(parts, axis=1)
        return hidden if self.gates is None else self.gates(hidden), encoded

    def _without_hidden(self, observation: Any) -> Any:
        if self._sees_all or not self._spaces.critic_paths:
            return observation
        each = zip(leaves(self._spaces.observation), tf.nest.flatten(observation), strict=True)
        kept = [tf.zeros_like(x) if at in self._spaces.critic_paths else x for (at, _), x in each]
        return tf.nest.pack_sequence_as(observation, kept)

    def _group_flags(self, inputs: Any) -> list[tf.Tensor]:
        """For each group, `[batch, 1]` flags that are 1 in its turns."""
        agents = self._spaces.agents
        assert agents is not None
        agent = policies.agent_of(self._spaces, inputs[0] if self._takes_action else inputs)
        table = np.eye(agents.group_count, dtype=np.float32)[list(agents.groups)]
        return tf.split(tf.gather(table, agent), agents.group_count, axis=1)

    def _visible(self, observation: Any) -> Any:
        return observation["observation"] if self._spaces.mask_hidden else observation


def make_critics(
    settings: Architecture, spaces: Spaces, seed: int, names: Sequence[str], normalizer: Any
) -> tuple[list[Network], list[Network]]:
    """Critics from an observation and a Box action to `[batch]` values, and a target for each."""

    def make(name: str, *, trained: bool) -> Network:
        output = 1, lambda q: q[:, 0], seeds.derive(seed, name), name
        return Network(settings, spaces, normalizer, *output, takes_action=True, trained=trained)

    critics = [make(name, trained=True) for name in names]
    return critics, [make(f"target_{name}", trained=False) for name in names]


def penalty(network: Any) -> tf.Tensor:
    """This device's share of the regularisation losses that a user's layers declare."""
    return tf.nn.scale_regularization_loss(tf.add_n([tf.zeros(()), *network.losses]))


def to_unit(space: Box, action: tf.Tensor) -> tf.Tensor:
    """Actions scaled to [-1, 1]."""
    low, high = space.bounds()
    return (action - (high / 2 + low / 2)) / np.where(high > low, high / 2 - low / 2, np.float32(1))


def from_unit(space: Box, unit: tf.Tensor) -> tf.Tensor:
    """`[batch, size]` values in about [-1, 1] as `[batch, ...]` actions within the bounds."""
    low, high = space.bounds()
    unit = tf.reshape(unit, [-1, *space.shape])
    return tf.clip_by_value(high / 2 + low / 2 + (high / 2 - low / 2) * unit, low, high)


def _users(name: str, spec: Any, seed: int) -> tf.keras.layers.Layer:
    tf.keras.utils.set_random_seed(seed)
    layer = registry.network(name)(spec)
    if not isinstance(layer, tf.keras.layers.Layer):
        raise UsageError(f"The network {name!r} must return a Keras layer, not {layer!r:.80}.")
    return layer
