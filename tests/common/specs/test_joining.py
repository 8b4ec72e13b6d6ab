import numpy as np
import pytest
import tensorflow as tf

from actor.policy import BatchPolicy
from common import spaces
from common.assembly import layers, resolving
from common.config.experiment import Experiment
from common.environments.inspection import Inspection
from common.flows.parts.sequence_writer import SequenceWriter
from common.models import sessions
from common.models.policies import Situation
from common.spaces import MASK, Box, Dict, Discrete, Spaces
from common.specs.joining import Joining
from common.specs.rows import Row
from launch.results import serving
from learner.training.trainer import Trainer
from tests.support import experiments

FLOAT, PICTURE = Box((), "float32"), Box((8, 8, 1), "uint8", peak=255)
PARTS = {"a": FLOAT, "b": Discrete(3), "c": Box((2, 2), "float32"), "d": Discrete(3)}
PARTS |= {"e": Box((1,), "float64"), "f": PICTURE, MASK: Box((2,), "bool")}
MANY = Spaces(Dict(PARTS | {f"x{n}": FLOAT for n in range(20)}), Discrete(2))


def observations(described, count):
    random = np.random.default_rng(0)
    leaves = [leaf for _, leaf in spaces.leaves(described.observation)]
    values = [random.integers(3, size=(count, *s.shape)).astype(s.stored_dtype) for s in leaves]
    return spaces.pack(described.observation, values) | {MASK: np.ones((count, 2), np.float32)}


def fitted(described, *assignments):
    stated = layers.read(env="A-v0", assignments=assignments)
    config = resolving.fit(stated, Inspection("A-v0", described, None, False, {})).config
    return Experiment(config, described, {})


def test_parts_of_one_kind_become_a_vector_and_images_and_the_mask_stay():
    described = Spaces(Dict(PARTS), Discrete(2))
    joining, seen = Joining(described, joins=True), observations(described, 5)
    joined = joining(seen)
    floats, choices, precise, picture = joined["observation"]
    np.testing.assert_array_equal(floats, np.c_[seen["a"], seen["c"].reshape(5, 4)])
    np.testing.assert_array_equal(choices, np.c_[seen["b"], seen["d"]])
    assert (precise is seen["e"], picture is seen["f"], joined[MASK] is seen[MASK]) == (True,) * 3
    declared = [(s.shape, s.stored_dtype) for _, s in spaces.leaves(joining.spaces.observation)]
    assert declared == [(each.shape[1:], each.dtype) for each in spaces.flatten(joined)]


@pytest.mark.parametrize(
    ("described", "assignments", "joins"),
    [
        (MANY, [], True),
        (MANY, ["replay.sequences_per_item=1"], False),
        (Spaces(Dict(PARTS), Discrete(2)), [], False),
    ],
)
def test_a_new_run_joins_many_parts_unless_stock_clients_read_them(described, assignments, joins):
    assert fitted(described, *assignments).config.algorithm.join_observations == joins


@pytest.mark.slow
def test_replay_holds_the_vectors_and_policies_take_the_parts(tmp_path):
    small = ["actor.num_envs=4", "algorithm.batch_size=4", "learner.updates_per_call=1"]
    chosen = fitted(MANY, *small, "algorithm.n_step=1", "replay={min_size=1, samples_per_insert=0}")
    seen, ones = observations(MANY, 4), np.ones(4, np.int32)
    row = Row(ones, seen, np.int64(ones), (), ones, np.float32(ones), np.float32(ones))
    with experiments.serving(chosen, tmp_path) as connection:
        writer = SequenceWriter(connection.client, chosen, [row, row])
        assert writer.flush(30)
        (item,) = experiments.all_items(connection)
    assert len(item) == 5 + 5
    trainer = Trainer(chosen)
    trainer.train(trainer.stage([tf.constant(column[None]) for column in item]), 1)

    seen = observations(MANY, 200)
    joined = chosen.joining(seen)
    expected = trainer.policies.greedy.decide(Situation(joined, None)).action.numpy()
    assert set(expected) == {0, 1}
    actor = BatchPolicy(chosen, "evaluation", 200, 0)
    actor.load(trainer.weights())
    np.testing.assert_array_equal(actor(seen), expected)
    module = serving.build(chosen, trainer.weights())
    serve = sessions.frozen(module.serve)
    seen[MASK] = seen[MASK] > 0
    np.testing.assert_array_equal(serve(*spaces.flatten(seen))["action"], expected)
