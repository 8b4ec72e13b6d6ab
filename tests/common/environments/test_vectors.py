import collections
import contextlib
import sys

import numpy as np
import pytest

from actor import episodes, survey
from common.archive import cutter
from common.archive.episode import Layout
from common.base.errors import UsageError
from common.environments import factory
from common.flows.parts.lane_writer import LaneWriter
from common.process import imports
from common.specs import actions
from common.specs.rows import Row
from common.specs.step_types import FIRST, LAST
from tests.support import other_packages, vector_envs
from tests.support.experiments import resolved

MODES = list(vector_envs.MODES)
EVERY_WAY = [
    *(("Counts-v0", [f"env.kwargs.mode={mode}"]) for mode in MODES),
    *(("FourCounts-v0", [f"env.kwargs.mode={mode}", "env.kwargs.kind=Masked"]) for mode in MODES),
    ("Counts-v0", ["env.kwargs.mode=SameStep", "env.step_timeout_seconds=60"]),
    ("Arrays-v0", []),
    ("ArraysAsEntry-v0", ["env.kwargs.declared=false"]),
    ("Both-v0", []),
]


def four(env, *settings):
    return resolved(env, "ppo", "actor.num_envs=4", "env.slow=false", *settings)


def batch(chosen, size=4, **options):
    made = factory.make_batch(chosen.config.env, chosen.spaces, size, 0, **options)
    return contextlib.closing(made)


def seen(observation):
    while isinstance(observation, dict):
        observation = observation.get("observation", observation.get("seen"))
    return observation


def at_random(chosen):
    random = np.random.default_rng(0)
    return lambda shown, kinds: actions.sample(chosen.spaces, shown, len(kinds), random)


class Rows(list):
    def write(self, step, action, after, info, version):
        self.append(Row.between(step, action, after, info))

    def write_out(self, *_):
        pass


def collected(chosen, count):
    """The rows that an actor would write, and each step with its action."""
    rows, act, steps = Rows(), at_random(chosen), []
    writer = LaneWriter(rows, chosen)
    with batch(chosen, native=True) as envs:
        steps.append((step := envs.reset(), act(step.observation, step.step_type)))
        for _ in range(count):
            after = envs.step(action := act(step.observation, step.step_type))
            writer.write(step, action, after, {"t": seen(step.observation)[:, 1]}, 0)
            steps.append((after, action))
            step = after.ahead
    writer.write_out(step, action, {})
    return rows, steps


def assert_whole_transitions(rows, steps, limit=99):
    kinds, rewards, discounts = (
        np.array([getattr(row, name) for row in rows])
        for name in ("step_type", "reward", "discount")
    )
    shown, real = np.array([seen(row.observation) for row in rows]), kinds != LAST
    assert real.sum() == sum((step.step_type != FIRST).sum() for step, _ in steps)
    length, t = shown[..., 0], shown[..., 1]
    assert (length == length[0]).all()
    np.testing.assert_array_equal(rewards[real], t[real] + 1)
    np.testing.assert_array_equal(np.array([row.policy_info["t"] for row in rows])[real], t[real])
    np.testing.assert_array_equal(t[1:][real[:-1]], t[:-1][real[:-1]] + 1)  # Last ones too.
    terminal = (t + 1 == length) & (length % 2 == 1)
    np.testing.assert_array_equal(discounts[real], ~terminal[real])
    assert t.max() == min(length.max(), limit)


@pytest.mark.parametrize(("env", "settings"), EVERY_WAY)
def test_every_step_is_written_once_with_the_observation_that_it_led_to(env, settings):
    assert_whole_transitions(*collected(four(env, *settings), 200))


@pytest.mark.parametrize("mode", MODES)
def test_workers_each_step_a_part(mode):
    chosen = four("Counts-v0", f"env.kwargs.mode={mode}", "env.workers=2", "env.kwargs.shortest=2")
    assert_whole_transitions(*collected(chosen, 50))


@pytest.mark.parametrize(("env", "settings"), [EVERY_WAY[2], EVERY_WAY[4], EVERY_WAY[7]])
def test_they_step_in_another_python_too(env, settings, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    imports.load([vector_envs.__file__], str(other_packages.python()))
    try:
        assert_whole_transitions(*collected(four(env, *settings), 50))
    finally:
        imports.load([], None)


@pytest.mark.parametrize(
    ("env", "settings"),
    [*(("ShortCounts-v0", [f"env.kwargs.mode={mode}"]) for mode in MODES), ("ShortArrays-v0", [])],
)
def test_a_registered_limit_truncates(env, settings):
    assert_whole_transitions(*collected(four(env, "env.kwargs.shortest=2", *settings), 50), limit=3)


@pytest.mark.parametrize(("env", "settings"), EVERY_WAY)
def test_an_evaluation_scores_one_whole_episode_of_each_copy(env, settings):
    chosen = four(env, "env.info_keys=t,sum:t,mean:t", *settings)
    with batch(chosen, native=True) as envs:
        played = episodes.play(envs, at_random(chosen), 8, 100)
    assert played.returns == [1, 3, 6, 10] * 2
    assert np.array(played.info)[:4].tolist() == [[1, 1, 1], [2, 3, 1.5], [3, 6, 2], [4, 10, 2.5]]


@pytest.mark.parametrize("mode", MODES)
def test_seeded_episodes_go_round_the_copies_of_a_fixed_one(mode):
    chosen = four("FourCounts-v0", f"env.kwargs.mode={mode}", "env.kwargs.kind=Masked")
    assert survey.plan(chosen, chosen.config.env, 8).copies == 1
    with batch(chosen, 1, repeatable=True) as envs:
        played = episodes.play(envs, at_random(chosen), 5, 100, seeds=lambda first: [first])
    assert (played.returns, played.failed) == ([1, 3, 6, 10, 1], 0)


def test_an_archive_gets_whole_episodes_from_copies_that_reset_at_once():
    from actor.recorder import Recorder, as_columns

    chosen, recorder = four("Counts-v0", "env.kwargs.mode=SameStep"), object.__new__(Recorder)
    recorder._rows = []
    for step, action in collected(chosen, 12)[1]:
        recorder.add(step, action, 0)
    columns = zip(*(as_columns(*row) for row in recorder._rows), strict=True)
    block = [np.swapaxes(column, 0, 1) for column in columns]
    kept = list(cutter.Cutter(Layout(chosen.spaces)).add(block))
    steps = collections.Counter(tuple(each.steps["observation"][:, 1]) for each in kept)
    assert steps == {(0, 1): 12, (0, 1, 2): 6, (0, 1, 2, 3): 4, (0, 1, 2, 3, 4): 3}


def test_a_nan_in_one_copy_starts_them_all_again():
    chosen = four("Arrays-v0", "env.kwargs.shortest=8", "env.kwargs.fails_at=300")
    steps = [step for step, _ in collected(chosen, 301)[1]]
    assert [n for n, step in enumerate(steps) if (step.step_type == FIRST).all()] == [0, 300]
    assert all(np.isfinite(seen(step.observation)).all() for step in steps)


def test_a_fixed_number_of_copies_is_the_actors():
    for env, settings in [("FourCounts-v0", []), ("Arrays-v0", ["env.kwargs.num_envs=4"])]:
        config = resolved(env, "ppo", *settings).config
        assert (config.actor.num_envs, config.eval.episodes) == (4, 12)
    assert resolved("Arrays-v0", "ppo", "actor.num_envs=6").spaces.copies == 0


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("FourCounts-v0", ["actor.num_envs=8"], "always has 4 copies"),
        ("Arrays-v0", ["env.kwargs={final=false, shortest=2}"], r"info\['final_obs'\]"),
        ("Arrays-v0", ["env.kwargs={final=false, declared=false}"], "declares no autoreset mode"),
        ("Scaled-v0", [], "running statistics"),
    ],
)
def test_what_would_be_learnt_wrongly_is_refused(env, settings, message):
    with pytest.raises(UsageError, match=message):
        collected(resolved(env, "ppo", *settings), 5)


def test_a_vector_entry_point_with_other_spaces_is_passed_over(caplog):
    assert resolved("Unlike-v0", "ppo").spaces.copies is None
    assert "step one by one" in caplog.text


@pytest.mark.parametrize(
    ("settings", "other_python"), [([], False), (["env.workers=1"], False), ([], True)]
)
def test_a_copy_hears_each_row_once_and_only_between_episodes(settings, other_python, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    imports.load([vector_envs.__file__] * other_python, sys.executable if other_python else None)
    try:
        chosen = resolved("Levels-v0", "ppo", "env.info_keys=heard", "env.slow=false", *settings)
        with batch(chosen, 1) as envs:
            envs.set_metrics({"env_steps": 1})
            steps = [envs.reset()]
            envs.set_metrics({"env_steps": 2})
            steps += [envs.step(np.zeros(1, int)) for _ in range(11)]
    finally:
        imports.load([], None)
    assert [step.observation[0, 2] for step in steps] == [1] * 4 + [2] * 8
    assert steps[-1].info[0, 0] == 2


def test_the_copies_in_a_vector_environment_hear_it_too():
    with batch(four("Counts-v0", "env.kwargs.kind=Levels"), native=True) as envs:
        envs.set_metrics({"env_steps": 1})
        assert envs.reset().observation[:, 2].tolist() == [1] * 4
        envs.set_metrics({"env_steps": 2})
        steps = [envs.step(np.zeros(4, int)) for _ in range(2)]
    assert steps[-1].observation[:, 2].tolist() == [2] * 4
