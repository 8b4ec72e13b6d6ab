"""Writes policies as TF-Agents SavedModels and policy checkpoints."""

import json
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf
from absl import logging
from tf_agents.policies import PolicySaver

from common.config.experiment import Experiment
from common.models import specs
from common.models.policies import Behaviour, FunctionPolicy
from common.spaces import Dict, Spaces, Tuple
from common.storage import atomic
from common.storage.run_folder import PREVIOUS
from common.wire.weights import Weights

_GRAPH_FILES = ("saved_model.pb", "policy_specs.pbtxt")


class SavedModels:
    """Traces each policy once. After that, a SavedModel costs only writing its variables."""

    def __init__(self, experiment: Experiment) -> None:
        spaces = experiment.spaces
        self._policies = policies = experiment.make_policies()
        self._train_step = tf.Variable(0, trainable=False, dtype=tf.int64)
        self._env_step = tf.Variable(0, trainable=False, dtype=tf.int64)
        acts = {
            "policy": policies.policy,
            "greedy_policy": policies.greedy,
            "collect_policy": policies.collect,
        }
        # PolicySaver warns of its own argument names, and of policies without `distribution`.
        logging.get_absl_logger().addFilter(lambda record: record.levelname != "WARNING")
        graphs, both = {}, (spaces.observation, spaces.own_action)
        for act in dict.fromkeys(acts.values()):
            saver = PolicySaver(
                FunctionPolicy(spaces, act, (*policies.variables, *policies.unshared)),
                train_step=self._train_step,
                metadata={"env_step": self._env_step},
                # It fails on a key that is no valid name for a tensor. The specs' own names are.
                use_nest_path_signatures=not any(isinstance(each, Dict | Tuple) for each in both),
            )
            if spaces.mask_optional:
                _trace_without_mask(saver.policy, spaces, Behaviour.of(act).state_size)
            with tempfile.TemporaryDirectory() as scratch:
                saver.save(scratch)
                graphs[act] = {name: Path(scratch, name).read_bytes() for name in _GRAPH_FILES}
        self._graphs = {name: graphs[act] for name, act in acts.items()}
        # The savers hold the same objects, so one's variables load into every graph.
        self._model_variables = tf.train.Checkpoint(saver.policy)
        # What PolicySaver.save_checkpoint writes; it fails on a policy without variables.
        self._policy_checkpoint = tf.train.Checkpoint(
            policy=saver.policy,
            model_variables=[*policies.variables, *policies.unshared],
            train_step=self._train_step,
        )

    @property
    def names(self) -> list[str]:
        return list(self._graphs)

    def load(self, weights: Weights, env_steps: int) -> None:
        weights.assign_to(self._policies.variables)
        self._train_step.assign(weights.train_step)
        self._env_step.assign(env_steps)

    def write_model(
        self, name: str, destination: Path, extra: dict[str, bytes] | None = None
    ) -> None:
        with atomic.publishing(destination) as staging:
            for file, content in (self._graphs[name] | (extra or {})).items():
                (staging / file).write_bytes(content)
            self._model_variables.write(str(staging / "variables" / "variables"))

    def write_checkpoint(self, destination: Path, previous: int | None) -> None:
        """Naming the one before lets a follower tell that it has missed one."""
        with atomic.publishing(destination) as staging:
            (staging / PREVIOUS).write_text(json.dumps(previous))
            self._policy_checkpoint.write(str(staging / "variables" / "variables"))


def _trace_without_mask(policy: Any, spaces: Spaces, state_size: int) -> None:
    step = specs.with_outer_shape(specs.time_step_spec(spaces.without_mask()), None)
    if state_size:
        policy.action.get_concrete_function(step, tf.TensorSpec([None, state_size]))
    else:
        policy.action.get_concrete_function(step)
