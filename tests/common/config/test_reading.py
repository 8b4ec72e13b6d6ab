import re

import pytest

from common import config
from common.algorithms import catalogue
from common.assembly import layers
from common.base.errors import UsageError
from common.config import reading, toml_text


def read(*assignments, preset="cartpole_dqn"):
    return reading.from_data(layers.gather(preset, assignments=assignments))


@pytest.mark.parametrize("name", layers.presets())
def test_a_resolved_preset_reads_back_unchanged(name):
    resolved = read(preset=name)
    assert reading.from_data(toml_text.parse(resolved.to_toml(), "test")) == resolved


@pytest.mark.parametrize("name", catalogue.names())
def test_every_algorithm_has_valid_defaults(name):
    data = {"env": {"id": "Any-v0"}, "algorithm": {"name": name.upper()}}
    assert reading.from_data(data).algorithm.name == name


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("replay.capacity=1e5", 100_000),
        ("replay.capacity=100_000", 100_000),
        ("replay.capacity='2000'", 2000),
        ("replay.capacity = 2000.0", 2000),
        ("algorithm.gamma=.5", 0.5),
        ("algorithm.gamma=1", 1.0),
        ("algorithm.hidden_sizes=[8, 4]", (8, 4)),
        ("algorithm.hidden_sizes=8,4", (8, 4)),
        ("algorithm.hidden_sizes=(8,4)", (8, 4)),
        ("algorithm.hidden_sizes=8", (8,)),
        ("algorithm.hidden_sizes=[]", ()),
        ("algorithm.dueling=True", True),
        ("algorithm.loss=Huber", "huber"),
        ("stop.eval_return=none", None),
        ("stop.eval_return=0", 0.0),
        ("replay.samples_per_insert=0", None),
        ("env.kwargs={a = 1.5}", {"a": 1.5}),
    ],
)
def test_a_value_reads_as_meant(assignment, expected):
    section, key = assignment.split("=")[0].strip().split(".")
    value = getattr(getattr(read(assignment), section), key)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["algorithm.gama=0.9"], "Did you mean algorithm.gamma?"),
        (["replya.capacity=5"], "Did you mean replay.capacity?"),
        (["learning_rate=0.1"], "Did you mean algorithm.learning_rate?"),
        (["learner.batch_size=8"], "Did you mean algorithm.batch_size?"),
        (["stop.seed=8"], "Did you mean seed?"),
        (["algorithm.name=dqm"], "Did you mean dqn?"),
        (["algorithm.loss=hubert"], "Did you mean huber?"),
        (["algorithm.initial_alpha=1"], "Unknown setting algorithm.initial_alpha for dqn"),
        (["replay=5"], "replay is a section"),
        (["replay.capacity=1.5"], "must be a whole number"),
        (["replay.capacity=100,000"], "without commas"),
        (["replay.capacity=true"], "must be a whole number"),
        (["algorithm.gamma=nan"], "must be a number"),
        (["algorithm.gamma=1.1"], "at most 1"),
        (["algorithm.learning_rate=0"], "above 0"),
        (["algorithm.hidden_sizes=[8, 0]"], "at least 1"),
        (["seed=-1"], "at least 0"),
        (["replay.capacity=500", "replay.min_size=501"], "could never sample"),
        (["replay.capacity=8", "replay.min_size=1"], "could never sample"),
        (["replay.sequences_per_item=7"], "must divide actor.num_envs"),
        (["replay.sequences_per_item=7", "actor.num_envs=7"], "must divide algorithm.batch_size"),
        (["eval.episodes=0", "stop.env_steps=none"], "turns evaluation off"),
        (["env.id=os:Env-v0"], "may not name a module"),
        (["format=99"], "newer Chorus"),
        (["stop.env_steps"], "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named_with_its_fix(assignments, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        read(*assignments)


@pytest.mark.parametrize(
    ("envs", "batch", "pack"), [(1, 64, 1), (24, 64, 8), (256, 256, 64), (16, 50, 2)]
)
def test_the_pack_size_is_picked_to_divide_both_sides(envs, batch, pack):
    chosen = read(f"actor.num_envs={envs}", f"algorithm.batch_size={batch}")
    assert chosen.replay.sequences_per_item == pack


def test_another_algorithm_keeps_a_presets_shared_settings_only():
    chosen = read("algorithm.name=random")
    assert chosen.algorithm.n_step == read().algorithm.n_step
    assert not hasattr(chosen.algorithm, "target_update_period")


def test_only_fixed_settings_tell_runs_apart():
    old = read("env.kwargs={a = 1, b = nan}")
    same = read("env.kwargs={b = nan, a = 1}", "algorithm.learning_rate=1", "replay.capacity=5000")
    assert config.fixed_changes(old, same) == []
    assert config.fixed_changes(read("seed=1"), read("seed=2")) == ["seed is 2, but was 1"]


def test_the_first_stop_condition_met_is_named():
    stop = config.Stop(env_steps=10, eval_return=0.0)
    figures = {"train_steps": 99, "seconds": 99, "episodes": 99}
    assert stop.met(env_steps=9, eval_return=None, **figures) is None
    assert stop.met(env_steps=10, eval_return=-1, **figures) == "env_steps"
    assert stop.met(env_steps=10, eval_return=0.0, **figures) == "eval_return"
