"""Spaces as TF-Agents specs."""

import re
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents import trajectories
from tf_agents.specs import BoundedTensorSpec

from common import spaces as described
from common.spaces import Box, Leaf, Spaces


def _spec(space: Leaf, name: str) -> tf.TensorSpec:
    if not isinstance(space, Box):
        highest = np.reshape(space.counts, space.shape) - 1
        return BoundedTensorSpec(space.shape, tf.int64, np.zeros_like(highest), highest, name)
    if space.low:
        return BoundedTensorSpec(space.shape, tf.float32, *space.bounds(), name)
    return tf.TensorSpec(space.shape, space.stored_dtype, name)


def observation_names(spaces: Spaces) -> list[str]:
    """For each leaf, a name that TensorFlow takes: `observation`, or `observation_<key>`."""
    names: list[str] = []
    for path, _ in described.leaves(spaces.observation):
        words = ["observation", *map(str, path[spaces.mask_in_info :])]
        name = re.sub(r"\W", "_", "_".join(words), flags=re.ASCII)
        if spaces.mask is not None and path == (described.MASK,):
            name = described.MASK
        while name.lower() in map(str.lower, names):
            name += "_"
        names.append(name)
    return names


def observation_spec(spaces: Spaces) -> Any:
    leaves = [leaf for _, leaf in described.leaves(spaces.observation)]
    return described.pack(spaces.observation, map(_spec, leaves, observation_names(spaces)))


def action_spec(spaces: Spaces) -> tf.TensorSpec:
    return _spec(spaces.action, "action")


def time_step_spec(spaces: Spaces) -> trajectories.TimeStep:
    return trajectories.time_step_spec(observation_spec(spaces))


def with_outer_shape(specs: Any, *outer: int | None) -> Any:
    return tf.nest.map_structure(
        lambda spec: tf.TensorSpec((*outer, *spec.shape), spec.dtype, spec.name), specs
    )
