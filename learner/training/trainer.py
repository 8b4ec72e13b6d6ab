"""An algorithm's agent on its devices: training it, and reading and writing its variables."""

import collections
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from common import flows, settings
from common.algorithms.declaration import AlgorithmSettings
from common.algorithms.training import Training
from common.base import seeds
from common.base.errors import GaveUp, UsageError
from common.config.experiment import Experiment
from common.models import networks, specs
from common.process import runtime
from common.wire.weights import Weights
from learner.costs import Multiplier
from learner.input.extremes import Extremes
from learner.training import fused, strategy

_log = logging.getLogger(__name__)

_LARGE_VARIABLE = 100_000


class Diverged(GaveUp):
    """Training has made a weight NaN or infinite."""


def steadier(algorithm: AlgorithmSettings) -> str:
    """Advice that names only settings which this algorithm has."""
    scale = " or algorithm.reward_scale" * ("reward_scale" in settings.fields(algorithm))
    unclipped = getattr(algorithm, "gradient_clipping", 0) is None
    return (
        f"Lower algorithm.learning_rate{scale}{', or set algorithm.gradient_clipping' * unclipped}"
    )


def uses_xla(experiment: Experiment, devices: strategy.Devices) -> bool:
    if devices.strategy is not None:
        return False  # MirroredStrategy cannot run under it, and a TPU compiles each update itself.
    if (asked := experiment.config.learner.xla) is not None:
        return asked
    return not (devices.kind == "CPU" and experiment.convolves)


class Trainer:
    def __init__(
        self,
        experiment: Experiment,
        devices: strategy.Devices = strategy.Devices(),  # noqa: B008
        *,
        starts: int = 0,
        debug: bool = False,
        multiplier: Multiplier | None = None,
    ) -> None:
        self._config = config = experiment.config
        self.devices, self._debug = devices, debug
        devices.check_batch(config.algorithm.batch_size)
        algorithm, spaces = experiment.algorithm, experiment.network_spaces
        self._registered = algorithm.registered
        runtime.keep_reads_before_updates()
        tf.keras.backend.reset_uids()  # A user's layers get the same names at each build.
        with devices.scope(), networks.precision(mixed=config.learner.mixed_precision):
            self._train_step = tf.Variable(0, trainable=False, dtype=tf.int64, name="train_step")
            self._replay_steps = tf.Variable(float(config.replay.capacity), trainable=False)
            self._budget_used = tf.Variable(0.0, trainable=False)
            training = Training(
                self._train_step,
                seed=seeds.derive(config.seed, "networks"),
                noise_seed=seeds.derive(config.seed, "learner", starts),
                replay_steps=self._replay_steps,
                budget_used=self._budget_used,
                debug=debug,
                imitation_updates=config.dataset.imitation_updates,
            )
            self.policies = algorithm.agent.make_policies(config.algorithm, spaces, training.seed)
            self.agent = algorithm.agent.make_agent(
                config.algorithm, spaces, self.policies, training
            )
        self.variables = self._name_variables()
        flow = flows.of(experiment)
        row_spec, self._weighted = flow.row_spec(), flow.weighted
        self._row_spec, self._multiplier = row_spec, multiplier
        self._updates = fused.make(
            fused.Parts(
                self.agent,
                self.policies.normalizer,
                config,
                row_spec,
                experiment.stored_stack,
                devices,
                training,
                flow.weighted,
            )
        )
        self._extremes = Extremes(
            row_spec,
            standardized=self.policies.normalizer.standardized if self.policies.normalizer else (),
            any_rewards=bool(self.agent.unit_variables),
        )
        outer = (config.items_per_call, *experiment.item_shape)
        self.item_specs = [specs.with_outer_shape(s, *outer) for s in tf.nest.flatten(row_spec)]
        # autograph=False alone still lets Keras convert each layer's `call`, which takes seconds.
        plain = tf.autograph.experimental.do_not_convert(self._fused)
        self.function = tf.function(
            plain, autograph=False, jit_compile=uses_xla(experiment, devices)
        )
        self._call: Any = None  # The traced function, once there is one.

    def _name_variables(self) -> dict[str, tf.Variable]:
        """All that training changes, under names that stay the same from one start to the next."""
        groups = {"agent": [*self.policies.variables, *self.agent.variables]}
        for index, optimizer in enumerate(self.agent.optimizers):
            groups[f"optimizer_{index}"] = optimizer.variables()
        named: dict[str, tf.Variable] = {}
        uses: collections.Counter = collections.Counter()
        for group, variables in groups.items():
            for variable in {id(each): each for each in variables}.values():
                name = f"{group}/{variable.name.split(':')[0]}"
                named[name + "'" * uses[name]] = variable
                uses[name] += 1
        return named

    def compile(self) -> None:
        """Traces and compiles the fused call now, so that it overlaps the actors' warm-up."""
        if self._debug:
            return
        with tf.device(runtime.HOST):
            staged = self.stage([tf.zeros(s.shape, s.dtype) for s in self.item_specs])
        # A user's agent may have ops that XLA lacks, or Python that no graph can hold.
        fallbacks = [tf.function(self._fused), None] if self._registered else []
        before = self.state()
        for function in [self.function, *fallbacks]:
            try:
                with self.devices.scope():
                    self._call = function and function.get_concrete_function(
                        tf.constant(0), *staged
                    )
                with runtime.quietly():
                    self._run(0, staged)
                break
            except Exception as error:
                if not fallbacks or function is None:
                    raise
                way = "unfused" if function is fallbacks[0] else "without XLA"
                cause = str(error).strip().partition("\n")[0]
                level = logging.WARNING if way == "unfused" else logging.INFO
                _log.log(level, "The agent will not compile, so it trains %s: %.200s", way, cause)
        self.restore(before)  # The normaliser has seen those zeros.

    def stage(
        self, items: Sequence[tf.Tensor], importance: tf.Tensor | None = None
    ) -> Sequence[tf.Tensor]:
        """Takes sampled columns to where `train` needs them. Any thread may call it."""
        items = self._extremes.left_out(items)
        if self._multiplier is not None:
            items = self._multiplier.priced(self._row_spec, items)
        if self._weighted:
            weights = tf.ones(self._config.items_per_call) if importance is None else importance
            items = [*items, weights]
        return self._updates.stage(items)

    def train(self, staged: Sequence[tf.Tensor], updates: int) -> dict[str, float]:
        """Does the first `updates` of the K updates that were staged. Returns mean figures."""
        return self.train_with_errors(staged, updates)[0]

    def train_with_errors(
        self, staged: Sequence[tf.Tensor], updates: int
    ) -> tuple[dict[str, float], np.ndarray]:
        """Where items are weighted, it also returns the error of each sequence that was used."""
        try:
            results = self._run(updates, staged)
        except tf.errors.InvalidArgumentError as error:
            if "inf or nan" not in error.message:  # The agents' own check, which XLA leaves out.
                raise
            results = np.zeros(1)
        if not results[0]:
            raise Diverged(
                "Training diverged: a loss or a weight is no longer finite. No such weight "
                f"was published or checkpointed. {steadier(self._config.algorithm)}, and run it "
                "again."
            )
        sums, errors = np.split(results[1:], [len(self.agent.figures)])
        figures = dict(zip(self.agent.figures, (sums / updates).tolist(), strict=True))
        return figures, errors[: updates * self._config.algorithm.batch_size]

    def _run(self, updates: int, staged: Sequence[tf.Tensor]) -> np.ndarray:
        try:
            with self.devices.scope():
                inputs, call = [tf.constant(updates), *staged], self._call
                if call is None:
                    return self._fused(*inputs).numpy()
                # A plain call would match the inputs to the signature anew each time.
                return call._call_flat(inputs, call.captured_inputs).numpy()
        except tf.errors.ResourceExhaustedError:
            raise UsageError(
                f"Training does not fit in the memory of {self.devices}. Lower "
                f"{self._config.call_settings}."
            ) from None

    def _fused(self, updates: tf.Tensor, *staged: tf.Tensor) -> tf.Tensor:
        """Returns whether all is finite, and then what `Updates.run` does."""
        sums = self._updates.run(updates, staged)
        floats = [tf.reshape(v, [-1]) for v in self.variables.values() if v.dtype.is_floating]
        # Copying a large variable would cost as much as an update. Its sum tells as much.
        floats = [tf.reduce_sum(v)[None] if v.shape[0] > _LARGE_VARIABLE else v for v in floats]
        finite = tf.reduce_all(tf.math.is_finite(tf.concat([sums, *floats, [0.0]], 0)))
        return tf.concat([[tf.cast(finite, tf.float32)], sums], 0)

    def follow_schedules(self, env_steps: int, budget_used: float) -> dict[str, float]:
        """Moves the scheduled variables to the run's progress, and returns their values."""
        capacity, values = self._config.replay.capacity, {}
        self._replay_steps.assign(min(env_steps or capacity, capacity), read_value=False)
        self._budget_used.assign(budget_used, read_value=False)
        for variable, schedule in self.policies.schedules:
            values[variable.name.split(":")[0]] = value = schedule(env_steps, budget_used)
            variable.assign(value, read_value=False)
        return values

    def weights(self) -> Weights:
        variables = [np.asarray(each.numpy()) for each in self.policies.variables]
        return Weights(variables, int(self._train_step.numpy()))

    def state(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self.variables.items():
            if name in state or not self._is_of_unit(variable):
                variable.assign(state[name], read_value=False)

    def adopt_networks(self, state: Mapping[str, np.ndarray]) -> None:
        """Takes another run's weights, but not its optimisers, counters or unit of reward."""
        for name, variable in self.variables.items():
            weight = name.startswith("agent/") and variable.dtype.is_floating
            if weight and not self._is_of_unit(variable):
                variable.assign(state[name], read_value=False)

    def _is_of_unit(self, variable: tf.Variable) -> bool:
        return any(variable is each for each in self.agent.unit_variables)
