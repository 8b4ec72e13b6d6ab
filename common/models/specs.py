"""Spaces as TF-Agents specs."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents import trajectories
from tf_agents.specs import BoundedTensorSpec

from common import spaces as described
from common.spaces import Box, Leaf, Mixed, Spaces
from common.specs import actions


def _spec(space: Leaf, name: str) -> tf.TensorSpec:
    if not isinstance(space, Box):
        highest = np.reshape(space.counts, space.shape) - 1
        return BoundedTensorSpec(space.shape, tf.int64, np.zeros_like(highest), highest, name)
    if space.low:
        return BoundedTensorSpec(space.shape, tf.float32, *space.bounds(), name)
    return tf.TensorSpec(space.shape, space.stored_dtype, name)


def _names(wanted: Iterable[Iterable[Any]]) -> list[str]:
    """Each of some words, in a form that TensorFlow takes, and unlike the others."""
    names: list[str] = []
    for words in wanted:
        name = re.sub(r"\W", "_", "_".join(map(str, words)), flags=re.ASCII)
        while name.lower() in map(str.lower, names):
            name += "_"
        names.append(name)
    return names


def observation_names(spaces: Spaces) -> list[str]:
    """For each leaf: `observation` or `observation_<key>`, or `action_mask`, or `agent`."""

    def words(path: described.Path) -> tuple:
        if spaces.mask is not None and path == (described.MASK,):
            return path
        return ("agent",) if spaces.is_agent(path) else ("observation", *spaces.own_path(path))

    return _names(words(path) for path, _ in described.leaves(spaces.observation))


def named_actions(spaces: Spaces) -> dict[str, tuple[described.Path, Leaf]]:
    """The leaves of the environment's action, as `action` or each as `action_<key>`."""
    leaves = described.leaves(spaces.own_action)
    return dict(zip(_names(("action", *path) for path, _ in leaves), leaves, strict=True))


def observation_spec(spaces: Spaces) -> Any:
    leaves = [leaf for _, leaf in described.leaves(spaces.observation)]
    return described.pack(spaces.observation, map(_spec, leaves, observation_names(spaces)))


def action_spec(spaces: Spaces) -> tf.TensorSpec:
    if isinstance(spaces.action, Mixed):
        return tf.TensorSpec(spaces.action.shape, tf.float32, "action")
    return _spec(spaces.action, "action")


def nested_action_spec(spaces: Spaces) -> Any:
    each = (_spec(leaf, name) for name, (_, leaf) in named_actions(spaces).items())
    return described.pack(spaces.own_action, each)


def action_leaves(spaces: Spaces, action: tf.Tensor) -> list[tf.Tensor]:
    """`[batch, ...]` actions of a policy, as the leaves of `nested_action_spec`."""
    if spaces.nested_action is None:
        return [action]
    rows = tf.reshape(action, [-1, math.prod(spaces.action.shape)])
    return [
        tf.cast(tf.reshape(rows[:, place], [-1, *leaf.shape]), leaf.stored_dtype)
        for leaf, place in actions.columns(spaces)
    ]


def time_step_spec(spaces: Spaces) -> trajectories.TimeStep:
    return trajectories.time_step_spec(observation_spec(spaces))


def with_outer_shape(specs: Any, *outer: int | None) -> Any:
    return tf.nest.map_structure(
        lambda spec: tf.TensorSpec((*outer, *spec.shape), spec.dtype, spec.name), specs
    )
