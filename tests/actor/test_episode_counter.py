from types import SimpleNamespace

from actor.episode_counter import EpisodeCounter
from common.wire.messages import Report
from tests.support import experiments


def test_an_actor_stops_at_the_runs_budget_and_goes_on_if_a_new_learner_counts_fewer():
    chosen = experiments.make("Ring-v0", "random", "stop.episodes=100")
    link = SimpleNamespace(experiment=chosen, state=None, report=Report("a", 0, "collect"))
    counter = EpisodeCounter(link, None)

    def spent(own, learner=None, counted=0):
        link.report.episodes = own
        link.state = learner and SimpleNamespace(learner=learner, episodes=counted)
        return counter.spent()

    assert not spent(0) and not spent(0, "first", 60)  # Earlier actors played 60.
    assert not spent(39, "first", 70) and spent(40, "first", 70)  # Its own last 30 are on the way.
    assert not spent(40, "second", 90) and spent(50, "second", 90)  # The checkpoint lacked 10.
