import numpy as np
import pytest

from actor import episodes
from actor.policy import BatchPolicy
from common.environments import factory
from common.wire.weights import Weights
from tests.support import experiments


def policy(kind, epsilon, seed=0):
    chosen = experiments.make("Match-v0", "dqn", "algorithm.hidden_sizes=[]")
    made = BatchPolicy(chosen, kind, 3000, seed)
    made.load(Weights([np.eye(3, dtype="f"), np.zeros(3, "f"), np.float32(epsilon)], 0))
    return made


OBSERVATIONS = np.arange(3000) % 3


def test_only_the_collect_policy_explores_and_as_often_as_epsilon_says():
    assert (policy("evaluation", 1.0)(OBSERVATIONS) == OBSERVATIONS).all()
    assert (policy("collect", 0.0)(OBSERVATIONS) == OBSERVATIONS).all()
    assert np.mean(policy("collect", 0.3)(OBSERVATIONS) != OBSERVATIONS) == pytest.approx(
        0.2, abs=0.03
    )


def test_exploration_differs_between_seeds_and_between_steps():
    one, same, other = (
        policy("collect", 1.0, 1),
        policy("collect", 1.0, 1),
        policy("collect", 1.0, 2),
    )
    first = one(OBSERVATIONS).tolist()
    assert first == same(OBSERVATIONS).tolist()
    assert first not in (other(OBSERVATIONS).tolist(), one(OBSERVATIONS).tolist())


@pytest.mark.parametrize(("steps", "expected"), [(4, 1 + 2 + 3 + 1), (10**9, 1 + 2 + 3 + 1 + 2)])
def test_an_evaluation_plays_whole_episodes_but_no_endless_one(steps, expected):
    chosen = experiments.make("Ring-v0", "random", f"env.kwargs.steps={steps}")
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 3, 0)
    played = episodes.play(envs, lambda seen, _: np.zeros_like(seen), episodes=7, max_steps=5)
    assert played.returns == [expected] * 7
    assert played.cut == 7 * (steps > 5)
