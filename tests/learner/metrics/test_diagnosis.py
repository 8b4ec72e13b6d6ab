import numpy as np
import pytest

from common.assembly import layers
from common.config import reading
from learner.metrics.diagnosis import Diagnosis

ROWS = 20  # Of 2,000 steps. The run's patience is 10,000.
RISING = np.linspace(0, 100, ROWS)
NOISE = np.random.default_rng(0).normal(size=(2, ROWS))


@pytest.fixture
def warnings(caplog):
    def warnings(exploring, greedy, deviation=3.0, *settings, began=0, first_rows=None):
        assignments = [f"stop.env_steps={2000 * ROWS}", *settings]
        config = reading.from_data(layers.gather(None, None, "A-v0", "dqn", None, assignments))
        diagnosis = Diagnosis(config, first_rows or {})
        for index, pair in enumerate(np.broadcast(exploring, greedy, RISING)):
            row = {"episode_return": pair[0], "eval_return": pair[1], "eval_return_std": deviation}
            diagnosis.add({"env_steps": began + 2000 * index, "episode_length": 90, **row})
        return caplog.messages

    return warnings


def test_equal_returns_are_reported_once_after_a_quarter_of_the_budget(warnings):
    (said,) = warnings(-200, -200, 0)
    assert said.startswith("No reward met yet: for 10,000 steps, every episode has returned -200,")
    assert "docs/guides/training.md" in said


def test_a_run_that_had_learnt_before_a_resume_is_not_warned(warnings):
    first = {"episode_return": 20, "eval_return": 9}
    assert warnings(500, 500, 0, began=1_000_000, first_rows=dict.fromkeys(first, first)) == []


@pytest.mark.parametrize("settings", [[], ["stop.eval_return=50"], ["eval.env_kwargs={level=2}"]])
def test_a_task_that_is_learnt_before_the_first_evaluation_is_not_warned(warnings, settings):
    assert warnings(np.minimum(25 + RISING * 9, 47), 49.85, 0.4, *settings) == []


def test_a_return_that_moves_only_by_chance_is_flat(warnings):
    (said,) = warnings(20 + NOISE[0], 20 + NOISE[1])
    assert said.startswith("The return has stayed flat for 10,000 steps")


def test_a_gain_that_is_nothing_beside_the_goal_is_flat(warnings):
    (said,) = warnings(RISING / 10 - 30, RISING / 100 - 1, 0, "stop.eval_return=90")
    assert "stayed flat" in said


def test_a_greedy_policy_far_below_the_exploring_one_is_reported(warnings):
    exploring = np.minimum(RISING, 9.4) / 10
    (said,) = warnings(exploring, exploring * 0.6 / 0.94, 0.4)
    assert said.startswith("Greedy play scores 0.6, but exploring play scores 0.94.")


@pytest.mark.parametrize(
    ("exploring", "greedy", "settings"),
    [
        (RISING + NOISE[0], RISING + NOISE[1], []),
        (np.minimum(RISING, 10), np.minimum(RISING * 9, 50), []),  # It has converged.
        (RISING, RISING / 2, ["eval.env_kwargs={level=2}"]),  # Held-out levels are harder.
        (RISING, RISING / 2, ["eval.max_episode_steps=45"]),
        (RISING, RISING * 0.9, []),
    ],
)
def test_nothing_is_said_of_a_run_that_learns(warnings, exploring, greedy, settings):
    assert warnings(exploring, greedy, 3.0, *settings) == []
