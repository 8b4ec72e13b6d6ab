from common.assembly import layers
from common.config import reading
from common.wire.messages import Evaluation, Report
from learner.progress import News, Progress


def config(*settings):
    return reading.from_data(
        layers.gather(env="CartPole-v1", algorithm="ppo", assignments=settings)
    )


def news(server, items, **resets):
    reports = [Report(sender, 0, "collect", resets=count) for sender, count in resets.items()]
    return News(server, items, items, False, reports, [])


def test_steps_are_inserts_less_resets_across_restarts_of_the_server():
    progress, counts = Progress(), []
    for each in [
        news("x", 10, a=4),
        news("x", 10, a=6),
        news("x", 20, a=8, b=2),
        news("y", 5, c=1),
    ]:
        progress.count_steps(each, steps_per_item=4)
        counts.append(progress.env_steps)
    assert counts == [36, 36, 70, 89]


def test_resets_that_are_reported_late_leave_the_settled_count_and_do_not_pile_up():
    progress, counts = Progress(), []
    for server, inserted, rows, resets in [
        ("x", 100, 60, 10),
        ("x", 100, 100, 22),
        ("y", 0, 0, 0),
        ("y", 50, 50, 5),
        ("y", 50, 70, 9),  # Rows that replay has not taken prove nothing.
    ]:
        report = Report(server, 0, "collect", rows=rows, resets=resets)
        progress.count_steps(News(server, inserted, 0, False, [report], []), steps_per_item=1)
        counts.append((progress.env_steps, progress.settled_env_steps))
    assert counts == [(90, 90), (90, 78), (90, 78), (123, 123), (123, 123)]


def test_episodes_are_counted_once_from_totals_across_restarts_of_the_server():
    progress, counts = Progress(), []
    for server, sender, total in [("x", "a", 4), ("x", "a", 6), ("x", "b", 1), ("y", "c", 2)]:
        report = Report(sender, 0, "collect", episodes=total)
        progress.count_steps(News(server, 0, 0, False, [report, report], []), steps_per_item=1)
        counts.append(progress.episodes)
    assert counts == [4, 6, 7, 9]


def test_the_best_score_stays_when_a_worse_one_comes():
    progress = Progress()
    scores = [Evaluation(score, 0, 1, step, step, 0) for step, score in enumerate([-5, -2, -3])]
    assert [progress.add_evaluation(each, config()) for each in scores] == [True, True, False]
    assert (progress.best, progress.last) == (scores[1], scores[2])


def test_under_a_tolerance_newer_weights_win_unless_they_are_clearly_below_the_highest_score():
    progress, rule = Progress(), config("eval.tolerance=2")  # With these, a standard error is 0.1.
    returns = [0.5, 1.0, 0.85, 0.7, 0.82]  # The fourth is close only to the third.
    scores = [Evaluation(score, 1, 100, step, step, 0) for step, score in enumerate(returns)]
    assert [progress.add_evaluation(each, rule) for each in scores] == [1, 1, 1, 0, 1]
    assert not progress.offer(scores[1], rule)  # As best_policy may hold after a kill.
    assert progress.best == scores[4]
    assert progress.offer(Evaluation(0.83, 0, 100, 9, 9, 0), rule)  # Newer, and better than it.


def test_a_tolerance_never_gives_up_a_policy_that_has_met_the_goal():
    progress, rule = Progress(), config("eval.tolerance=2", "stop.eval_return=0.95")
    scores = [Evaluation(score, 1, 100, step, step, 0) for step, score in enumerate([1.0, 0.9])]
    assert [progress.add_evaluation(each, rule) for each in scores] == [True, False]
