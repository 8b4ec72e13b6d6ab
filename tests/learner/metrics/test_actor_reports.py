from types import SimpleNamespace

from common.wire.messages import Report
from learner.metrics import actor_reports
from learner.metrics.actor_reports import ActorReports


def test_reports_add_up_from_the_first_one_seen_even_when_some_are_lost():
    actors = ActorReports()
    actors.add(Report("a", 0, "collect", episodes=1, return_sum=99.0), 0)
    actors.add(Report("b", 1, "collect"), 0)
    seconds = {"policy": 1.0, "wait": 3.0}
    actors.add(Report("a", 0, "collect", episodes=4, return_sum=129.0, seconds=seconds), 50)
    actors.add(Report("b", 1, "collect", episodes=1, return_sum=50.0, weights_train_step=20), 50)
    metrics = actors.take_metrics()
    assert (metrics["episode_return"], metrics["actors"]) == (20, 2)
    assert (metrics["weights_age_train_steps"], metrics["time/actor/wait"]) == (30, 0.75)


def test_an_actor_that_reports_but_does_not_move_is_stalled(monkeypatch):
    actors = ActorReports()
    for moving in (1.0, 2.0):
        monkeypatch.setattr(actor_reports, "time", SimpleNamespace(monotonic=moving.__float__))
        actors.add(Report("a", 0, "collect", seconds={"policy": 1.0}), 0)
        actors.add(Report("b", 1, "collect", seconds={"policy": moving}), 0)
    assert [report.task for report in actors.stalled(1.0)] == [0]
