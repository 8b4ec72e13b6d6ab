"""Scores the greedy policy whenever the run has moved on far enough."""

import contextlib
import functools
import logging
import math
import time
from typing import Any

import numpy as np

from actor import survey
from actor.episodes import Episodes, NoScore, play
from actor.judging import Judge
from actor.link import ActorLink
from actor.policy import BatchPolicy
from common.config import conditions
from common.config.sections import Eval, Stop
from common.environments import factory
from common.environments.batch import EnvironmentFailure
from common.process.clocks import CHECK_LEARNER, Every, Stopwatch, Wait
from common.wire import messages
from common.wire.messages import Evaluation

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.01
# For finding out whether an episode ends: the share of stop.seconds, and how long the end of a run
# may wait for it, by whether the run is timed.
_FOLLOWED_SHARE, _GRACE_SECONDS = 0.25, {True: 3.0, False: 30.0}
_SCORED_SHARE = 0.2  # Of stop.seconds: the most between two evaluations of such episodes.
_LONG_EPISODE = 4  # Times the length of those in training.


class _Over(Exception):
    """The run has ended, or its settings have changed."""


def evaluate(link: ActorLink) -> None:
    """Evaluates until the run ends or its settings change."""
    experiment = link.experiment
    config, stopwatch = experiment.config, Stopwatch()

    def go_on() -> bool:
        link.check()
        link.report.seconds = dict(stopwatch.seconds)  # type: ignore[assignment]
        return not link.ended and link.experiment is experiment

    if not config.eval.episodes:
        link.wait_until(lambda: not go_on())
        return
    settings, seed = factory.for_evaluation(config), link.seed()
    first_index = factory.first_worker_index(config, link.task, evaluating=True)
    wrap = factory.scoring_wrap(config, experiment.spaces)
    plan = survey.plan(experiment, settings, factory.evaluation_size(config), first_index, wrap)
    copies = experiment.spaces.copies or plan.copies
    if copies < factory.evaluation_size(config):
        _log.info("Seeds do not decide the episodes of %s, so one copy plays them.", settings.id)
    if plan.limit.follows_one:
        plan.limit.gives_up = _Patience(link, config.stop).has_run_out
    policy = BatchPolicy(experiment, "evaluation", copies, seed)
    envs = factory.make_batch(
        settings,
        experiment.spaces,
        copies,
        seed,
        first_index,
        # Only the plain form of an environment that has both is sure to take these kwargs.
        native=bool(experiment.spaces.copies) or not config.eval.env_kwargs,
        fresh=bool(config.eval.fresh_envs),
        wrap=wrap,
    )
    schedule, judge, notices = _Schedule(link, config.eval), Judge(config), _Notices(config.eval)

    def act(observations: Any, step_type: np.ndarray) -> np.ndarray:
        stopwatch.lap("environment")
        actions = policy(observations, step_type)
        stopwatch.lap("policy")
        link.report.scored_steps += 1
        return actions

    def play_more() -> Episodes:
        if plan.limit.follows_one and standing().cut_at == plan.limit.steps:
            plan.limit.reach = plan.limit.steps  # So that a resume scores as before.
        played = play(envs, act, config.eval.episodes, plan.limit, go_on)
        if played is None:
            raise _Over
        notices.about_failures(played)
        return played

    def score(train_steps: int, env_steps: int, began: float, played: Episodes) -> Evaluation:
        info = played.info_means(settings.info_keys)
        cost, limit = info.get(settings.cost_sum, math.inf), settings.cost_limit
        return Evaluation(
            mean_return=float(np.mean(played.returns)),
            std_return=played.deviation or 0.0,
            episodes=len(played.returns),
            train_steps=train_steps,
            env_steps=env_steps,
            seconds=time.monotonic() - began,
            info=info,
            over_limit=limit is not None and cost > limit,
            cut_episodes=played.cut,
            cut_at=plan.limit.steps if played.cut else None,
            conditions=conditions.digest(experiment),
        )

    def standing() -> messages.Standing:
        assert link.state is not None
        return link.state.standing

    with contextlib.closing(envs), contextlib.suppress(_Over):
        while go_on():
            stopwatch.lap("wait")
            state = schedule.due(policy)
            if state is None or (weights := policy.weights) is None:
                time.sleep(_POLL_SECONDS)
                continue
            stopwatch.lap("wait")
            scored = functools.partial(score, weights.train_step, state.env_steps, time.monotonic())
            try:
                evaluation = judge.evaluate(play_more, scored, standing)
            except (NoScore, EnvironmentFailure) as error:
                _log.warning("Update %d gets no score. %s", weights.train_step, error)
                link.report.unscored_train_step = weights.train_step
                link.report_now()
                continue
            notices.about(evaluation)
            link.send_evaluation(evaluation, weights)
            _log.info("Update %d scores %.1f.", weights.train_step, evaluation.mean_return)


class _Patience:
    """Keeps the search for an episode's end within the run's own time."""

    def __init__(self, link: ActorLink, stop: Stop) -> None:
        self._link, self._grace = link, _GRACE_SECONDS[stop.seconds is not None]
        self._seconds = max(self._grace, _FOLLOWED_SHARE * (stop.seconds or math.inf))
        self._steps, self._end = math.inf, math.inf

    def has_run_out(self, steps: int) -> bool:
        state, now = self._link.state, time.monotonic()
        assert state is not None
        if steps < self._steps:  # It is another episode.
            self._end = now + self._seconds
        self._steps = steps
        if state.status == "finishing":
            self._end = min(self._end, now + self._grace)
        return now > self._end and steps > _LONG_EPISODE * state.metrics.get("episode_length", 0)


class _Notices:
    def __init__(self, settings: Eval) -> None:
        self._key = (settings.best_by or "").removeprefix("-")
        self._cut_expected = settings.max_episode_steps is not None
        self._failures = Every(60.0, at_once=True)

    def about_failures(self, played: Episodes) -> None:
        if played.failed and self._failures.due():
            _log.warning(
                "The environment broke off %d episodes of an evaluation. They were played "
                "again, which favours short episodes.",
                played.failed,
            )

    def about(self, evaluation: Evaluation) -> None:
        if self._key and self._key not in evaluation.info:
            _log.warning("eval.best_by: no episode had a scalar %r in its info.", self._key)
        if evaluation.first.cut_at and not self._cut_expected:
            self._cut_expected = True
            _log.warning(
                "An episode did not end. Such episodes are scored on their first %s steps; "
                "eval.endless_steps sets another number.",
                f"{evaluation.first.cut_at:,}",
            )


class _Schedule:
    def __init__(self, link: ActorLink, settings: Eval) -> None:
        self._link, self._settings = link, settings
        # A timed run with no end must have scores before its time is up, however few its steps.
        seconds = settings.endless_steps and link.experiment.config.stop.seconds
        self._pause, self._due_at = (seconds * _SCORED_SHARE, 0.0) if seconds else (math.inf,) * 2
        self._heartbeat: messages.RunState | None = None
        self._silence = Wait("a learner to evaluate for", link.deadline_seconds, CHECK_LEARNER)
        self._peers: tuple | None = None
        self._env_steps, self._train_steps = 0, -1  # Of the last evaluation sent to those peers.

    def due(self, policy: BatchPolicy) -> messages.RunState | None:
        """If an evaluation is due, loads the newest weights and returns the run's state."""
        link, state = self._link, self._link.state
        if state is not self._heartbeat:
            self._heartbeat = state
            self._silence.reset()
        link.tick(self._silence)
        if state is None or state.status == "paused":
            return None
        if (peers := (link.connection, state.learner)) != self._peers:
            # The last score may have been lost with the old server or learner.
            self._peers, self._env_steps, self._train_steps = peers, 0, -1
        last = max(self._env_steps, state.evaluated_env_steps), max(self._train_steps, 0)
        moved = state.env_steps - last[0], state.train_steps - last[1]
        is_due = self._settings.is_due(*moved) or time.monotonic() >= self._due_at
        if state.status != "finishing" and not is_due:
            return None
        link.wants_weights = True
        fresh = link.flush(1.0)
        link.wants_weights = False
        policy.refresh(link)
        if not fresh or policy.weights is None or policy.weights.train_step == self._train_steps:
            return None
        self._env_steps, self._train_steps = state.env_steps, policy.weights.train_step
        self._due_at = time.monotonic() + self._pause
        return state
