import numpy as np

from common.models.normalizer import Normalizer
from common.spaces import Box, Dict, Discrete, Spaces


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
