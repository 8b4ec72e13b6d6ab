"""The resolver's promises, over every setting and kind of task."""

import dataclasses
import random
import re
import tomllib

import pytest

from common import settings
from common.algorithms import catalogue
from common.algorithms.declaration import Task
from common.base.errors import UsageError
from common.config import SECTIONS, resolve
from common.config.sections import Stop
from common.spaces import Agents, Box, Discrete, MultiDiscrete, Spaces, Stack
from launch.commands.config import annotated
from tests.support.changed_defaults import other_value

VECTOR, PICTURE = Box((8,), "float32"), Box((84, 84, 3), "uint8", peak=255)
PUSH = Box((2,), "float32", (-1.0,) * 2, (1.0,) * 2)
FRAMES = Spaces(Box((4, 84, 84), "uint8", peak=255), Discrete(6), stack=Stack(0, 4))
BOARD = Spaces(Box((6, 7, 2), "int8"), Discrete(7), agents=Agents(("a", "b"), False))
HUGE = Box((1000, 1000, 3), "uint8", peak=255)
OF_ATARI = {"algorithm": {"reward_clipping": 1.0}, "replay": {"capacity": 300_000}}


def task(seen=VECTOR, action=None, **facts):
    spaces = seen if isinstance(seen, Spaces) else Spaces(seen, action or Discrete(3))
    return Task(spaces, "A-v0", **facts)


TASKS = {
    "choices": task(episode_steps=500, goal=475.0),
    "grid": task(Discrete(50), users_own=True),
    "body": task(action=PUSH, episode_steps=1000, large_values=True),
    "slow body": task(action=PUSH, slow=True, disturbed=True),
    "goals": task(action=PUSH, has_goals=True, info_keys=("is_success",)),
    "camera": task(PICTURE, PUSH, slow=True),
    "atari": task(FRAMES, atari=True, family_defaults=OF_ATARI),
    "huge images": task(HUGE),
    "board game": task(BOARD, competitive=True, game_moves=10.0),
    "several choices": task(action=MultiDiscrete((2,), (3, 2), (0, 0))),
}
LOGS = {"dataset.uri": "/episodes"}
STARTS = [
    {},
    {"actor.num_envs": 1},
    {"algorithm.name": "ppo", "algorithm.lstm_size": 8, "stop.seconds": 20},
    {"learner.accelerated": True, "stop.env_steps": 9000},
    LOGS,
]


def resolved(task, user, preset=None):
    return resolve.resolve(task, settings.nested(preset or {}), settings.nested(user))


def values(task, user):
    return settings.flattened(resolved(task, user).config.to_data())


def starts(task):
    """Each way to begin that the task takes: those above, and each algorithm and recipe."""
    named = [
        {"algorithm.name": each.name}
        | ({"algorithm.recipe": each.recipe} if each.recipe else {})
        | (LOGS if each.needs_dataset else {})
        for each in catalogue.built_in()
        if isinstance(task.spaces.action, each.action_spaces)
    ]
    return [*STARTS, *named]


def repeatable(had, user):
    """The stop conditions are one setting, so those that are defaults are repeated together."""
    together = {k: v for k, v in had.items() if k.startswith("stop.") and v != settings.NONE}
    return [together if key in together else {key: had[key]} for key in had if key not in user]


@pytest.mark.parametrize("name", TASKS)
def test_giving_any_setting_the_value_that_it_had_changes_nothing(name):
    had = values(TASKS[name], {})
    for same in repeatable(had, {}):
        assert values(TASKS[name], same) == had, same


@pytest.mark.parametrize("name", TASKS)
def test_nor_do_several_at_once_whatever_the_algorithm_and_the_other_settings(name):
    draws = random.Random(name)
    for start in starts(TASKS[name]):
        had = values(TASKS[name], start)
        for share in (0.1, 0.3, 0.6, 1):
            picked = [each for each in repeatable(had, start) if draws.random() < share]
            same = {key: value for each in picked for key, value in each.items()}
            assert values(TASKS[name], start | same) == had, (start, same)


@pytest.mark.parametrize("name", TASKS)
def test_what_the_user_gives_is_kept_or_refused_and_can_then_be_repeated(name):
    draws, kept = random.Random(name), 0
    for start in starts(TASKS[name]):
        config = resolved(TASKS[name], start).config
        kinds = {section: type(getattr(config, section)) for section in SECTIONS}
        keys = [(s, field.name) for s, kind in kinds.items() for field in dataclasses.fields(kind)]
        for section, key in draws.sample(keys, 25) if start else keys:
            value = other_value(kinds[section], key, getattr(getattr(config, section), key))
            user = start | {f"{section}.{key}": value}
            try:
                had = values(TASKS[name], user)
            except UsageError:
                continue
            got, kept = had[f"{section}.{key}"], kept + 1
            if key == "info_keys":  # The task's own keys are logged as well.
                got = got[: len(value)]
            assert got == (list(value) if isinstance(value, tuple) else value), user
            if not start:
                same = {k: v for k, v in had.items() if draws.random() < 0.5 and "stop." not in k}
                assert values(TASKS[name], same | user) == had, (user, same)
    assert kept > 150


@pytest.mark.parametrize("name", TASKS)
def test_the_printed_config_gives_the_same_run(name):
    kwargs = {"env.kwargs": {"a b": [1, {"c": 'x"\n# y'}], "d": {"chorus.none": True}}}
    for start in [kwargs, *STARTS]:
        first = resolved(TASKS[name], start)
        printed = tomllib.loads(annotated(first.config.to_data(), first.sources))
        assert resolve.resolve(TASKS[name], {}, printed).config == first.config


def test_each_value_has_its_source():
    preset = {"algorithm.gamma": 0.9, "algorithm.batch_size": 64}
    sources = resolved(TASKS["goals"], {"algorithm.batch_size": 32}, preset).sources
    keys = ["algorithm.initial_alpha", "replay.hindsight_goals", "actor.num_envs", *preset]
    assert [sources[key] for key in keys] == ["default", "task: goals", "task", "preset", "user"]


@pytest.mark.parametrize(
    ("name", "user", "recipe", "remark"),
    [
        ("body", {}, "normalized", ""),
        ("body", {"algorithm.target_update_tau": 0.005}, "normalized", ""),
        ("choices", {"algorithm.target_update_period": 1000}, "normalized", ""),
        ("body", {"algorithm.reward_scale": 0.1}, "classic", "normalized has no algorithm.reward"),
        ("choices", {"algorithm.lstm_size": 8}, "normalized", ""),
        ("atari", {"algorithm.reward_scale": 0.1}, "quantile", ""),
        ("atari", {"algorithm.loss": "huber"}, "classic", "quantile has no algorithm.loss"),
        ("camera", {}, "classic", ""),
        ("camera", {"algorithm.recipe": "Normalized"}, "normalized", ""),
        ("choices", {"algorithm.name": "dqn", **LOGS}, "classic", ""),
    ],
)
def test_the_recipe_is_the_tasks_unless_it_lacks_a_given_setting(name, user, recipe, remark):
    resolution = resolved(TASKS[name], user)
    assert resolution.config.algorithm.recipe == recipe
    assert remark in resolution.remark and bool(remark) == bool(resolution.remark)


@pytest.mark.parametrize(
    ("name", "user", "message"),
    [
        ("choices", {"algorithm.name": "ppo", "replay.capacity": 9000}, "queue of fresh rollouts"),
        ("choices", {"algorithm.name": "ppo", "algorithm.n_step": 3}, "ppo has no use for it"),
        ("choices", {"algorithm.name": "bc", "algorithm.gamma": 0.5, **LOGS}, "bc has no use"),
        ("choices", {"stop.env_steps": 100, **LOGS}, "no steps in an offline run"),
        ("camera", {"algorithm.hold_steps": 4}, "or set algorithm.recipe=normalized."),
        (
            "body",
            {"algorithm.recipe": "normalized", "algorithm.reward_scale": 2},
            "The normalized recipe of sac has no algorithm.reward_scale",
        ),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(name, user, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        resolved(TASKS[name], user)


def test_a_presets_setting_that_would_have_no_effect_is_left_out():
    preset = {"replay.capacity": 9000, "algorithm.reward_scale": 2, "algorithm.gamma": 0.5}
    config = resolved(TASKS["choices"], {"algorithm.name": "ppo"}, preset).config
    assert config.algorithm.gamma == 0.5 and "capacity" not in config.to_data()["replay"]


@pytest.mark.parametrize(
    ("stop", "share"),
    [
        (Stop(env_steps=4000), 0.25),
        (Stop(seconds=20), 0.5),
        (Stop(episodes=100, train_steps=10_000), 0.3),
        (Stop(env_steps=10**9, seconds=5), 1),
        (Stop(eval_return=3), 0.001),
    ],
)
def test_the_budget_is_the_largest_share_of_any_stop_condition(stop, share):
    assert stop.share_used(env_steps=1000, train_steps=500, episodes=30, seconds=10) == share


@pytest.mark.parametrize("stop", [{"env_steps": 8000}, {"episodes": 16}, {"seconds": 8}])
def test_a_short_budget_of_any_kind_gets_a_short_warm_up(stop):
    assert values(TASKS["choices"], settings.flattened({"stop": stop}))["replay.min_size"] == 1000
