"""Environments as people write them give the right result, or are refused."""

import contextlib
import dataclasses

import msgspec
import numpy as np
import pytest

from actor.episodes import NoScore, play
from common.assembly import layers, resolving
from common.base.errors import UsageError
from common.environments import factory
from common.environments.batch import EnvironmentFailure
from common.models import networks
from common.spaces import MASK
from common.specs.step_types import LAST
from tests.support import varied_envs  # noqa: F401
from tests.support.experiments import resolved
from tests.support.homemade_envs import SCALES, STEPS


def batch(chosen, size=4, **options):
    return contextlib.closing(
        factory.make_batch(chosen.config.env, chosen.spaces, size, 0, **options)
    )


def always(action):
    return lambda _observation, step_type: np.full(len(step_type), action)


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
@pytest.mark.parametrize("kind", sorted(SCALES.keys() - {"wide"}))
def test_every_observation_reaches_the_network_at_about_unit_size(kind, algorithm):
    chosen = resolved("Measured-v0", algorithm, f"env.kwargs.kind={kind}", "actor.num_envs=8")
    normalizer = networks.make_normalizer(chosen.config.algorithm, chosen.spaces)
    with batch(chosen, 32) as envs:
        normalizer.update(envs.reset().observation)
        seen = normalizer(envs.reset().observation).numpy()
    assert abs(seen.mean()) < 0.5 and 0.5 < seen.std() < 2
    assert bool(chosen.spaces.images) == (kind in ("depth", "tiles"))


def test_observations_that_the_user_leaves_unscaled_get_a_warning(said):
    resolved(
        "Measured-v0", "dqn", "env.kwargs.kind=quotes", "algorithm.normalize_observations=false"
    )
    assert "nothing scales them" in said()


@pytest.mark.parametrize("algorithm", ["dqn", "c51", "ppo", "actor_critic"])
def test_a_wide_observation_gets_a_call_that_fits(algorithm):
    chosen = resolved("Measured-v0", algorithm, "env.kwargs.kind=wide", "env.slow=false")
    assert 32 << 20 < chosen.call_bytes <= 256 << 20


def test_forks_share_no_generator_from_an_import():
    with batch(resolved("Dice-v0", "dqn", "env.workers=4")) as envs:
        assert len(set(envs.reset().observation.ravel())) == 8


def test_two_policies_meet_the_same_episodes():
    chosen = resolved("Lottery-v0", "dqn")
    with batch(chosen, 3, repeatable=True) as envs:
        first, second = (
            play(envs, always(action), 10, 1000, seeds=lambda n: range(n, n + 3)).returns
            for action in (0, 1)
        )
    assert list(first) == list(second) and len(set(first)) == 10


@pytest.mark.parametrize("unrelated", ["seed=1", "actor.num_envs=4", "env.slow=false"])
def test_copies_that_disturb_each_other_get_a_process_each(said, unrelated):
    chosen = resolved("Engine-v0", "dqn", unrelated)
    assert "disturb each other" in said()
    with batch(chosen) as envs:
        assert list(play(envs, always(0), 8, 100).returns) == [12] * 8


@pytest.mark.parametrize("env", ["IndexedEngine-v0", "Dice-v0", "Lottery-v0", "Plain-v0"])
def test_other_copies_share_a_process(said, env):
    assert resolved(env, "dqn").config.env.isolated is False
    assert not said()


@pytest.mark.usefixtures("unhurried")
@pytest.mark.parametrize("wrapper", ["observation", "reward", "own"])
def test_a_wrapper_with_running_statistics_is_refused_unless_each_score_gets_a_new_one(wrapper):
    with pytest.raises(UsageError, match=r"keeps running statistics.*Take the wrapper off"):
        resolved("Gauge-v0", "dqn", f"env.kwargs.wrapper={wrapper}")
    chosen = resolved("Gauge-v0", "dqn", f"env.kwargs.wrapper={wrapper}", "eval.fresh_envs=true")
    with batch(chosen, 1, fresh=chosen.config.eval.fresh_envs) as envs:
        first = envs.reset().observation.copy()
        returns = play(envs, always(0), 3, 100).returns
        assert len(set(returns)) == 1 and np.array_equal(envs.reset().observation, first)


@pytest.mark.usefixtures("unhurried")
@pytest.mark.parametrize("wrapper", ["none", "scenarios"])
def test_other_wrappers_pass(said, wrapper):
    assert not resolved("Gauge-v0", "dqn", f"env.kwargs.wrapper={wrapper!r}").config.eval.fresh_envs
    assert not said()


def test_a_reset_within_a_step_is_refused_if_it_loses_the_last_observation():
    with pytest.raises(UsageError, match="final_obs"):
        resolved("Restless-v0", "dqn")


def test_a_buffer_that_a_wrapper_keeps_is_named(said):
    resolved("Varied-v0", "dqn", "env.kwargs={reuse = true, wrappers = ['stack']}")
    assert "Return a copy yourself" in said()


@pytest.mark.parametrize("algorithm", ["c51", "isl"])
def test_any_algorithm_standardises_the_observations_of_a_users_environment(algorithm):
    assert resolved("Plain-v0", algorithm).config.algorithm.normalize_observations


@pytest.mark.parametrize("unrelated", ["seed=1", "actor.num_envs=4"])
def test_a_mask_that_is_offered_is_found(unrelated):
    with pytest.raises(UsageError, match="no action_mask at a reset"):
        resolved("Doors-v0", "dqn", "env.kwargs.by=late", unrelated)
    chosen = resolved("Doors-v0", "dqn", unrelated)
    with batch(chosen) as envs:
        masked = play(envs, lambda seen, _: seen[MASK].argmax(1), 20, 100)
        assert not any(masked.returns) and any(play(envs, always(0), 20, 100).returns)


def test_a_run_from_before_a_mask_was_found_keeps_its_inputs_and_seeds_no_new_one():
    data, old = layers.gather(env="Doors-v0"), resolved("Plain-v0", "dqn").spaces
    old = msgspec.structs.replace(old, mask_checked=False)
    resumed = resolving.inspect(data, 600, old, resumes=True)
    assert resumed.spaces == old and "cannot be applied" in resumed.faults[0]
    with pytest.raises(UsageError, match="mask that cannot be applied"):
        resolving.resolve(layers.Layers(user=[data]), {}, 600, old)


def test_only_whole_episodes_are_scored():
    chosen = resolved("Dropping-v0", "dqn", "env.kwargs.rate=0.1")
    with batch(chosen) as envs:
        played = play(envs, always(0), 30, 100)
    assert list(played.returns) == [STEPS] * 30 and played.failed
    env = dataclasses.replace(chosen.config.env, kwargs={"rate": 0.95})
    hopeless = dataclasses.replace(chosen, config=dataclasses.replace(chosen.config, env=env))
    with batch(hopeless) as envs, pytest.raises((NoScore, EnvironmentFailure)):
        play(envs, always(0), 30, 100)


def test_a_gym_env_in_the_new_style_is_truncated_where_it_says():
    with batch(resolved("gym:NewStyleGym-v0", "dqn"), 1) as envs:
        envs.reset()
        *_, last = [envs.step(np.zeros(1, int)) for _ in range(3)]
    assert (last.step_type, last.discount) == (LAST, 1)
