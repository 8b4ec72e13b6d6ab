"""The extra losses worked by hand, and how they join an offline algorithm."""

import math

import numpy as np
import pytest
import tensorflow as tf

from common.algorithms.declaration import Task
from common.algorithms.shared import representation_losses as losses
from common.algorithms.shared.representation_losses import Steps
from common.base.errors import UsageError
from common.config import resolve
from common.config.experiment import Experiment
from common.spaces import Box, Discrete, Spaces
from common.specs.step_types import LAST, MID
from learner.training.trainer import Trainer
from tests.common.algorithms.test_offline import TINY
from tests.learner.training import test_fused as fused
from tests.support import experiments

E = math.e
ENDED = -1  # In place of an action, after the episode.
SCREEN = Spaces(Box((8, 8, 3), "uint8"), Discrete(2))


def steps(z, actions, rewards=0.0, discounts=1.0, z_last=0.0):
    z, shape = tf.constant(z, tf.float32), np.shape(actions)
    like = [tf.zeros(shape) + each for each in (rewards, discounts)]
    return Steps(z, tf.zeros_like(z) + z_last, tf.one_hot(actions, 3), *like, gamma=0.5)


def model(z, action):
    """The reward is the first feature, and action 1 predicts the features as they are."""
    return z[:, 0], z * action[:, 1:2]


def value(z):
    return z[:, 1]


def same(z):
    return z


@pytest.fixture
def warm(monkeypatch):
    """The logits are then plain cosines."""
    monkeypatch.setattr(losses, "TEMPERATURE", 1.0)


@pytest.mark.parametrize("spread", [1, 0.1])
def test_deepmdp_adds_two_errors_which_features_that_vary_less_do_not_lower(spread):
    """Over the batch, the features become (1, 1) and (-1, -1), and the next (1, -1) and (-1, 1)."""
    z, z_last = 5 + spread * np.array([[[1, 1], [-1, -1]], [[1, -1], [-1, 1]]], np.float32)
    batch = steps(z, [[1], [0]], [[4.0], [0.0]], z_last=z_last)
    expected = [(1 - 4) ** 2 + (0 + 2**2) / 2, (-1 - 0) ** 2 + (1 + 1) / 2]
    assert losses.deepmdp(batch, model).numpy() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("actions", "discounts", "expected"),
    [
        # The features go from (1, 2) to (2, 4). The returns are 3 + 0.5 * 9 and 5 + 0.5 * 8.
        ([1, 0], [1.0, 1.0], (1 - 3) ** 2 + (2 - 7.5) ** 2 + (2 - 5) ** 2 + (4 - 9) ** 2),
        ([1, ENDED], [1.0, 1.0], (1 - 3) ** 2 + (2 - (3 + 0.5 * 8)) ** 2),  # A time limit.
        ([1, ENDED], [0.0, 1.0], (1 - 3) ** 2 + (2 - 3) ** 2),
    ],
)
def test_vpn_predicts_rewards_and_values_to_the_episodes_end(actions, discounts, expected):
    batch = steps([[1, 2]], [actions], [[3.0, 5.0]], [discounts], z_last=[[0.0, 8.0]])
    assert losses.vpn(batch, model, value).numpy() == pytest.approx([expected])


def test_cssc_picks_out_the_states_with_the_same_action(warm):
    batch = steps([[1, 0], [3, 0], [0, 1], [1, 0]], [[0], [0], [1], [ENDED]])
    pair = -math.log(E / (E + 1))  # The third has no partner, and the fourth is no step.
    assert losses.cssc(batch, same).numpy()[:3] == pytest.approx([pair, pair, 0])


def test_pse_weighs_each_pair_by_how_alike_their_later_actions_are(warm):
    batch = steps([[1, 0], [1, 0], [0, 1]], [[0, 0], [0, 1], [1, 1]])
    first, second, third = E**-0.5, E**-1.5, E**-1  # The likeness of 0 and 1, 0 and 2, 1 and 2.
    expected = [
        -math.log(first * E / (first * E + (1 - second))),
        -math.log(first * E / (first * E + (1 - third))),
        -math.log(third / (third + (1 - second))),
    ]
    assert losses.pse(batch, same).numpy() == pytest.approx(expected)


def test_gsf_picks_out_the_states_whose_returns_share_a_quantile(warm, monkeypatch):
    monkeypatch.setattr(losses, "QUANTILES", 2)
    z, z_last = [[1, 0], [0, 1], [1, 0], [0, 1]], [[0.0, 0.0], [0.0, 10.0], [0.0, 0.0], [0.0, 0.0]]
    batch = steps(z, [[0]] * 4, [[1.0], [0.0], [2.0], [3.0]], z_last=z_last)
    errors = np.subtract([0, 1, 0, 1], [1, 5, 2, 3])  # The values, less the returns.
    expected = -math.log(E / (E + 2)) + errors**2
    assert losses.gsf(batch, same, value).numpy() == pytest.approx(expected)


def on_screens(name, representation, *more):
    own = f"algorithm={{representation = '{representation}', random_shift = 1}}"
    return Experiment(fused.experiment(name, own, *more).config, SCREEN, {})


def moved(chosen, trainer, items=None):
    before = trainer.state()
    trainer.train(trainer.stage(items or fused.some_items(chosen, trainer)), 1)
    changed = [k for k, v in trainer.state().items() if not np.array_equal(v, before[k])]
    return {name.removeprefix("agent/") for name in changed if name.startswith("agent/")}


@pytest.mark.parametrize(
    ("name", "network", "representation"),
    [
        ("bc", "actor", "cssc"),
        ("crr", "actor", "pse"),
        ("awr", "actor", "vpn"),
        ("cql", "critics", "gsf"),
        ("bcq", "critics", "deepmdp"),
    ],
)
def test_pretraining_moves_only_the_encoder_and_never_comes_back(name, network, representation):
    chosen = on_screens(name, representation, "algorithm.pretraining_share=0.5")
    trainer = Trainer(chosen)
    first = {
        each for each in moved(chosen, trainer) if "/" in each and "representation" not in each
    }
    layers = ("part_0_conv_0", "part_0_conv_1", "dense_0")
    assert first == {f"{network}/{layer}/{v}" for layer in layers for v in ("kernel", "bias")}
    for budget_used in (0.5, 0.1):
        trainer.follow_schedules(0, budget_used)
        assert f"{network}/dense_1/kernel" in moved(chosen, trainer)
    assert trainer.weights().train_step == 3


def test_pretraining_gets_its_share_after_a_slow_start_and_leaves_the_rate_whole():
    chosen = on_screens("bc", "cssc", "algorithm.pretraining_share=0.5")
    trainer = Trainer(chosen)
    trainer.follow_schedules(0, 0.5)
    first_rate = float(trainer.agent.optimizers[0].learning_rate)
    assert first_rate == pytest.approx(chosen.config.algorithm.learning_rate)
    for budget_used, is_over in ((0.6, False), (0.79, False), (0.81, True)):
        trainer.follow_schedules(0, budget_used)
        assert ("actor/dense_1/kernel" in moved(chosen, trainer)) == is_over


def test_the_algorithms_own_loss_is_as_without_the_longer_sequences():
    def loss(*own):
        sizes = "algorithm={hidden_sizes = [4], n_step = 2, learning_rate = 1e-12}"
        chosen = experiments.make("Ring-v0", "cql", *TINY, sizes, *own)
        trainer, rows = Trainer(chosen), chosen.item_rows
        columns = [MID] * 6, [0, 1, 2, 1, 0, 1], [1, 0, 0, 1, 1, 0], [MID] * 6, [1, 2, 3, 4, 5, 6]
        items = experiments.columns(trainer, *(each[:rows] for each in columns), 1)
        return trainer.train(items, 1)["loss"]

    assert loss("algorithm.representation=vpn") == pytest.approx(loss())


def test_nothing_of_the_next_episode_reaches_a_loss():
    chosen = on_screens("cql", "vpn")

    def figures(blank):
        trainer = Trainer(chosen)
        items = [np.array(each) for each in fused.some_items(chosen, trainer)]
        items[0][:, :2], items[0][:, 2] = MID, LAST
        for column in items[1:] * blank:
            column[:, 3:] = 0
        return trainer.train(trainer.stage(list(map(tf.constant, items))), 1)

    assert figures(True) == figures(False)


def test_crops_change_what_the_algorithm_sees():
    def loss(shift):
        chosen = on_screens("bc", "none", f"algorithm.random_shift={shift}")
        trainer = Trainer(chosen)
        return trainer.train(trainer.stage(fused.some_items(chosen, trainer)), 1)["loss"]

    assert loss(0) != loss(2)


@pytest.mark.slow
def test_two_devices_contrast_the_whole_batch_as_one_does():
    chosen = on_screens("cql", "gsf", "algorithm.pretraining_share=0.5")
    one, two = Trainer(chosen), fused.compiled(chosen, fused.two_devices())
    for budget_used in (0.0, 1.0):
        for trainer in (one, two):
            trainer.follow_schedules(0, budget_used)
        assert fused.train(chosen, two) == pytest.approx(fused.train(chosen, one), rel=1e-4)
    fused.assert_same_state(one, two, 1e-4)


def resolved(spaces, **algorithm):
    user = {"algorithm": {"name": "cql", **algorithm}, "dataset": {"uri": "logs"}}
    return resolve.resolve(Task(spaces), {}, user).config.algorithm


def test_large_images_are_cropped_by_default_only_with_a_representation():
    large = Spaces(Box((64, 64, 3), "uint8"), Discrete(2))
    assert resolved(large, representation="gsf").random_shift == 4
    assert resolved(large).random_shift == resolved(SCREEN, representation="gsf").random_shift == 0


@pytest.mark.parametrize(
    ("action", "own", "message"),
    [
        (Box((1,), "float32", (-1.0,), (1.0,)), {"representation": "pse"}, "needs Discrete"),
        (Discrete(2), {"representation": "pse", "hidden_sizes": []}, "hidden_sizes"),
        (Discrete(2), {"pretraining_share": 0.5}, "Set algorithm.representation"),
    ],
)
def test_a_representation_that_cannot_work_is_refused(action, own, message):
    with pytest.raises(UsageError, match=message):
        resolved(Spaces(SCREEN.observation, action), **own)
