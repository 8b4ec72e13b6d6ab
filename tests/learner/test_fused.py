"""What must hold of every registered algorithm, on any devices."""

import functools
import re

import numpy as np
import pytest
import tensorflow as tf

from common import algorithms, settings
from common.errors import UsageError
from common.experiment import Experiment
from common.frames import Stack
from common.models import trajectory
from common.spaces import Box, Discrete, Spaces
from learner import strategy
from learner.trainer import Trainer
from tests.support import experiments, mock_tpu

K = 3
ENVS = {Discrete: "CartPole-v1", Box: "Pendulum-v1"}
# Small enough that clipping bites, and that the targets move within a call.
TELLING = {
    "gradient_clipping": 0.05,
    "target_update_period": 2,
    "hidden_sizes": [16],
    "normalize_observations": True,
    "rollout_steps": 4,
    "rollouts": 4,
    "epochs": K,
}

every_algorithm = pytest.mark.parametrize("name", algorithms.names())


@functools.cache
def two_devices():
    return strategy.mirrored("CPU")


def experiment(name, *assignments):
    algorithm = algorithms.get(name)
    own = settings.fields(algorithm.settings)
    return experiments.make(
        next(ENVS[space] for space in algorithm.action_spaces if space in ENVS),
        name,
        *[f"algorithm.{key}={value}" for key, value in TELLING.items() if key in own],
        f"learner.updates_per_call={K}",
        "algorithm.batch_size=16",
        "replay.sequences_per_item=4",
        "learner.xla=false",  # A seed gives other noise under XLA.
        *assignments,
    )


def compiled(chosen, devices=None):
    trainer = Trainer(chosen, devices or strategy.Devices())
    trainer.compile()
    return trainer


def some_items(chosen, trainer):
    """Random rows, with episodes that end here and there."""
    random = np.random.default_rng(0)

    def column(row, spec):
        if spec.dtype.is_floating:
            return tf.constant(random.uniform(0, 1, spec.shape), spec.dtype)
        top = row.maximum if hasattr(row, "maximum") else 2
        return tf.constant(random.integers(0, top + 1, spec.shape), spec.dtype)

    rows = tf.nest.flatten(trajectory.row_spec(chosen))
    return list(map(column, rows, trainer.item_specs))


def train(chosen, trainer):
    return trainer.train(trainer.stage(some_items(chosen, trainer)), K)


def assert_same_state(first, second, tolerance=1e-5):
    assert first.state().keys() == second.state().keys()
    for key, value in first.state().items():
        np.testing.assert_allclose(second.state()[key], value, 1e-4, tolerance, err_msg=key)


@every_algorithm
def test_two_devices_update_as_one_does_and_take_each_others_checkpoints(name):
    chosen = experiment(name)
    one, two = compiled(chosen), compiled(chosen, two_devices())
    fresh = one.state()
    assert train(chosen, two) == pytest.approx(train(chosen, one), rel=1e-4)
    assert_same_state(one, two)
    assert two.weights().train_step == K

    for source, target in [(one, two), (two, one)]:
        target.restore(fresh)
        target.restore(source.state())
        assert train(chosen, target) == pytest.approx(train(chosen, source), rel=1e-4)
        assert_same_state(source, target)
    for variable in two.variables.values():
        first, second = variable.values
        assert first.device != second.device
        np.testing.assert_array_equal(first.numpy(), second.numpy())


@every_algorithm
@pytest.mark.parametrize("mixed", [False, True])
def test_the_train_step_lowers_to_xla_with_static_shapes(name, mixed):
    chosen = experiment(name, "learner.xla=true", f"learner.mixed_precision={mixed}")
    trainer = compiled(chosen)
    arguments = tf.constant(K), *some_items(chosen, trainer)
    program = trainer.function.experimental_get_compiler_ir(*arguments)(stage="hlo")
    assert " while(" in program
    assert not re.search(r"\[[\d,]*(<=|\?)|dimension-size|custom-call", program)
    assert ("bf16[" in program) == (mixed and bool(trainer.policies.variables))


@every_algorithm
def test_mixed_precision_keeps_float32_weights_and_nearly_the_same_losses(name):
    plain, mixed = experiment(name), experiment(name, "learner.mixed_precision=true")
    one, two = compiled(plain), compiled(mixed, two_devices())
    assert train(mixed, two) == pytest.approx(train(plain, one), rel=0.02, abs=0.01)
    assert {k: v.dtype for k, v in two.state().items()} == {
        k: v.dtype for k, v in one.state().items()
    }


@every_algorithm
def test_the_train_step_traces_under_tpu_strategy_with_no_op_that_xla_lacks(name):
    chosen = experiment(name)
    with mock_tpu.two_cores() as devices:
        trainer = Trainer(chosen, devices)
        staged = trainer.stage(some_items(chosen, trainer))
        with devices.scope():
            graph = trainer.function.get_concrete_function(tf.constant(K), *staged).graph
    operations = mock_tpu.replicated_operations(graph)
    assert "AssignAddVariableOp" in operations
    assert ("CrossReplicaSum" in operations) == bool(trainer.agent.optimizers)
    assert not [each for each in operations if re.search("PyFunc|Summary|Reverb|String", each)]


@pytest.mark.parametrize("several", [False, True])
def test_images_reach_the_devices_as_bytes(several):
    cartpole = experiment("dqn")
    chosen = Experiment(cartpole.config, Spaces(Box((8, 8, 3), "uint8"), Discrete(2)), {})
    names = two_devices().names
    trainer = compiled(chosen, two_devices() if several else strategy.Devices(names[1:]))
    staged = trainer.stage(some_items(chosen, trainer))
    images = [each for each in staged if each.shape[-3:] == (8, 8, 3)]
    assert [each.dtype for each in images] == [tf.uint8] * (1 + several)
    assert [each.backing_device[-5:] for each in images] == ["CPU:0", "CPU:1"][not several :]
    assert trainer.train(staged, K)["loss"] > 0
    assert several or {v.device[-5:] for v in trainer.variables.values()} == {"CPU:1"}


@pytest.mark.parametrize(
    ("name", "own"),
    [("c51", "replay.prioritized=true"), ("sac", "algorithm={shared_encoder=true,random_shift=2}")],
)
def test_stacks_priorities_and_shifts_are_the_same_on_two_devices(name, own):
    plain = experiment(name, own, "replay={frames_once = true, sequences_per_item = 1}")
    screen = Box((2, 8, 8), "uint8", peak=2)
    chosen = Experiment(plain.config, Spaces(screen, plain.spaces.action, stack=Stack(0, 2)), {})
    one, two, errors = compiled(chosen), compiled(chosen, two_devices()), []
    weights = tf.linspace(0.1, 1.0, chosen.config.items_per_call)
    for trainer in (one, two):
        trainer.train(trainer.stage(some_items(chosen, trainer), weights), K - 1, errors.append)
    assert_same_state(one, two, 1e-4)
    if name == "c51":
        assert errors[0].shape == ((K - 1) * 16,) and errors[0].any()
        np.testing.assert_allclose(*errors, atol=1e-4)


def test_xla_is_left_out_only_for_convolutions_on_a_cpu_unless_it_is_set():
    def xla(observation, setting):
        config = experiment("dqn", f"learner.xla={setting}").config
        return Trainer(Experiment(config, Spaces(observation, Discrete(2)), {})).xla

    image, vector = Box((8, 8, 3), "uint8"), Box((4,), "float32")
    cases = [(image, "none"), (image, "true"), (vector, "none"), (vector, "off")]
    assert [xla(*case) for case in cases] == [False, True, True, False]


def test_a_batch_that_does_not_split_evenly_is_refused():
    chosen = experiment("dqn", "algorithm.batch_size=5", "replay.sequences_per_item=1")
    with pytest.raises(UsageError, match=r"batch_size \(5\).*2 CPU devices.*multiple of 2"):
        Trainer(chosen, two_devices())
