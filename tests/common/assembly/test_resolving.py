import tomllib

import pytest

from common.algorithms import catalogue
from common.assembly import layers, resolving
from common.base import registry
from common.base.errors import ChorusError, UsageError
from common.config import migrations
from common.config.stored import ExperimentRecord
from common.spaces import Box, Discrete
from tests.support import experiments


def resolve(env, *assignments, algorithm=None):
    given = layers.read(env=env, algorithm=algorithm, assignments=assignments)
    return resolving.resolve(given, {}, deadline_seconds=60)


def test_an_id_alone_gives_an_algorithm_and_a_goal():
    cartpole, pendulum = resolve("CartPole-V1"), resolve("Pendulum-v1")
    assert (cartpole.config.env.id, cartpole.config.algorithm.name) == ("CartPole-v1", "dqn")
    assert (cartpole.config.stop.eval_return, cartpole.config.stop.env_steps) == (475, 1_000_000)
    assert cartpole.spaces.action == Discrete(2)
    assert pendulum.config.algorithm.name == "sac"
    assert pendulum.spaces.action == Box((1,), "float32", (-2.0,), (2.0,))


def test_a_given_stop_condition_is_the_only_one():
    stop = resolve("CartPole-v1", "stop.seconds=5").config.stop
    assert (stop.seconds, stop.env_steps, stop.eval_return) == (5, None, None)


@pytest.mark.parametrize(
    ("env", "assignments", "algorithm", "message"),
    [
        ("CartPol-v1", [], None, "Did you mean CartPole-v1"),
        ("CartPole-v9", [], None, "Did you mean CartPole-v1"),
        ("Zzz", [], None, "--imports"),
        ("CartPole-v1", [], "sac", "sac cannot act in Discrete.*--algorithm=dqn"),
        ("CartPole-v1", ["env.kwargs.gravty=1"], None, "env.kwargs.*gravty"),
        ("Spaced-v0", ["env.kwargs.kind=unbounded"], None, "finite bounds"),
        ("FrozenLake-v1", ["env.kwargs.map_name=5x5"], None, "env.kwargs.*KeyError: '<env.kwargs"),
        ("Spaced-v0", ["env.kwargs.kind=text"], None, "action space is a Text"),
        ("Spaced-v0", ["env.kwargs.kind=vast"], None, "The limits are"),
        ("Spaced-v0", ["env.kwargs.kind=deep"], None, "The limits are"),
    ],
)
def test_what_cannot_run_is_refused(env, assignments, algorithm, message):
    with pytest.raises(UsageError, match=message):
        resolve(env, *assignments, algorithm=algorithm)


def test_an_unknown_preset_gets_the_nearest():
    with pytest.raises(UsageError, match="Did you mean cartpole_dqn"):
        layers.gather("cartpole-dqn")


def test_a_preset_takes_an_agent_that_has_yet_to_be_registered():
    data = layers.gather("pendulum_sac", algorithm="mine")["algorithm"]
    assert data["gamma"] == 0.98 and "initial_alpha" not in data


def test_a_stored_run_of_a_users_own_td3_asks_for_its_imports():
    stored = experiments.make("Pendulum-v1", "random")  # It has only the general settings too.
    record = ExperimentRecord(
        stored.config.to_toml().replace('"random"', '"td3"'), stored.spaces, {}
    )
    with pytest.raises(ChorusError, match=r"registered agent.*--imports"):
        record.read("run.json")


@pytest.mark.parametrize("algorithm", [None, "dqn"])
def test_settings_are_checked_together_only_once_the_defaults_fit_the_environment(algorithm):
    chosen = resolve("CartPole-v1", "env.slow=true", "replay.capacity=500", algorithm=algorithm)
    assert chosen.config.replay.min_size == 200


def test_a_slip_in_a_registered_algorithms_defaults_is_named(monkeypatch):
    slip = {"replay": {"capacty": 5}}
    monkeypatch.setattr(registry, "algorithms", {})
    catalogue.register("mine", print, slip)
    with pytest.raises(UsageError, match=r"mine declares.*Did you mean replay\.capacity"):
        resolve("CartPole-v1", algorithm="mine")


@pytest.mark.parametrize("old", ["ppo", "actor_critic"])
def test_an_on_policy_runs_config_gives_another_algorithm_a_real_replay(old):
    written = tomllib.loads(resolve("CartPole-v1", algorithm=old).config.to_toml())
    given = layers.read(config_file=written, algorithm="dqn")
    replay = resolving.resolve(given, {}, 60).config.replay
    assert replay.capacity >= 100_000 and replay.min_size > 100 and replay.samples_per_insert


def test_a_line_taken_out_of_a_games_config_means_the_default():
    old = {"format": 1, "env": {"id": "ALE/Pong-v5", "worker_index_kwarg": "none"}}
    new = old | {"env": old["env"] | {"isolated": False}}
    assert [bool(migrations.of_file(each)["env"].get("raw")) for each in (old, new)] == [
        True,
        False,
    ]
