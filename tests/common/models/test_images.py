import numpy as np
import pytest
import tensorflow as tf

from common.algorithms.dqn_classic import config as dqn
from common.algorithms.shared import q_learning
from common.models import images, networks, recurrent
from common.spaces import Box, Discrete, Spaces

ATARI = Spaces(Box((4, 84, 84), "uint8", peak=255), Discrete(6))


@pytest.mark.parametrize(
    ("kind", "hidden", "weights"), [("nature", 512, 1_687_206), ("small", 256, 154_966)]
)
def test_the_networks_have_their_sizes(kind, hidden, weights):
    settings = dqn.Settings(convolutions=kind, hidden_sizes=(hidden,))
    assert q_learning.make_network(settings, ATARI, 0, "q").count_params() == weights


def test_the_small_network_ignores_a_plain_background_and_sees_each_corner():
    network = q_learning.make_network(dqn.Settings(convolutions="small"), ATARI, 0, "q")
    screens = np.zeros((4, 4, 84, 84), np.uint8)
    screens[1], screens[2, -1, 0, 0], screens[3, -1, -1, -1] = 87, 255, 255
    black, grey, *corners = network(screens)[0].numpy()
    np.testing.assert_allclose(grey, black, atol=1e-5)
    assert all(np.abs(each - black).max() > 1e-4 for each in corners)


@pytest.mark.parametrize("kind", ["nature", "small", "motion"])
def test_new_convolutions_do_not_fade_a_ball(kind):
    """Without He's gain a tenth at most is left, and DQN's optimiser hardly moves."""
    network = q_learning.make_network(dqn.Settings(convolutions=kind), ATARI, 0, "q")
    screens = np.zeros((2, 84, 84, 4), np.float32)
    screens[1, 40:42, 40:42] = 1
    features = screens
    for layer in network.encoders[0]:
        features = layer(features)
    assert np.linalg.norm(features[1] - features[0]) > np.linalg.norm(screens[1]) / 4


def test_the_screen_decides_which_of_the_nature_networks_hidden_units_are_on():
    network = q_learning.make_network(dqn.Settings(hidden_sizes=(512,)), ATARI, 0, "q")
    features = np.zeros((19, 84, 84, 4), np.float32)
    for index, screen in enumerate(features):
        screen[40:42, 4 * index : 4 * index + 2] = 1
    for layer in network.encoders[0]:
        features = layer(features)
    on = network.dense[0](tf.reshape(features, [19, -1])).numpy() > 0
    assert (on.any(0) & ~on.all(0)).mean() > 0.9


def test_motion_answers_a_change_between_frames_three_times_as_strongly():
    def answers(kind, frames):
        layer = images.First(4, 4, 4, kind=kind, kernel_initializer=tf.initializers.HeNormal(0))
        return layer(np.float32(frames)[None])

    patch = np.random.default_rng(0).uniform(size=(4, 4, 1))
    still, moving = patch * [1, 1], patch * [1, -1]
    np.testing.assert_allclose(answers("motion", still), answers("small", still), atol=1e-4)
    np.testing.assert_allclose(answers("motion", moving), 3 * answers("small", moving), atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "shape", "as_bytes"),
    [
        ("nature", (4, 84, 84), True),
        ("small", (64, 48, 3), True),
        ("motion", (2, 40, 44, 3), True),
        ("small", (42, 42, 3), False),
    ],
)
def test_an_update_that_takes_bytes_has_the_policys_outputs_and_gradients(kind, shape, as_bytes):
    spaces = Spaces(Box(shape, "uint8", peak=255), Discrete(3))
    network = q_learning.make_network(dqn.Settings(convolutions=kind), spaces, 0, "q")
    screens = tf.constant(np.random.default_rng(0).integers(256, size=(3, *shape)), tf.uint8)

    def results():
        q = network(screens)[0]
        return q, *tf.gradients(q**2, network.trainable_variables)

    plain = tf.function(results).get_concrete_function()
    with networks.updating():
        quick = tf.function(results).get_concrete_function()
    assert ["_by_cell" in str(f.graph.as_graph_def()) for f in (plain, quick)] == [False, as_bytes]
    for found, expected in zip(quick(), plain(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_shift_is_a_crop_of_the_image_with_its_edges_repeated(channels_first):
    image = np.random.default_rng(0).integers(256, size=(9, 9, 3), dtype=np.uint8)
    padded = np.pad(image, [(2, 2), (2, 2), (0, 0)], "edge")
    crops = {padded[y : y + 9, x : x + 9].tobytes() for y in range(5) for x in range(5)}
    given = np.moveaxis(image, 2, 0) if channels_first else image
    shifted = images.shift(
        Box(given.shape, "uint8"), tf.constant(np.stack([given] * 300)), 2, [1, 2]
    ).numpy()
    shifted = np.moveaxis(shifted, 1, 3) if channels_first else shifted
    assert {each.tobytes() for each in shifted} == crops


@pytest.mark.parametrize("kind", ["nature", "small"])
def test_the_layers_before_an_lstm_have_hes_gain_once(kind):
    settings = dqn.Settings(convolutions=kind, hidden_sizes=(64,), lstm_size=8)
    for layer in recurrent.SequenceNetwork(settings, ATARI, None, 6, 0, "q").torso.dense:
        assert layer.kernel.numpy().var() * layer.kernel.shape[0] == pytest.approx(2, rel=0.1)
