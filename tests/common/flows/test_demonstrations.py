import contextlib
import types

import numpy as np
import pytest
import tensorflow as tf

from actor.policy import BatchPolicy
from common import flows
from common.archive import episode
from common.archive.episode import Layout
from common.assembly import layers, resolving, resuming
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.environments.inspection import Inspection
from common.flows.parts.logged import LoggedReader
from common.spaces import Box, Dict, Discrete, Spaces, joined
from common.wire import tables
from learner.training.trainer import Trainer
from tests.support import archives, experiments

SEEN, PUSH = Box((1,), "float32"), Box((1,), "float32", (0.0,), (10.0,))
BOTH = Dict({"choice": Discrete(2), "push": PUSH})
# The spaces, and a rule from `[steps, 1]` observations to actions.
RULES = {
    "sac": (Spaces(SEEN, PUSH), lambda x: 5 + 3 * x),
    "dqn": (Spaces(SEEN, Discrete(2)), lambda x: np.int64(x[:, 0] > 0)),
    "ppo": (Spaces(SEEN, joined(BOTH), nested_action=BOTH), lambda x: np.c_[x > 0, 5 + 3 * x]),
}


def fitted(described, stated):
    config = resolving.fit(stated, Inspection("A-v0", described, None, False, {})).config
    return Experiment(config, described, {})


def from_logs(folder, name, *assignments):
    """Every step of the logs pays 1, so that only imitation can tell what to do."""
    (described, rule), random = RULES[name], np.random.default_rng(0)
    seen = random.uniform(-1, 1, (20, 31, 1)).astype(np.float32)
    made = [
        Layout(described).build(episode.identify(n), [x], rule(x[:-1]), np.ones(30), np.ones(30))
        for n, x in enumerate(seen)
    ]
    archives.write(folder, described, made)
    own = [f"dataset={{uri = '{folder}', prefill = true}}", *assignments]
    return fitted(described, layers.read(env="A-v0", algorithm=name, assignments=own))


@contextlib.contextmanager
def served(chosen, folder):
    with experiments.serving(chosen, folder) as connection:
        connection.insert(tables.DEMONSTRATIONS, flows.of(chosen).demonstrations(30))
        yield connection


def next_call(reader):
    while (staged := reader.get(0.01)) is None:
        pass
    return staged


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES)
def test_the_first_updates_copy_the_logged_rule(tmp_path, name):
    chosen = from_logs(tmp_path / "logs", name, "algorithm.hidden_sizes=[32, 32]")
    trainer, counters = Trainer(chosen), types.SimpleNamespace(train_steps=0)
    trainer.compile()
    each = chosen.config.learner.updates_per_call
    with served(chosen, tmp_path) as connection:
        reader = flows.of(chosen).reader(connection, trainer, counters)
        while counters.train_steps < flows.of(chosen).updates_before_acting:
            trainer.train(next_call(reader), each)
            counters.train_steps += each
    seen = np.float32([[-0.8], [-0.3], [0.3], [0.8]])
    policy = BatchPolicy(chosen, "evaluation", 4, 0)
    policy.load(trainer.weights())
    np.testing.assert_allclose(policy(seen), RULES[name][1](seen), atol=0.4)


def test_every_second_item_of_later_calls_is_from_the_logs(tmp_path):
    chosen = from_logs(tmp_path / "logs", "sac")
    specs = Trainer(chosen).item_specs
    consumer = types.SimpleNamespace(item_specs=specs, stage=lambda items, _=None: items)

    def of_zeros(_connection, inner_consumer, _counters):
        zeros = [tf.zeros(spec.shape, spec.dtype) for spec in specs]
        return types.SimpleNamespace(get=lambda _: inner_consumer.stage(zeros), gauges={})

    with served(chosen, tmp_path) as connection:
        counters = types.SimpleNamespace(train_steps=chosen.config.dataset.imitation_updates)
        reader = LoggedReader(of_zeros, chosen, connection, consumer, counters)
        rows = tf.nest.pack_sequence_as(flows.of(chosen).row_spec(), next_call(reader))
    assert not rows.action.numpy()[1::2].any()
    steps = rows.step_type.numpy()[::2] != 2
    seen, action = rows.observation.numpy()[::2][steps], rows.action.numpy()[::2][steps]
    np.testing.assert_allclose(action, 5 + 3 * seen, 1e-6)


def test_a_run_that_imitates_has_no_random_start(tmp_path):
    config = from_logs(tmp_path, "dqn").config
    assert (config.actor.initial_collect_steps, config.algorithm.epsilon_start) == (0, 0.05)
    config = from_logs(tmp_path, "dqn", "dataset.imitation_updates=0").config
    assert (config.actor.initial_collect_steps, config.algorithm.epsilon_start) == (4000, 1)


@pytest.mark.parametrize(
    ("name", "assignments", "advice"),
    [
        ("ppo", ["dataset.imitation_updates=0"], "no replay to fill"),
        ("dqn", ["dataset.imitation_updates=9", "algorithm.recipe=classic"], "one of dqn"),
        ("dqn", ["dataset.imitation_updates=9", "replay.prioritized=true"], "prioritized=false"),
    ],
)
def test_imitation_that_cannot_work_is_refused(tmp_path, name, assignments, advice):
    with pytest.raises(UsageError, match=advice):
        from_logs(tmp_path, name, *assignments)


@pytest.mark.parametrize("name", [None, "ppo"])
def test_a_run_that_starts_from_an_offline_one_imitates_its_logs(tmp_path, name):
    described, logs = RULES["sac"][0], [f"dataset.uri={tmp_path}"]
    source = fitted(described, layers.read(algorithm="bc", assignments=logs)).config
    config = fitted(
        described, resuming.seeded(layers.read(env="A-v0", algorithm=name), source)
    ).config
    assert (config.algorithm.name, config.dataset.uri) == (name or "sac", source.dataset.uri)
    assert config.dataset.imitation_updates == 2000
