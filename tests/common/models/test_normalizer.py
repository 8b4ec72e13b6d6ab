import numpy as np
import tensorflow as tf

from common.assembly import layers, resolving
from common.environments.inspection import Inspection
from common.models import networks
from common.models.normalizer import Normalizer
from common.spaces import Box, Dict, Discrete, Spaces
from tests.support import experiments


def test_it_follows_all_that_it_has_seen_and_leaves_images_and_masks_alone():
    parts = {
        "x": Box((2,), "float64"),
        "image": Box((8, 8), "uint8", peak=255),
        "action_mask": Box((2,), "int8"),
    }
    normalizer = Normalizer(Spaces(Dict(parts), Discrete(2)), running=True)
    x = np.random.default_rng(0).normal([1000, -3], [50, 0.01], (300, 2))
    batch = {"x": x, "image": np.full((300, 8, 8), 51, np.uint8), "action_mask": np.ones((300, 2))}
    for part in (slice(0, 7), slice(7, 300)):
        normalizer.update({key: value[part] for key, value in batch.items()})
    seen = normalizer(batch)
    np.testing.assert_allclose(seen["x"], (x - x.mean(0)) / x.std(0), atol=1e-3)
    np.testing.assert_allclose(seen["image"], 0.2)
    np.testing.assert_equal(seen["action_mask"].numpy(), 1)


def one_column(**options):
    return Normalizer(Spaces(Box((1,), "float64"), Discrete(2)), running=True, **options)


def test_a_signal_too_rare_for_most_calls_keeps_its_scale_and_its_sizes():
    normalizer, random = one_column(), np.random.default_rng(0)
    values = random.uniform(2e5, 1e6, (60, 512, 1)) * (random.random((60, 512, 1)) < 0.001)
    values[50, 7] = 1e18
    for call in values:
        normalizer.update(call)
    values[50, 7] = 0
    z = (np.array([0, 2e5, 6e5, 1e6]) - values.mean()) / values.std()
    expected = np.where(z > 5, 20 - 15 * (1 + np.abs(z - 5) * 4 / 15) ** -0.25, z)
    np.testing.assert_allclose(
        normalizer([[0.0], [2e5], [6e5], [1e6]] * np.ones(1))[:, 0], expected, 1e-3
    )


def test_an_element_that_never_varied_or_only_by_rounding_stays_at_0():
    normalizer = Normalizer(Spaces(Box((3,), "float64"), Discrete(2)), running=True)
    rows = np.random.default_rng(0).normal([0.1, 0, 0], [0, 1e-16, 1], (3, 100, 3))
    normalizer.update(rows[0]), normalizer.update(rows[1])
    assert not normalizer(rows[2] + [5, 0, 0])[:, :2].numpy().any()


def test_without_float64_it_gives_the_same_values():
    random = np.random.default_rng(0)
    for middle in (1.7e9, -1.7e12, 2.0**30, -(2.0**-20), 0.0):
        normalizer, rows = (
            one_column(),
            middle + random.normal(0, abs(middle) * 1e-11 or 1, (99, 1)),
        )
        normalizer.update(rows)
        with normalizer.without_float64():
            seen = normalizer(rows)
        np.testing.assert_allclose(seen, (rows - rows.mean()) / rows.std(), atol=2e-3)


def test_a_stored_run_keeps_its_clip_and_its_least_deviation():
    normalizer = one_column(clipped=True)
    normalizer.update(np.zeros((9, 1)))
    np.testing.assert_allclose(normalizer(np.array([[2e-4], [1.0]])), [[2], [10]], 1e-6)


def test_a_clone_of_a_controller_sees_its_rare_large_errors_in_proportion():
    chosen = experiments.resolved("Pendulum-v1", "sac")
    stated = layers.read(algorithm="bc", assignments=["dataset.uri=logs"])
    logs = Inspection("", chosen.spaces, None, False, {})
    normalizer = networks.make_normalizer(resolving.fit(stated, logs).config.algorithm, logs.spaces)
    normalizer.update(tf.constant([[-1.0] * 3, [1.0] * 3] * 50))
    np.testing.assert_allclose(normalizer(tf.constant([[2.0, 20, 40]])), [[2, 20, 40]], rtol=1e-5)
