"""What must hold of every registered algorithm, on any devices."""

import functools
import hashlib
import json
import re

import numpy as np
import pytest
import tensorflow as tf

from actor.policy import BatchPolicy
from common import flows, settings
from common.algorithms import catalogue
from common.base import registry
from common.base.errors import UsageError
from common.config import reading
from common.config.experiment import Experiment
from common.models.policies import Behaviour, Situation
from common.spaces import Box, Discrete, Spaces, Stack
from learner.training import strategy
from learner.training.trainer import Trainer, uses_xla
from tests.support import experiments, mock_tpu
from tests.support.processes import ROOT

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
    "burn_in": 2,
    "weighting": "exp",  # A sign would flip with the precision.
    "unroll_steps": 3,
}

NAMES = [*catalogue.names(), "dqn+lstm", "actor_critic+lstm", "bcq+box", "cql+box"]
NAMES += ["dqn+normalized", "sac+normalized", "dqn+quantile"]
KINDS_OF_UPDATE = ("dqn", "ppo")  # From replay, and from rollouts.
# A checkpoint may lack these, which the data then fills in.
FILLED_IN = [
    f"agent/reward_scale/{n}" for n in ("reserve", "single", "anchor", "samples", "counts")
]
pytestmark = pytest.mark.slow
every_algorithm = pytest.mark.parametrize("name", NAMES)


@functools.cache
def two_devices():
    return strategy.mirrored("CPU")


def experiment(name, *assignments):
    name, recurrent, _ = name.partition("+lstm")
    name, box, _ = name.partition("+box")
    name, normalized, _ = name.partition("+normalized")
    name, quantile, _ = name.partition("+quantile")
    recipe = {"recipe": (normalized or quantile)[1:]} if normalized or quantile else {}
    algorithm = reading.algorithm_in({"name": name, **recipe})
    own = settings.fields(algorithm.settings)
    return experiments.make(
        ENVS[Box if box else algorithm.action_spaces[0]],
        name,
        *[f"algorithm.{key}={value}" for key, value in TELLING.items() if key in own],
        *[f"learner.updates_per_call={K}"] * (not algorithm.settings.on_policy),
        f"algorithm.batch_size={4 if name == 'actor_critic' else 16}",
        *["algorithm.lstm_size=4"] * bool(recurrent),
        *["algorithm.recipe=normalized"] * bool(normalized),
        *["algorithm.recipe=quantile"] * bool(quantile),
        "replay.sequences_per_item=4",
        "learner.xla=false",  # A seed gives other noise under XLA.
        *assignments,
    )


def compiled(chosen, devices=None):
    trainer = Trainer(chosen, devices or strategy.Devices())
    trainer.compile()
    return trainer


@pytest.fixture
def mostly_unoptimized(name):
    """Grappler takes as long as tracing. Other tests train each algorithm with it."""
    tf.config.optimizer.set_experimental_options(
        {"disable_meta_optimizer": name not in KINDS_OF_UPDATE}
    )
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


def some_items(chosen, trainer):
    """Random rows, with episodes that end here and there."""
    random = np.random.default_rng(0)

    def column(row, spec):
        if spec.dtype.is_floating:
            return tf.constant(random.uniform(0, 1, spec.shape), spec.dtype)
        top = row.maximum if hasattr(row, "maximum") else 2
        return tf.constant(random.integers(0, top + 1, spec.shape), spec.dtype)

    rows = tf.nest.flatten(flows.of(chosen).row_spec())
    return list(map(column, rows, trainer.item_specs))


def train(chosen, trainer):
    return trainer.train(trainer.stage(some_items(chosen, trainer)), K)


def assert_same_state(first, second, tolerance=1e-5):
    expected, found = first.state(), second.state()
    assert expected.keys() == found.keys()
    for key, value in expected.items():
        np.testing.assert_allclose(found[key], value, 1e-4, tolerance, err_msg=key)


@every_algorithm
@pytest.mark.usefixtures("mostly_unoptimized")
def test_two_devices_and_mixed_precision_update_as_one_device_does(name):
    chosen = experiment(name)
    one, two = compiled(chosen), compiled(chosen, two_devices())
    fresh, figures = one.state(), train(chosen, one)
    assert train(chosen, two) == pytest.approx(figures, rel=1e-4)
    assert_same_state(one, two)
    assert two.weights().train_step == K

    for source, target in [(one, two), (two, one)]:  # Each takes the other's checkpoint.
        target.restore(fresh)
        target.restore(source.state())
        assert train(chosen, target) == pytest.approx(train(chosen, source), rel=1e-4)
        assert_same_state(source, target)
    for variable in two.variables.values():
        first, second = variable.values
        assert first.device != second.device
        np.testing.assert_array_equal(first.numpy(), second.numpy())

    # Precision belongs to the layers, so most algorithms show it eagerly, and on one device.
    halved = experiment(name, "learner.mixed_precision=true")
    mixed = compiled(halved, two_devices()) if name in KINDS_OF_UPDATE else Trainer(halved)
    assert train(chosen, mixed) == pytest.approx(figures, rel=0.02, abs=0.01)
    assert {k: v.dtype for k, v in mixed.state().items()} == {k: v.dtype for k, v in fresh.items()}


def test_the_same_update_gives_the_same_losses_however_threads_are_scheduled():
    """Each of these losses reads a network that another one moves."""
    chosen = experiment("fisher_brc")
    trainer = compiled(chosen)
    fresh, staged, losses = trainer.state(), trainer.stage(some_items(chosen, trainer)), []
    for _ in range(150):
        trainer.restore(fresh)
        losses.append(trainer.train(staged, 1)["loss"])
    assert losses == pytest.approx([losses[0]] * len(losses), abs=2e-6)


# Mixed precision only adds casts to a program, so one algorithm shows the plain one.
@pytest.mark.parametrize(("name", "mixed"), [("dqn", False), *((name, True) for name in NAMES)])
def test_the_train_step_lowers_to_xla_with_static_shapes(name, mixed):
    chosen = experiment(name, "learner.xla=true", f"learner.mixed_precision={mixed}")
    trainer = Trainer(chosen)
    arguments = tf.constant(K), *some_items(chosen, trainer)
    program = trainer.function.experimental_get_compiler_ir(*arguments)(stage="hlo")
    assert " while(" in program
    assert not re.search(r"\[[\d,]*(<=|\?)|dimension-size|custom-call", program)
    assert ("bf16[" in program) == (mixed and bool(trainer.policies.variables))


@every_algorithm
def test_variables_keep_the_names_and_order_that_stored_runs_have(name):
    """Add a new algorithm to the file. Never change what is there."""
    stored = json.loads((ROOT / "tests" / "data" / "variables.json").read_text())
    as_stored = ["algorithm={clip_observations = true}"] * (name != "random")
    as_stored += ["algorithm={dueling = false}"] * ("quantile" in name)
    newer = {"normalize_rewards", "blend_cloning", "standardize_actions", "skip_inputs"}
    as_stored += ["algorithm.average_updates=0"] * (name == "sac+normalized")
    newer &= settings.fields(experiment(name).config.algorithm).keys()
    as_stored += [f"algorithm.{key}=false" for key in newer]
    found = layout(Trainer(experiment(name, *as_stored)), FILLED_IN)
    assert found == stored.get(name), json.dumps({name: found})


def test_so_do_those_of_a_new_run():
    stored = json.loads((ROOT / "tests" / "data" / "variables.json").read_text())
    for key, own in [("unclipped", "gate_inputs=false"), ("gated", "gate_inputs=true")]:
        found = layout(Trainer(experiment("dqn+normalized", f"algorithm.{own}")))
        assert found == stored.get(f"dqn+normalized, {key}"), json.dumps(found)


def layout(trainer, left_out=()):
    names = {id(variable): name for name, variable in trainer.variables.items()}
    checkpoint = sorted(
        f"{name} {list(v.shape)}" for name, v in trainer.variables.items() if name not in left_out
    )
    return {
        "policy": " ".join(names[id(each)] for each in trainer.policies.variables),
        "checkpoint": hashlib.sha256(" ".join(checkpoint).encode()).hexdigest()[:16],
    }


@every_algorithm
def test_an_actors_session_decides_as_the_policy_does_eagerly(name):
    chosen = experiment(name)
    session, trainer = BatchPolicy(chosen, "collect", 64, seed=5), Trainer(chosen)
    session.load(trainer.weights())
    behaviour = Behaviour.of(trainer.policies.held or trainer.policies.collect)
    observation = np.random.default_rng(0).normal(size=(64, *chosen.spaces.observation.shape))
    state = tf.zeros([64, behaviour.state_size]) if behaviour.state_size else ()
    for call in (1, 2):
        seed = tf.constant([5, call], tf.int64)
        action, state, info = behaviour(
            Situation(tf.constant(observation, tf.float32), seed, state)
        )
        actions, stored = session.with_info(observation.astype(np.float32))
        np.testing.assert_allclose(actions, action, atol=1e-5)
        assert {key: value.shape[1:] for key, value in stored.items()} == chosen.policy_info
        for key, value in stored.items():
            np.testing.assert_allclose(value, info[key], atol=1e-5)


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
    [
        ("c51", "replay.prioritized=true"),
        ("dqn+lstm", "replay.prioritized=true"),
        ("sac+normalized", "replay.prioritized=true"),
        ("sac", "algorithm={shared_encoder=true,random_shift=2}"),
    ],
)
@pytest.mark.usefixtures("mostly_unoptimized")
def test_stacks_priorities_and_shifts_are_the_same_on_two_devices(name, own):
    plain = experiment(name, own, "replay={frames_once = true, sequences_per_item = 1}")
    screen = Box((2, 8, 8), "uint8", peak=2)
    chosen = Experiment(plain.config, Spaces(screen, plain.spaces.action, stack=Stack(0, 2)), {})
    one, two, errors = Trainer(chosen), compiled(chosen, two_devices()), []
    weights = tf.linspace(0.1, 1.0, chosen.config.items_per_call)
    for trainer in (one, two):
        staged = trainer.stage(some_items(chosen, trainer), weights)
        errors.append(trainer.train_with_errors(staged, K - 1)[1])
    assert_same_state(one, two, 1e-4)
    if chosen.config.replay.prioritized:
        assert errors[0].shape == ((K - 1) * 16,) and errors[0].any()
        np.testing.assert_allclose(*errors, atol=1e-4)


def test_xla_is_left_out_only_for_convolutions_on_a_cpu_unless_it_is_set():
    def xla(observation, setting):
        config = experiment("dqn", f"learner.xla={setting}").config
        return uses_xla(
            Experiment(config, Spaces(observation, Discrete(2)), {}), strategy.Devices()
        )

    image, vector = Box((8, 8, 3), "uint8"), Box((4,), "float32")
    cases = [(image, "none"), (image, "true"), (vector, "none"), (vector, "off")]
    assert [xla(*case) for case in cases] == [False, True, True, False]


def test_a_batch_that_does_not_split_evenly_is_refused():
    chosen = experiment("dqn", "algorithm.batch_size=5", "replay.sequences_per_item=1")
    with pytest.raises(UsageError, match=r"batch_size \(5\).*2 CPU devices.*multiple of 2"):
        Trainer(chosen, two_devices())


@pytest.mark.parametrize("name", ["ppo", "actor_critic", "dqn", "td3", "bc"])
def test_a_users_regulariser_is_part_of_the_loss(name, monkeypatch):
    def weights_after(strength):
        def make(_spec):
            return tf.keras.layers.Dense(4, kernel_regularizer=tf.keras.regularizers.L2(strength))

        monkeypatch.setitem(registry.networks, "mine", make)
        chosen = experiment(name, "algorithm.network=mine")
        trainer = Trainer(chosen)
        trainer.train(trainer.stage(some_items(chosen, trainer)), K)
        return np.concatenate([each.ravel() for each in trainer.weights().variables])

    assert not np.allclose(weights_after(0.0), weights_after(100.0))
