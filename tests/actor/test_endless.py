import contextlib
import types

import numpy as np
import pytest

from actor import episodes, evaluator
from common.config.sections import Stop
from common.environments import factory
from common.wire.messages import Evaluation, Report
from learner.metrics.actor_reports import ActorReports
from learner.progress import Progress
from tests.support import vector_envs  # noqa: F401
from tests.support.experiments import resolved


def lasting(length, *settings):
    """It pays 1, 2, 3 and so on, and with a length of 0 never ends."""
    return resolved("Levels-v0", "ppo", f"env.kwargs.length={length}", "env.slow=false", *settings)


@pytest.mark.parametrize(
    ("length", "setting", "steps"),
    [
        (0, "stop.seconds=50", 500),
        (0, "stop.seconds=5000", 1000),
        (0, "stop.env_steps=20000", 1000),
        (0, "stop.env_steps=700000", 5000),
        (0, "stop.env_steps=100000000", 30_000),
        (2, "stop.seconds=50", None),
    ],
)
def test_evaluations_are_sized_to_the_run_unless_an_episode_ends(length, setting, steps):
    assert lasting(length, setting).config.eval.endless_steps == steps


def play(length, **changes):
    """Three episodes, and the steps that all the copies took for them."""
    chosen, steps = lasting(length, "eval.endless_steps=10"), []
    limit = episodes.Limit(**vars(episodes.Limit.of(chosen.config)) | {"reach": 400} | changes)
    with contextlib.closing(factory.make_batch(chosen.config.env, chosen.spaces, 3, 0)) as envs:
        step = envs.step
        envs.step = lambda actions, active: steps.append(active.sum()) or step(actions, active)
        played = [episodes.play(envs, lambda *_: np.zeros(3, int), 3, limit) for _ in range(2)]
    assert played[0].returns == played[1].returns
    return played[0].returns, played[0].cut, sum(steps)


def test_one_episode_is_followed_once_to_see_that_none_ends():
    assert play(0) == ([55] * 3, 3, 30 + 390 + 30)


@pytest.mark.parametrize("length", [11, 300])
def test_long_episodes_that_do_end_are_scored_whole(length):
    assert play(length)[:2] == ([length * (length + 1) / 2] * 3, 0)


def test_following_can_be_given_up():
    assert play(0, gives_up=lambda steps: steps >= 25) == ([55] * 3, 3, 30 + 15 + 30)


def test_patience_runs_out_after_a_share_of_the_run_or_soon_after_its_end(monkeypatch):
    now, state = [0.0], types.SimpleNamespace(status="running", metrics={})
    monkeypatch.setattr(evaluator, "time", types.SimpleNamespace(monotonic=lambda: now[0]))

    def answers(stop, *times):
        patience = evaluator._Patience(types.SimpleNamespace(state=state), stop)
        return [patience.has_run_out(1000) for now[0] in times]

    assert answers(Stop(seconds=100), 0, 24, 26) == [False, False, True]
    assert answers(Stop(env_steps=100), 0, 1e6) == [False, False]
    state.status = "finishing"
    assert answers(Stop(env_steps=100), 0, 29, 31) == [False, False, True]
    state.metrics = {"episode_length": 900}  # Then this one may well end too.
    assert answers(Stop(seconds=100), 0, 1e6) == [False, False]


def test_a_timed_run_waits_only_briefly_for_a_last_score_of_endless_episodes():
    config = lasting(0, "stop.seconds=50").config

    def is_late(seconds, cut, updates=100):
        last = None if cut is None else Evaluation(0, 0, 10, 80, 0, 0, cut_episodes=cut)
        return Progress(wall_seconds=seconds, last=last, train_steps=updates).is_out_of_time(config)

    assert is_late(60, 10) and not (is_late(52, 10) or is_late(60, 0) or is_late(60, None))
    assert not is_late(60, 10, updates=1000)  # Or a barely trained policy would be the best.


def test_the_reward_a_step_is_over_all_actors_since_the_last_row():
    reports = ActorReports()
    for sender, steps, total in [("a", 10, 99.0), ("b", 0, 0.0), ("a", 40, 69.0), ("b", 10, 10.0)]:
        reports.add(Report(sender, 0, "collect", steps=steps, reward_sum=total), 0)
    metrics = reports.take_metrics()
    assert metrics["reward_per_step"] == -0.5 and "episode_return" not in metrics
