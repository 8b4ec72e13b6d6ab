"""Scores the greedy policy whenever the run has moved on far enough."""

import contextlib
import logging
import time
from typing import Any

import numpy as np

from actor.episodes import NoScore, play
from actor.link import ActorLink
from actor.policy import BatchPolicy
from common.config.sections import Eval
from common.environments import factory
from common.environments.batch import EnvironmentFailure
from common.process.clocks import CHECK_LEARNER, Every, Stopwatch, Wait
from common.wire import messages

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.01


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
    size, seed = factory.evaluation_size(config), link.seed()
    policy = BatchPolicy(experiment, "evaluation", size, seed)
    schedule, failure_notice = _Schedule(link, config.eval), Every(60.0, at_once=True)

    def act(observations: Any, step_type: np.ndarray) -> np.ndarray:
        stopwatch.lap("environment")
        actions = policy(observations, step_type)
        stopwatch.lap("policy")
        return actions

    first = factory.first_worker_index(config, link.task, evaluating=True)
    settings, chooser = (
        factory.for_evaluation(config),
        (config.eval.best_by or "").removeprefix("-"),
    )
    envs = factory.make_batch(
        settings,
        experiment.spaces,
        size,
        seed,
        first,
        native=True,
        fresh=bool(config.eval.fresh_envs),
        wrap=factory.scoring_wrap(config, experiment.spaces),
    )
    with contextlib.closing(envs):
        while go_on():
            stopwatch.lap("wait")
            state = schedule.due(policy)
            if state is None or policy.weights is None:
                time.sleep(_POLL_SECONDS)
                continue
            began = time.monotonic()
            stopwatch.lap("wait")
            try:
                played = play(envs, act, config.eval.episodes, config.eval.max_episode_steps, go_on)
            except (NoScore, EnvironmentFailure) as error:
                _log.warning("Update %d gets no score. %s", policy.weights.train_step, error)
                link.report.unscored_train_step = policy.weights.train_step
                link.report_now()
                continue
            if played is None:
                return
            evaluation = messages.Evaluation(
                mean_return=float(np.mean(played.returns)),
                std_return=float(np.std(played.returns)),
                episodes=len(played.returns),
                train_steps=policy.weights.train_step,
                env_steps=state.env_steps,
                seconds=time.monotonic() - began,
                info=played.info_means(settings.info_keys),
            )
            if chooser and chooser not in evaluation.info:
                _log.warning("eval.best_by: no episode had a scalar %r in its info.", chooser)
            if played.failed and failure_notice.due():
                _log.warning(
                    "The environment broke off %d episodes of an evaluation. They were played "
                    "again, which favours short episodes.",
                    played.failed,
                )
            link.send_evaluation(evaluation, policy.weights)
            _log.info("Update %d scores %.1f.", evaluation.train_steps, evaluation.mean_return)


class _Schedule:
    def __init__(self, link: ActorLink, settings: Eval) -> None:
        self._link, self._settings = link, settings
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
        if state.status != "finishing" and not self._settings.is_due(*moved):
            return None
        link.wants_weights = True
        fresh = link.flush(1.0)
        link.wants_weights = False
        policy.refresh(link)
        if not fresh or policy.weights is None or policy.weights.train_step == self._train_steps:
            return None
        self._env_steps, self._train_steps = state.env_steps, policy.weights.train_step
        return state
