import copy
import random
from types import SimpleNamespace

import numpy as np
import pytest

from actor.budget import StepBudget
from common.specs.rows import Step
from common.specs.step_types import FIRST, MID
from common.wire.messages import Report
from learner.metrics import budget
from learner.progress import News, Progress
from tests.support import experiments
from tests.support.processes import SMALL, TOYS, sets, summary

ENVS = 4


class Actor:
    """It writes a sequence whenever it has the rows for one, and each row may be a reset."""

    def __init__(self, experiment, task, rng):
        self.report = Report(f"{task:x}", task, "collect")
        self.experiment, self.task, self.state, self.last_poll = experiment, task, None, (0, 0)
        self._budget, self._rng, self._unsent = StepBudget(self), rng, []

    def step(self):
        report, algorithm = self.report, self.experiment.config.algorithm
        allowed = self._budget.allows_step()
        report.waiting = not allowed and bool(self.state and self.state.collectors)
        if allowed:
            resets = [self._rng.random() < 0.2 for _ in range(ENVS)]
            step = Step(np.where(resets, FIRST, MID), None, None, None, None)
            self._budget.add(step, step)
            self._unsent.append(sum(resets))
            if len(self._unsent) == algorithm.sequence_length:
                report.rows += algorithm.stride * ENVS
                report.resets += sum(self._unsent[: algorithm.stride])
                del self._unsent[: algorithm.stride]


def simulate(experiment, count, progress, rng, dies=False):
    """Actors of any speed, and a learner that hears of them late. Returns the actors."""
    actors = [Actor(experiment, task, rng) for task in range(count)]
    alive, speeds, shares = list(actors), [rng.uniform(0.1, 1) for _ in actors], {}
    limit, server = experiment.config.stop.env_steps, f"{rng.getrandbits(32):x}"
    state = SimpleNamespace(
        env_steps=0, step_offset=progress.step_offset(server), collectors=count, shares={}
    )

    def inserted():
        return sum(each.report.rows for each in actors)

    for _ in range(100_000):
        for actor, speed in zip(alive, speeds, strict=False):
            if rng.random() < speed:
                actor.state, actor.last_poll = state, (inserted(), actor.report.sent_steps)
                actor.step()
        if rng.random() < 0.05:
            reports = [copy.copy(each.report) for each in alive]
            news = News(server, inserted(), 0, False, reports, [])
            progress.count_steps(news, 1, limit - 1 if shares else None)
            shares = budget.share_out(progress, reports, shares, experiment.config)
            if progress.env_steps >= limit:
                return actors
            if dies and shares and len(alive) == count:
                del alive[0]
            state = SimpleNamespace(
                env_steps=progress.env_steps,
                step_offset=progress.step_offset(server),
                collectors=len(alive),
                shares=shares,
            )
    pytest.fail(f"The run stands still at {progress.env_steps} steps.")


def one_row_an_item(algorithm, limit, monkeypatch):
    rollouts = ["algorithm.rollout_steps=32", "algorithm.batch_size=32"] * (algorithm == "ppo")
    monkeypatch.setattr("common.flows.of", lambda _: SimpleNamespace(steps_per_item=1))
    settings = [f"actor.num_envs={ENVS}", f"stop.env_steps={limit}", *rollouts]
    return experiments.make("Ring-v0", algorithm, *settings)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_run_and_its_resume_end_within_one_step_of_each_actor(algorithm, count, monkeypatch):
    rng, progress, taken = random.Random(count), Progress(), 0
    for limit in (1, 90, 700, 2500):
        experiment = one_row_an_item(algorithm, limit, monkeypatch)
        taken += sum(each.report.steps for each in simulate(experiment, count, progress, rng))
        assert limit <= taken == progress.env_steps < limit + count * ENVS


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_the_share_of_an_actor_that_dies_goes_to_the_others(algorithm, monkeypatch):
    experiment, progress = one_row_an_item(algorithm, 1000, monkeypatch), Progress()
    simulate(experiment, 3, progress, random.Random(0), dies=True)
    assert 1000 <= progress.env_steps < 1000 + 3 * ENVS


def test_the_last_steps_are_shared_out_in_whole_rollouts(monkeypatch):
    config = one_row_an_item("ppo", 300, monkeypatch).config
    waiting = [Report(f"{task}", task, "collect", waiting=True) for task in range(4)]
    assert budget.share_out(Progress(), waiting, {}, config) == {"0": 132, "1": 132, "2": 36}


def test_actors_behind_a_rate_limiter_stop_at_the_budget_of_a_run_and_of_its_resume(
    start, tmp_path
):
    train = ["chorus", "train", TOYS, "--env=Numbered-v0", "--root_dir=run", "--num_actors=2"]
    train += [*SMALL, *sets("env.kwargs.journal=steps", "eval.episodes=0")]
    for limit in (700, 1500):
        start(*train, *sets(f"stop.env_steps={limit}")).ends_with(0)
        result = summary(tmp_path / "run")
        assert limit <= result["env_steps"] == (tmp_path / "steps").stat().st_size < limit + 2 * 8
        assert result["train_steps"] > (limit - 400) * 8 / 32
