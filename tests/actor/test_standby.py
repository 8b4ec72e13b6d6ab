import signal

from actor import standby
from common.wire.messages import ActorStatus
from tests.support.processes import ENDLESS, rows, until


def evaluating(turns, collectors, evaluators, looks=1):
    actors = [ActorStatus(task, "collect", 0) for task in collectors]
    actors += [ActorStatus(task, "evaluate", 0) for task in evaluators]
    for _ in range(looks):
        for task in collectors:
            turns[task].update(actors)
    return [task for task in collectors if turns[task].mine]


def test_the_lowest_task_that_is_left_evaluates_until_a_lower_one_does():
    turns = {task: standby.Turn(task) for task in (1, 2, 3)}
    assert evaluating(turns, [1, 2, 3], [0], looks=10) == []
    assert evaluating(turns, [2, 3], []) == []  # It may only be restarting.
    assert evaluating(turns, [2, 3], [], looks=10) == [2]
    assert evaluating(turns, [1, 2, 3], [2], looks=10) == [2]
    assert evaluating(turns, [1, 2, 3], [0, 2]) == []


def hurry():
    standby._CHECK_SECONDS = 0.5


def test_a_run_is_scored_while_its_first_actor_is_stuck(cluster):
    def scored():
        return max((row.get("eval_train_steps", 0) for row in rows(cluster.learner_dir)), default=0)

    cluster.server(*ENDLESS), cluster.learner()
    first = cluster.actor("--standby_evaluator")
    until(scored)
    second = cluster.actor("--standby_evaluator", task=1, first=hurry)
    for process in first.family():
        process.suspend()
    second.says("No other actor evaluates")
    stuck_at = rows(cluster.learner_dir)[-1]["train_steps"]
    until(lambda: scored() > stuck_at, lambda: second.output)
    for process in first.family():
        process.resume()
    second.says("Another actor evaluates again")
    second.send(signal.SIGTERM)
    second.ends_with(143)
    until(lambda: not second.family())
