"""Sets, graphs and text as arrays."""

import types

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Graph, MultiDiscrete, Sequence, Text, Tuple

from common.base.errors import UsageError
from common.environments import describe, padding
from tests.support import experiments

ITEM = Dict(size=Box(-1, 1, (2,)), kind=Tuple([Discrete(3, start=4), MultiDiscrete([2, 3])]))


def leaf_of(space):
    env = types.SimpleNamespace(observation_space=space, action_space=Discrete(2), metadata={})
    return describe.describe(env).observation


@pytest.mark.parametrize("space", [Sequence(ITEM), Sequence(Box(0, 1, (2, 2)), stack=True)])
def test_a_set_comes_back_as_it_was(space):
    space.seed(0)
    leaf = leaf_of(space).with_room(6)
    for count in range(1, 7):
        items = space.sample((count, None))
        np.testing.assert_equal(padding.unpad(padding.pad(items, leaf, "set"), leaf), items)


def test_a_graph_has_each_edge_in_the_row_of_its_first_node():
    leaf = leaf_of(Graph(Box(0, 9, (1,)), Box(0, 9, (1,)))).with_room(3)
    graph = gymnasium.spaces.GraphInstance(*map(np.array, ([[7], [8]], [[5]], [[1, 0]])))
    padded = padding.pad(graph, leaf, "graph")
    assert padded.tolist() == [[1, 7, 0, 0, 0, 0, 0, 0], [1, 8, 1, 5, 0, 0, 0, 0], [0] * 8]
    np.testing.assert_equal(tuple(padding.unpad(padded, leaf)), tuple(graph))


def test_text_is_its_utf8_bytes():
    padded = padding.pad("né", leaf := leaf_of(Text(2)), "text")
    assert padded.tolist() == [110, 195, 169, 0, 0, 0, 0, 0]
    assert padding.unpad(padded, leaf) == "né"


def test_what_does_not_fit_is_never_cut_off():
    with pytest.raises(padding.TooLarge, match=r"3 items.*room for 2.*env\.max_items"):
        padding.pad([0, 1, 0], leaf_of(Sequence(Discrete(2))).with_room(2), "set")
    with pytest.raises(padding.TooLarge, match="9 bytes of text, and the limit is 8"):
        padding.pad("123456789", leaf_of(Text(2)), "text")


@pytest.mark.parametrize(
    ("env", "algorithm", "assignment", "phrase"),
    [
        ("Neighbour-v0", "ppo", "env.max_items=300", "must be at most 256"),
        ("Heaviest-v0", "ppo", "algorithm.lstm_size=4", "With an LSTM"),
        ("Tipped-v0", "ppo", "env.critic_keys=secrte", "Did you mean secret"),
        ("Tipped-v0", "ppo", "env.critic_keys=['cue', 'secret']", "nothing to see"),
        ("Tipped-v0", "dqn", "env.critic_keys=secret", "has no critic.*--algorithm=ppo"),
        ("Budget-v0", "dqn", "env.cost_key=spent", "go together"),
        ("Budget-v0", "dqn", "env={cost_key = 'spend', cost_limit = 1}", "Did you mean spent"),
    ],
)
def test_what_cannot_work_is_refused_with_the_way_out(env, algorithm, assignment, phrase):
    with pytest.raises(UsageError, match=phrase):
        experiments.resolved(env, algorithm, assignment)
