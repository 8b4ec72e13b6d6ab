"""Whatever reaches the loss pays and ends as the true step would have with its goal."""

import contextlib
import dataclasses
import json
import types

import msgspec
import numpy as np
import pytest
import tensorflow as tf

from common import flows
from common.environments import factory, goals, remote
from common.flows.parts import retraction
from common.flows.parts.relabelling import RelabellingWriter
from common.portable.goals import Fault, Hindsight
from common.process import imports
from common.specs.rows import Row
from common.wire import messages
from learner.input import transitions
from learner.progress import News, Progress
from tests.support import experiments, goal_tasks, other_packages
from tests.support.goal_tasks import Rules

COPIES = 4


def settings(rules):
    fields = dataclasses.asdict(rules).items()
    return [f"env.kwargs.{key}={json.dumps(value)}" for key, value in fields]


class Run:
    """Actors and a learner's reader, with a list for a table. No look has vouched for the task."""

    def __init__(self, rules, *assignments, actors=1):
        own = [f"actor.num_envs={COPIES}", "replay.hindsight_goals=4", "replay.min_size=200"]
        own += ["algorithm.n_step=1", *settings(rules), *assignments]
        self.chosen = experiments.make("Square-v0", "dqn", *own)
        self.rules, self.flow, self.progress = rules, flows.of(self.chosen), Progress()
        self.rows, self.random = [], np.random.default_rng(rules.seed)
        self.actors = [self.actor(seed) for seed in range(actors)]

    def actor(self, seed):
        report = messages.Report(f"{seed:x}", seed, "collect")
        link = types.SimpleNamespace(state=None, report=report, report_now=lambda: None)
        writer = RelabellingWriter(link, self.chosen, 200)
        writer._writer = types.SimpleNamespace(append=lambda row: [row])
        writer._relabelled._writer = types.SimpleNamespace(append=lambda row: self.keep(row))
        config = self.chosen.config
        envs = factory.make_batch(config.env, self.chosen.spaces, COPIES, seed, wrap=self.flow.wrap)
        return types.SimpleNamespace(link=link, writer=writer, envs=envs, step=envs.reset())

    def keep(self, row):
        self.rows.append(row)
        return []

    def play(self, steps, actor=0):
        actor = self.actors[actor]
        for _ in range(steps):
            actor.link.state = messages.RunState(
                "", "", 0, "running", 0, 0, 0, goals=self.progress.goals
            )
            action = self.random.integers(4, size=COPIES)
            before, actor.step = actor.step, actor.envs.step(action)
            actor.writer.write(before, action, actor.step, {}, 0)
        sent = messages.decode(messages.Report, messages.encode(actor.link.report))
        self.progress.count_steps(News("", 0, 0, False, [sent], []), 1)
        return self

    def learnt(self, since=0):
        """The transitions that have a weight, and whether each was relabelled."""
        length, row = self.chosen.config.algorithm.sequence_length, self.flow.row_spec()
        rows = [Row(*each[:3], (), *each[4:]) for each in self.rows[since:]]
        columns = [np.stack(each) for each in zip(*map(tf.nest.flatten, rows), strict=True)]
        items = [tf.constant(each.reshape(-1, length, *each.shape[1:])) for each in columns]
        consumer = types.SimpleNamespace(item_specs=[], stage=lambda items, _: items)

        def inner(_connection, consumer, _counters):
            get = lambda _: consumer.stage(items)  # noqa: E731
            return types.SimpleNamespace(get=get, trained=None, close=None, gauges={})

        staged = retraction.RetractingReader(inner, row, None, consumer, self.progress).get(0)
        sequences = transitions.unpack(tf.nest.pack_sequence_as(row, staged), 4 * COPIES)
        made, weight = transitions.n_step(sequences, 0.5)
        kept = made, sequences.next_step_type[:, -1] != retraction.REAL
        return tf.nest.map_structure(lambda each: each.numpy()[weight > 0], kept)

    def check(self, since=0):
        """Returns the share of what is learnt that was relabelled, and of that, the arrivals."""
        (before, (actions, _, _), after), relabelled = self.learnt(since)
        rules = self.rules
        places = after.observation["achieved_goal"] / rules.unit
        wanted = before.observation["desired_goal"] / rules.unit
        asked = list(zip(actions, places, wanted, strict=True))
        rewards, ends = np.transpose([rules.outcome(*each) for each in asked])
        judged = relabelled if rules.wakes_after else slice(None)
        np.testing.assert_allclose(
            after.reward[judged], rules.reward_unit * rewards[judged], 1e-5, 1e-5
        )
        np.testing.assert_equal(after.discount[judged], 1 - ends[judged])
        arrived = np.array([rules.arrived(*each[1:]) for each in asked])
        return relabelled.mean(), (arrived & relabelled).mean()


KNOWABLE = ["", "relay", "meddles", "ending in info"]
HIDDEN = ["shrunk", "stretched", "boosted", "bonus", "shaping", "info only", "own goal"]
HIDDEN += ["own place", "own toll", "bonus in info", "shaping in info"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("twist", KNOWABLE)
def test_relabelling_goes_on_and_is_right_wherever_the_answer_can_be_known(twist, seed):
    run = Run(Rules.drawn(seed, twist=twist)).play(150)
    relabelled, arrivals = run.check()
    assert not run.progress.goals.fault and relabelled > 0.5 and arrivals > 0.1


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("twist", HIDDEN)
def test_nothing_wrong_is_learnt_where_the_functions_do_not_tell_all(twist, seed):
    Run(Rules.drawn(seed, twist=twist)).play(200).check()


@pytest.mark.parametrize("seed", range(4))
def test_relabelling_never_changes_the_environment(seed):
    def trace(wrap):
        env = wrap(goal_tasks.Square(Rules.drawn(seed, twist="meddles", tells_ending=True)))
        seen, over, actions = [], True, np.random.default_rng(seed).integers(4, size=100)
        for number, action in enumerate(actions):
            if over:
                env.reset(seed=number)
            observation, reward, over, _, info = env.step(action)
            seen.append(str((observation, reward, over, info["bills"], env.unwrapped.steps)))
        return seen

    assert trace(lambda env: Hindsight(env, 4, 2, 50)) == trace(lambda env: env)


def test_a_late_fault_retracts_what_every_actor_has_stored_and_outlasts_a_resume(said):
    run = Run(Rules(twist="bonus", wakes_after=100), actors=2).play(90, 0).play(20, 1)
    assert run.learnt()[1].mean() > 0.5 and not run.progress.goals.fault
    run.play(100, 0)
    assert run.progress.goals.fault == Fault.PAYS_OTHERWISE and run.check() == (0, 0)
    assert "no longer relabelled" in said() and "did not pay what compute_reward" in said()
    run.progress = msgspec.json.decode(msgspec.json.encode(run.progress), type=Progress)
    run.actors.append(run.actor(2))
    for actor in (1, 2):  # Neither has met the fault itself. They store real steps instead.
        since = len(run.rows)
        (_, (actions, _, _), _), relabelled = run.play(20, actor).learnt(since)
        assert len(actions) == 20 * 4 * COPIES and not relabelled.any()


@pytest.mark.parametrize("dense", [False, True])
def test_arrivals_that_were_taken_to_go_on_are_retracted_when_a_real_one_ends(dense):
    run = Run(Rules(1, ends=True, side=9, dense=dense), "replay.min_size=1").play(3)
    with pytest.raises(AssertionError):
        run.check()
    since = len(run.play(300).rows)
    run.check()
    assert run.play(30).check(since)[1] > 0.1 and not run.progress.goals.fault


def test_a_call_that_was_staged_before_the_news_is_not_trained_on():
    run, calls = Run(Rules()), []
    inner = types.SimpleNamespace(get=lambda _: calls.pop(0), trained=None, close=None, gauges={})
    consumer = types.SimpleNamespace(item_specs=[], stage=lambda items, _: items)
    row = run.flow.row_spec()
    reader = retraction.RetractingReader(lambda *_: inner, row, None, consumer, run.progress)
    calls += [reader.stage("first"), reader.stage("second")]
    assert reader.get(0) == "first"
    run.progress.goals = msgspec.structs.replace(run.progress.goals, fault=Fault.RAISES)
    assert reader.get(0) is None


def test_an_arrival_that_draws_a_new_goal_does_so_in_hindsight_too():
    run = Run(Rules(twist="relay")).play(100)
    since = len(run.rows)
    (before, _, after), relabelled = run.play(50).learnt(since)
    at_goal = (after.observation["achieved_goal"] == after.observation["desired_goal"]).all(1)
    kept = (before.observation["desired_goal"] == after.observation["desired_goal"]).all(1)
    assert not at_goal.any() and (~kept & relabelled).any()
    np.testing.assert_equal(kept, after.reward == 0)


@pytest.mark.parametrize("twist", ["", "boosted", "relay"])
def test_workers_change_nothing(twist):
    run = Run(Rules.drawn(1, twist=twist), "env.workers=2")
    with contextlib.closing(run.actors[0].envs):
        assert bool(run.play(100).check()[0]) == (twist != "boosted")


@pytest.mark.slow
def test_another_python_changes_nothing():
    tasks = [Rules.drawn(1, twist=twist) for twist in ("meddles", "boosted", "relay")]
    here = [Run(rules).play(100) for rules in tasks]
    imports.load([goal_tasks.__file__], str(other_packages.python()))
    for rules, local in zip(tasks, here, strict=True):
        run = Run(rules).play(100)
        assert remote.within(run.actors[0].envs._envs[0])
        assert (run.check(), run.progress.goals) == (local.check(), local.progress.goals)


@pytest.mark.parametrize(
    ("twist", "phrase"),
    [
        ("shrunk", "did not pay what compute_reward gives"),
        ("boosted", "did not pay what compute_reward gives"),
        ("info only", "gives the same for any goal"),
        ("bonus in info", "a part of info that depends on the real goal"),
        ("meddles", ""),
    ],
)
def test_a_new_run_does_without_hindsight_if_the_look_finds_why(monkeypatch, said, twist, phrase):
    monkeypatch.setattr(goals, "_SECONDS", 600)
    config = experiments.resolved("Square-v0", "dqn", *settings(Rules(0, twist, radius=1))).config
    assert config.replay.hindsight_goals == (0 if phrase else 4)
    assert phrase in said() and ("cannot be relabelled" in said()) == bool(phrase)
