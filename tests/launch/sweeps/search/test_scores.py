import json

import pytest

from common.storage import records
from common.storage.run_folder import RunFolder, Summary
from launch.sweeps.search import comparison, scores
from launch.sweeps.search.scores import Budget

BUDGET = Budget("env_steps", 1000, None)


def write_returns(path, returns, lag=0):
    """`returns` is by step. An update takes ten steps, and a score comes `lag` steps late."""
    path.mkdir(parents=True, exist_ok=True)
    rows = [
        {
            "env_steps": step + lag,
            "train_steps": (step + lag) // 10,
            "wall_seconds": 1.0,
            "eval_return": value,
            "eval_train_steps": step // 10,
        }
        for step, value in returns.items()
    ]
    RunFolder(path).metrics.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return RunFolder(path)


def write_summary(folder, status="finished", reason="stop.env_steps"):
    figures = {"env_steps": 1000, "train_steps": 100, "wall_seconds": 1.0}
    summary = Summary(status=status, reason=reason, eval_return=0, last_eval_return=0, **figures)
    records.write(folder.summary, summary)


@pytest.mark.parametrize(
    ("returns", "goal", "expected"),
    [
        ({0: 0, 1000: 100}, None, 50),
        ({0: 0, 200: 100, 1000: 100}, None, 90),  # The same end, sooner.
        ({0: 0, 500: 100, 1000: 0}, None, 50),  # It forgets.
        ({0: 0, 200: 100}, 100, 90),  # Solved, and so stopped.
        ({0: 0, 200: 170}, 100, 90),  # Luck beyond the goal is worth nothing.
        ({0: 0, 2000: 200}, None, 50),  # Nor are steps beyond the budget.
        ({400: -10, 600: -30, 1000: -30}, None, -20),
    ],
)
def test_the_score_is_the_area_under_the_curve(tmp_path, returns, goal, expected):
    stages = scores.by_stage(
        write_returns(tmp_path, returns), Budget("env_steps", 1000, goal), ended=True
    )
    assert len(stages) == 10 and stages[-1] == pytest.approx(expected)


def test_a_slow_evaluation_does_not_lower_the_score(tmp_path):
    folder = write_returns(tmp_path, {0: 0, 200: 100, 1000: 100}, lag=300)
    assert scores.by_stage(folder, BUDGET, ended=True)[-1] == pytest.approx(90)


def test_an_offline_budget_counts_updates(tmp_path):
    folder = write_returns(tmp_path, {0: 0, 200: 100})
    assert scores.by_stage(folder, Budget("train_steps", 40, None), ended=True)[-1] == 75


def test_a_running_trial_has_only_the_stages_that_its_evaluations_have_passed(tmp_path):
    assert scores.by_stage(RunFolder(tmp_path), BUDGET, ended=False) == []
    folder = write_returns(tmp_path, {0: 0, 350: 35})
    with open(folder.metrics, "a") as file:
        file.write('{"env_steps": 900, "train_st')
    assert scores.by_stage(folder, BUDGET, ended=False) == pytest.approx([5, 10, 15])


@pytest.mark.parametrize(
    ("returns", "status", "reason", "why"),
    [
        ({0: 5}, "stopped", "SIGTERM", "did not finish"),
        ({0: 5}, "finished", "stop.env_steps; their evaluator left", "their evaluator left"),
        ({0: None}, "finished", "stop.env_steps", "None of its evaluations"),
    ],
)
def test_a_run_without_a_last_evaluation_has_no_score(tmp_path, returns, status, reason, why):
    write_summary(folder := write_returns(tmp_path, returns), status, reason)
    stages, said = scores.final(folder, BUDGET)
    assert not stages and why in said


@pytest.mark.parametrize(
    ("best", "start", "said"),
    [
        ([7, 8, 9], [1, 2, 6], "beats the starting one on new seeds: 8.000 against 3.000"),
        ([7, 8, 9], [1, 2, 7], "may be luck"),
        ([9, 9], [1, 1], "may be luck"),
        ([0, *[9] * 9], [1] * 10, "beats"),  # With many seeds, one bad run does not undo a lead.
        ([0, 9] * 5, [4] * 10, "may be luck"),
        ([1, 2, 3], [1, 2, 3], "NOT better"),
        ([-9, -8, -7], [-3, -2, -1], "NOT better"),
        ([9, 9, None], [1, 1, 1], "do not show"),
    ],
)
def test_the_verdict_claims_no_more_than_the_new_seeds_show(best, start, said):
    assert said in comparison.verdict(best, start)
