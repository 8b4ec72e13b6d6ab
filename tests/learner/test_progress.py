import msgspec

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


def test_resets_that_are_reported_late_leave_the_corrected_count_and_do_not_pile_up():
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
        counts.append((progress.env_steps, progress.corrected_env_steps))
    assert counts == [(90, 90), (90, 78), (90, 78), (123, 123), (123, 123)]


def test_episodes_are_counted_once_from_totals_across_restarts_of_the_server():
    progress, counts = Progress(), []
    for server, sender, total in [("x", "a", 4), ("x", "a", 6), ("x", "b", 1), ("y", "c", 2)]:
        report = Report(sender, 0, "collect", episodes=total)
        progress.count_steps(News(server, 0, 0, False, [report, report], []), steps_per_item=1)
        counts.append(progress.episodes)
    assert counts == [4, 6, 7, 9]


def scored(first, step, again=0.0, deviation=0, info=None, **trial):
    """Weights whose first episodes gave `first`, and whose further ones gave `again`."""
    picked_by = Evaluation(first, deviation, 100, step, step, 0, info or {})
    return msgspec.structs.replace(picked_by, mean_return=again, picked_by=picked_by, **trial)


def test_the_first_episodes_pick_the_best_and_the_further_ones_only_score_it():
    progress, scores = Progress(), [scored(-5, 0, 9), scored(-2, 1, -9), scored(-3, 2, 9)]
    assert [progress.add_evaluation(each, config()) for each in scores] == [True, True, False]
    assert (progress.best.mean_return, progress.last.mean_return) == (-9, -3)


def test_weights_without_a_score_of_their_own_never_become_the_best():
    assert not Progress().add_evaluation(scored(9, 0).first, config())


def test_a_key_picks_the_best_and_the_return_breaks_its_ties():
    progress, rule = Progress(), config("eval.best_by=-fuel")
    pairs = [(9, {}), (1, {"fuel": 3}), (9, {"fuel": 4}), (0, {"fuel": 0}), (-1, {"fuel": 0})]
    scores = [scored(first, 0, info=info) for first, info in [*pairs, (2, {"fuel": 0}), (9, {})]]
    assert [progress.add_evaluation(each, rule) for each in scores] == [1, 1, 0, 1, 0, 1, 0]


def test_under_a_tolerance_newer_weights_win_unless_they_are_clearly_below_the_highest_score():
    progress, rule = Progress(), config("eval.tolerance=2")  # With these, a standard error is 0.1.
    returns = [0.5, 1.0, 0.85, 0.7, 0.82]  # The fourth is close only to the third.
    scores = [scored(score, step, deviation=1) for step, score in enumerate(returns)]
    assert [progress.add_evaluation(each, rule) for each in scores] == [1, 1, 1, 0, 1]
    assert not progress.offer(scores[1], rule)  # As best_policy may hold after a kill.
    assert progress.best == scores[4]
    assert progress.offer(scored(0.83, 9), rule)  # Newer, and better than it.


def test_only_a_trial_meets_the_goal_and_its_weights_then_stay_the_best():
    progress, rule = Progress(), config("eval.tolerance=2", "stop.eval_return=0.95")
    progress.offer(Evaluation(2.0, 1, 10, 0, 0, 0), rule)  # A stored run's luckiest.
    assert progress.stop_reason(rule.stop) is None
    assert progress.add_evaluation(scored(1.0, 1, 0.96, met_goal=True), rule)
    assert not progress.add_evaluation(scored(3.0, 2, 0.5, met_goal=False), rule)
    assert (progress.stop_reason(rule.stop), progress.best.mean_return) == ("eval_return", 0.96)
    assert progress.standing(rule.eval, evaluators=3).next_trial == 5
