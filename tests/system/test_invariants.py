"""Changes to an environment that ought not to matter leave all that reaches the loss the same."""

import contextlib
import functools
import json
import sys
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from common import flows, spaces
from common.environments import factory
from common.models import networks
from common.models.choices import Choices
from common.models.reward_scale import RewardScale
from common.process import imports
from common.specs import actions
from common.specs.rows import Row
from learner.input import transitions
from learner.input.extremes import Extremes
from tests.support import varied_envs
from tests.support.experiments import resolved
from tests.support.varied_envs import SIZE

COPIES, STEPS = 4, 150
every_task = pytest.mark.parametrize("task", range(2))


class AtTheLoss(NamedTuple):
    inputs: np.ndarray  # `[transitions, 2, ...]`: before and after.
    rewards: np.ndarray
    discounts: np.ndarray
    masks: np.ndarray
    weights: np.ndarray


def at_the_loss(**kwargs):
    """Of random play under the default settings, which takes the same actions in each variant."""
    given = [f"env.kwargs.{key}={json.dumps(value)}" for key, value in kwargs.items()]
    chosen = resolved("Varied-v0", "dqn", "env.slow=false", "algorithm.n_step=3", *given)
    described, settings, random = chosen.spaces, chosen.config.algorithm, np.random.default_rng(0)
    envs = factory.make_batch(chosen.config.env, described, COPIES, 0, 1)
    with contextlib.closing(envs):
        step, rows = envs.reset(range(COPIES)), []
        for _ in range(STEPS):
            action = actions.sample(described, step.observation, COPIES, random)
            rows.append(Row.between(step, action, step := envs.step(action)))

    def sequences(*column):
        windows = np.lib.stride_tricks.sliding_window_view(np.stack(column), 4, axis=0)
        return tf.constant(np.concatenate(np.moveaxis(windows, -1, 2)))

    row = flows.of(chosen).row_spec()
    normalizer = networks.make_normalizer(settings, described)
    items = Extremes(row, standardized=normalizer.standardized, any_rewards=True).left_out(
        tf.nest.flatten(tf.nest.map_structure(sequences, *rows))
    )
    (before, _, after), weights = transitions.n_step(
        tf.nest.pack_sequence_as(row, items), settings.gamma
    )
    normalizer.update(before.observation)
    scale = RewardScale(settings.gamma, 3, tf.Variable(float(COPIES * STEPS)))

    def inputs(step):
        leaves = spaces.flatten(normalizer(step.observation)["observation"])
        return np.concatenate([np.reshape(each, (len(weights), -1)) for each in leaves], 1)

    return AtTheLoss(
        np.stack([inputs(before), inputs(after)], 1),
        scale(after.reward, after.discount, weights).numpy(),
        after.discount.numpy(),
        Choices(described).allowed(after.observation).numpy(),
        weights.numpy(),
    )


@functools.cache
def plain(task, *wrappers):
    return at_the_loss(task=task, wrappers=wrappers)


def assert_same(changed, expected):
    for name, new, old in zip(AtTheLoss._fields, changed, expected, strict=True):
        np.testing.assert_allclose(new, old, atol=1e-3, err_msg=name)


@every_task
def test_the_plain_task_has_something_to_lose(task):
    seen = plain(task)
    assert seen.inputs[:, 0, :-1].std(axis=0) == pytest.approx(1, abs=0.01)
    rare = np.unique(seen.inputs[:, 0, -1])
    assert len(rare) > 10 and rare[-1] > 5, "the rare element keeps its sizes apart"
    assert {0, 1} < set(seen.discounts) and 0 < seen.masks.mean() < 1 and seen.rewards.any()


@every_task
@pytest.mark.parametrize("draw", range(2))
def test_units_and_offsets(task, draw):
    random = np.random.default_rng([task, draw])
    scale = 10.0 ** random.uniform(-5, 6, SIZE) * 10.0 ** random.uniform(-8, 4)
    offset = scale * random.choice([-1, 1], SIZE) * 10.0 ** random.uniform(0, 8, SIZE)
    units = {
        "scale": list(scale),
        "offset": list(offset),
        "reward_unit": 10 ** random.uniform(-12, 12),
    }
    assert_same(at_the_loss(task=task, **units), plain(task))


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "uint8"},
        {"dtype": "float16"},
        {"dtype": "int32", "offset": 1_700_000_000},
        {"dtype": "int64", "offset": 1_700_000_000_000},
        {"dtype": "float32", "offset": 10_000_000},
        {"declared": "float32", "offset": 1.7e9 + 0.5},
        {"declared": "int16", "scale": 0.01},
        {"scale": 1e15},
        {"reuse": True},
        {"mask": "method"},
        {"wrappers": ["plain", "statistics"]},
        {"resets_itself": "final_obs"},
        {"resets_itself": "final_observation", "reuse": True},
        {"resets_itself": "terminal_observation", "wrappers": ["in_a_dict"]},
        *({"kind": kind, "reuse": True} for kind in varied_envs.KINDS),
    ],
    ids=json.dumps,
)
def test_types_habits_wrappers_and_kinds(change):
    assert_same(at_the_loss(task=0, **change), plain(0))


@pytest.mark.parametrize(
    "change",
    [
        {"reuse": True, "wrappers": ["stack"]},
        {"reuse": True, "wrappers": ["plain", "statistics", "stack", "plain"]},
        {"wrappers": ["buffered", "stack"]},
        {"resets_itself": "final_obs", "reuse": True, "wrappers": ["stack"]},
    ],
    ids=json.dumps,
)
def test_beneath_a_stack_of_frames(change):
    assert_same(at_the_loss(task=0, **change), plain(0, "stack"))


@every_task
@pytest.mark.parametrize("wild", ["observation", "reward"])
def test_one_wild_value_changes_only_its_own_transitions(task, wild):
    changed, expected = at_the_loss(task=task, wild=wild), plain(task)
    moved = np.abs(changed.inputs - expected.inputs).max(axis=(1, 2)) > 0.02
    moved |= np.abs(changed.rewards - expected.rewards) > 0.02 * np.abs(expected.rewards).max()
    assert 1 <= moved.sum() <= 4
    assert np.abs(changed.inputs).max() <= 20 and np.abs(changed.rewards).max() <= 5
    np.testing.assert_equal(changed[2:], expected[2:])


@pytest.mark.parametrize("kind", ["dm_env", "tf_agents"])
def test_an_environments_discount_multiplies_gamma(kind):
    halved, whole = at_the_loss(task=0, kind=kind, discount=0.5), plain(0)
    goes_on = (whole.weights > 0) & (whole.discounts > 0)
    steps = 1 + np.round(np.log(whole.discounts[goes_on]) / np.log(0.95))
    assert set(steps) == {1, 2, 3}
    np.testing.assert_allclose(
        halved.discounts[goes_on], whole.discounts[goes_on] * 0.5**steps, 1e-5
    )


@pytest.mark.slow
def test_in_another_python(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    expected = plain(0, "stack")
    imports.load([varied_envs.__file__], sys.executable)
    change = {"resets_itself": "final_obs", "reuse": True, "wrappers": ["stack"], "offset": 1.7e9}
    assert_same(at_the_loss(task=0, **change), expected)
