"""How the defaults of sac and dqn follow the task."""

import dataclasses
import functools

import pytest

from benchmarks import suite_envs  # noqa: F401
from common.assembly import command_line, layers, resolving, resuming
from common.config import differences
from common.environments.inspection import Inspection
from common.spaces import Box, Discrete, Spaces
from tests.support import experiments


def pushes(size):
    return Box((size,), "float32", (-1.0,) * size, (1.0,) * size)


PUSH = pushes(1)
PICTURE = Box((84, 84, 3), "uint8", peak=255)


def found(inputs=8, action=Discrete(2), episode_steps=1000):  # noqa: B008
    seen = inputs if isinstance(inputs, Box) else Box((inputs,), "float32")
    return Inspection("A-v0", Spaces(seen, action), None, False, {}, episode_steps)


def fitted(*settings, **task):
    return resolving.fit(layers.read(env="A-v0", assignments=settings), found(**task)).config


def test_every_preset_names_its_recipe():
    sections = [layers.gather(name)["algorithm"] for name in layers.presets()]
    own = [each for each in sections if each["name"] in ("sac", "dqn")]
    assert len(own) >= 10 and all("recipe" in each for each in own)


@pytest.mark.parametrize(
    ("preset", "settings", "recipe"),
    [
        ("cartpole_ppo", ["algorithm.name=dqn"], "normalized"),
        ("cartpole_dqn", ["algorithm.recipe=normalized"], "normalized"),
        ("cartpole_dqn", ["algorithm.name=c51"], ""),
        ("atari_fast", ["algorithm.name=sac"], "normalized"),
    ],
)
def test_a_preset_takes_another_algorithm_or_recipe(preset, settings, recipe):
    action = PUSH if "algorithm.name=sac" in settings else Discrete(2)
    config = resolving.fit(layers.read(preset, assignments=settings), found(action=action)).config
    assert config.algorithm.recipe == recipe
    assert config.eval.episodes == layers.gather(preset)["eval"]["episodes"]


def test_its_defaults_fit_the_settings_that_are_given_beside_them():
    config = fitted("algorithm.target_update_period=100", "algorithm.batch_size=512")
    assert (config.algorithm.target_update_tau, config.replay.samples_per_insert) == (1, 256)
    assert fitted("algorithm.target_update_tau=1").algorithm.target_update_period == 128


def resumed_from(stored, given):
    return resolving.fit(layers.Layers(user=[resuming.over_stored(given, stored)]), found()).config


@pytest.mark.parametrize("first", ["algorithm.recipe=classic", "stop.env_steps=8000"])
def test_new_manifests_leave_a_stored_run_its_defaults(first):
    stored, later = fitted(first), ["stop.env_steps=2e6", "algorithm.gamma=0.9"]
    shipped = fitted(*later, "learner.accelerated=true")
    given = experiments.as_a_pod_reads(shipped, layers.gather(assignments=later))
    assert resolving.fit(given, found()).config == shipped
    resumed = resumed_from(stored, given)
    assert differences(stored, resumed).keys() == {"stop.env_steps", "algorithm.gamma"}


def test_new_manifests_leave_a_stored_classic_run_its_defaults():
    own = ["algorithm.recipe=classic"]
    stored, shipped = fitted(*own, "algorithm.batch_size=48"), fitted(*own)
    given = experiments.as_a_pod_reads(shipped, layers.gather(assignments=own))
    assert resumed_from(stored, given) == stored


def test_the_discount_and_the_warm_up_follow_the_episode_and_the_budget():
    def chosen(config):
        own = config.algorithm
        return own.gamma, config.replay.min_size, config.actor.num_envs

    sac = functools.partial(fitted, action=PUSH)
    assert chosen(sac("stop.env_steps=4000", episode_steps=200)) == (0.975, 500, 4)
    assert chosen(sac("stop.env_steps=100000", episode_steps=None)) == (0.99, 4000, 4)
    assert chosen(fitted("stop.env_steps=20000", episode_steps=60)) == (0.95, 2500, 16)


@pytest.mark.parametrize(
    ("size", "inputs", "hold", "n_step"),
    [(1, 4, 64, 3), (3, 4, 1, 3), (6, 20, 1, 2), (6, 100, 1, 3), (17, 20, 1, 3)],
)
def test_the_warm_up_and_the_sums_follow_the_size_of_a_body(size, inputs, hold, n_step):
    config = fitted(action=pushes(size), inputs=inputs)
    assert (config.actor.warm_up_hold_steps, config.algorithm.n_step) == (hold, n_step)


@pytest.mark.parametrize(
    ("env", "n_step", "share", "gamma", "patience"),
    [
        ("Taxi-v4", 1, 0.8, 0.975, 80),
        ("CartPole-v1", 3, 0, 0.99, 0),
        ("Blackjack-v1", 1, 0.8, 0.95, 40),
    ],
)
def test_dqn_keeps_out_of_loops_where_states_repeat(env, n_step, share, gamma, patience):
    own = experiments.resolved(env, "dqn").config.algorithm
    assert (own.n_step, own.advantage_learning, own.gamma) == (n_step, share, gamma)
    assert own.patience_steps == patience


def test_an_episodes_length_is_observed_where_no_limit_is_registered(unhurried):
    assert (
        experiments.resolved("Inventory-v0", "sac", "env.slow=false").config.algorithm.gamma == 0.95
    )


@pytest.mark.parametrize(
    ("inputs", "settings", "width", "updates_a_step"),
    [
        (4, [], 64, 0.5),
        (100, [], 128, 0.5),
        (100, ["env.slow=true"], 256, 2),
        (100, ["learner.accelerated=true"], 512, 1),
    ],
)
def test_a_slow_simulator_or_an_accelerator_buys_width_and_updates(
    inputs, settings, width, updates_a_step
):
    config = fitted(*settings, inputs=inputs)
    assert config.algorithm.hidden_sizes == (width, width)
    assert config.replay.samples_per_insert / config.algorithm.batch_size == updates_a_step


def test_use_gpu_is_a_default_for_a_new_run_and_no_change_to_a_stored_one():
    defined = command_line.Flags("")
    defined.add_experiment()
    defined.add_learning()
    given = command_line.given(defined.parse(["--env=A-v0", "--use_gpu"]))
    assert given.data["learner"] == {"accelerated": True}
    assert "learner" not in given.user_data


def test_its_defaults_give_way_to_the_size_of_the_table_and_of_its_items():
    config = fitted("replay.capacity=2000", "replay.sequences_per_item=32")
    assert (config.replay.min_size, config.actor.num_envs) == (2000, 32)


@pytest.mark.parametrize(
    ("settings", "episode_steps", "reuse"),
    [
        ([], 1000, 4),
        ([], 500, 2),
        ([], 100, 1),
        (["env.slow=true"], 1000, 1),
        (["replay.prioritized=true"], 1000, 1),
        (["replay.sequences_per_item=1"], 1000, 1),
        (["algorithm.recipe=classic"], 1000, 1),
    ],
)
def test_sac_alone_reuses_samples_where_an_item_holds_few(settings, episode_steps, reuse):
    settings = [*settings, "stop.env_steps=30000"]
    assert fitted(*settings, action=PUSH, episode_steps=episode_steps).replay.reuse == reuse
    assert fitted(*settings, episode_steps=episode_steps).replay.reuse == 1


@pytest.mark.parametrize(
    ("settings", "reuse", "updates"),
    [
        (["stop.env_steps=100000"], 4, 64),
        (["algorithm.recipe=classic"], 4, 128),
        (["algorithm.hidden_sizes=[256]"], 1, 16),
        (["replay.samples_per_insert=64"], 1, 16),
    ],
)
def test_many_small_updates_in_a_long_run_take_fewer_calls(settings, reuse, updates):
    config = fitted(*settings, action=PUSH, episode_steps=100)
    assert (config.replay.reuse, config.learner.updates_per_call) == (reuse, updates)


def test_sac_scores_long_episodes_less_often():
    cases = {(200, 10**6): 2000, (1000, 10**6): 8000, (1000, 30_000): 3000, (None, 10**6): 2000}
    for (limit, budget), interval in cases.items():
        config = fitted(f"stop.env_steps={budget}", action=PUSH, episode_steps=limit)
        assert config.eval.interval_env_steps == interval


def timed(stop, action=PUSH, **facts):
    inspection = dataclasses.replace(found(action=action), **facts)
    return resolving.fit(layers.read(env="A-v0", assignments=[f"stop={{{stop}}}"]), inspection)


@pytest.mark.parametrize(
    ("stop", "step_seconds", "steps_an_update"),
    [
        ("seconds=600", 1e-4, 4),
        ("eval_return=5", 1e-4, 4),
        ("seconds=600", 4e-4, 2),
        ("seconds=600", 1.5e-3, 1),
        ("env_steps=1000000", 1e-4, 1),
        ("env_steps=1000000, seconds=600", 1e-4, 1),
        ("episodes=1000, eval_return=5", 1e-4, 1),
    ],
)
def test_cheap_steps_are_spent_freely_where_time_is_the_budget(stop, step_seconds, steps_an_update):
    resolution = timed(stop, step_seconds=step_seconds)
    config, source = resolution.config, resolution.sources["replay.samples_per_insert"]
    assert config.algorithm.batch_size / config.replay.samples_per_insert == steps_an_update
    assert ("time is the budget" in source) == (steps_an_update > 1)


@pytest.mark.parametrize(
    ("stop", "updates"),
    [
        ("seconds=600", 50_000),
        ("seconds=36000", 50_000),
        ("eval_return=5", 50_000),
        ("seconds=60", 50_000),
        ("env_steps=1000000, seconds=600", 0),
    ],
)
def test_a_generous_time_limit_does_not_put_off_the_fall_of_the_learning_rate(stop, updates):
    assert timed(stop, step_seconds=1e-4).config.algorithm.most_decay_updates == updates


def test_sac_has_one_critic_where_nothing_terminates():
    configs = [timed("seconds=60", terminates=each).config for each in (False, True)]
    assert [each.algorithm.critics for each in configs] == [1, 2]


def test_many_actions_share_a_distribution_unless_the_head_is_dueling():
    assert not fitted(action=Discrete(32)).algorithm.shared_distribution
    assert fitted(action=Discrete(33)).algorithm.shared_distribution
    assert not fitted("algorithm.dueling=true", action=Discrete(33)).algorithm.shared_distribution


def test_sac_gates_its_inputs_if_there_are_many():
    assert [fitted(inputs=n, action=PUSH).algorithm.gate_inputs for n in (20, 21)] == [False, True]


@pytest.mark.parametrize(
    ("joints", "terminates", "episode_steps", "alpha"),
    [
        (3, False, 1000, 0.1),
        (3, True, 1000, 0.01),
        (6, True, 1000, 0.1),
        (6, False, 100, 0.01),
        (2, False, 1000, 0.01),
    ],
)
def test_a_body_starts_gently_if_it_is_large_or_would_stay_down(
    joints, terminates, episode_steps, alpha
):
    inspection = dataclasses.replace(found(8, pushes(joints), episode_steps), terminates=terminates)
    config = resolving.fit(layers.read(env="A-v0"), inspection).config
    assert config.algorithm.initial_alpha == alpha


@pytest.mark.parametrize(("joints", "activation"), [(1, "relu"), (2, "relu"), (3, "silu")])
def test_only_a_jointed_body_gets_smooth_units(joints, activation):
    assert fitted(action=pushes(joints)).algorithm.activation == activation
