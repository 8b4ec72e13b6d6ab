"""Networks over sets and graphs, and over what only critics see."""

import gymnasium
import numpy as np
import pytest

from common.environments import padding
from tests.support import experiments

MASK = np.ones((1, 8), np.float32)


def scorer(room):
    """A function from a graph to the policy's outputs, with the same random weights at any room."""
    chosen = experiments.resolved("Neighbour-v0", "ppo", f"env.max_items={room}")
    (network, _), random = chosen.make_policies().network, np.random.default_rng(0)
    for each in network.trainable_variables:
        each.assign(random.normal(0, 0.3, each.shape))

    def scores(*graph):
        padded = padding.pad(gymnasium.spaces.GraphInstance(*graph), chosen.spaces.sets[0], "it")
        return network({"observation": padded[None], "action_mask": MASK})[0].numpy()[0]

    return scores


def test_scores_follow_their_nodes_in_any_order_and_ignore_padding():
    random, (tight, loose) = np.random.default_rng(0), map(scorer, (8, 20))
    for count in (2, 5, 8):
        nodes, links = random.random((count, 1)), np.argwhere(random.random((count, count)) < 0.5)
        edges, order = random.integers(2, size=len(links)), random.permutation(count)
        expected = tight(nodes, edges, links)[:count]
        assert np.ptp(expected) > 0
        shuffled = loose(nodes[order], edges, np.argsort(order)[links])[:count]
        np.testing.assert_allclose(shuffled, expected[order], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("more", ["algorithm.shared_network=true", "algorithm.lstm_size=0"])
def test_the_policy_is_blind_to_a_critics_keys(more):
    chosen = experiments.resolved("Tipped-v0", "ppo", "env.critic_keys=secret", more)
    seen = {"cue": np.int64([0, 0, 1]), "secret": np.float32([[0], [1], [0]])}
    usual, other_secret, other_cue = chosen.make_policies().network[0](seen)[0].numpy().tolist()
    assert usual == other_secret != other_cue
