"""The collection loop: act, step, write."""

import contextlib
import logging
import math
import time
from collections.abc import Callable

import numpy as np

from actor.budget import StepBudget
from actor.episode_counter import EpisodeCounter
from actor.link import ActorLink
from actor.policy import BatchPolicy
from actor.recorder import Recorder
from actor.warm_up import WarmUp
from common import flows
from common.archive.episode import NO_TRAIN_STEP
from common.base.errors import Stopped
from common.environments import factory
from common.environments.batch import Trainable
from common.flows.parts.lane_writer import LaneWriter
from common.process import signals
from common.process.clocks import CHECK_LEARNER, Every, Stopwatch, Wait
from common.specs.rows import COST, Step
from common.storage.run_folder import RunFolder

_log = logging.getLogger(__name__)

_BLOCK_SECONDS = 0.1
_POLL_SECONDS = 0.01
_FLUSH_SECONDS = 1.0
_ARCHIVE_NOTICE_SECONDS = 60.0
_LAST_STEP_SECONDS = 1.0  # After a signal.
_NO_METRICS: dict[str, float] = {
    **dict.fromkeys(["env_steps", "train_steps", "episodes", "wall_seconds"], 0),
    **dict.fromkeys(["episode_return", "episode_length", "reward_per_step"], math.nan),
    **dict.fromkeys(["eval_return", "best_eval_return"], math.nan),
}


class _Interrupted(Exception):
    """The run has ended, or its settings have changed."""


def collect(
    link: ActorLink,
    initial_steps: int | None,
    check: Callable[[], None],
    folder: RunFolder | None = None,
) -> None:
    """Collects until the run ends or its settings change. `check` may raise to end it sooner."""
    experiment = link.experiment
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.suppress(_Interrupted))
        recorder = None
        if experiment.config.archive.uri is not None:
            spare = folder.undelivered_episodes if folder else None
            recorder = Recorder(experiment, link.deadline_seconds, spare)
            stack.callback(recorder.close)
        episodes = EpisodeCounter(link, folder)
        _Collector(link, initial_steps, check, episodes, recorder).run()


def stand_by(link: ActorLink, check: Callable[[], None]) -> None:
    """In place of `collect`, for a run that takes no steps."""
    experiment = link.experiment
    _log.info("The run is offline, so there is nothing to collect.")
    link.wants_weights, link.report.leaving = False, True
    link.wait_until(lambda: bool(check() or link.ended or link.experiment is not experiment))
    link.wants_weights, link.report.leaving = True, False


class _Collector:
    def __init__(
        self,
        link: ActorLink,
        initial_steps: int | None,
        check: Callable[[], None],
        episodes: EpisodeCounter,
        recorder: Recorder | None,
    ) -> None:
        self._link, self._extra_check, self._episodes, self._recorder = (
            link,
            check,
            episodes,
            recorder,
        )
        self._experiment = link.experiment
        self._config = config = self._experiment.config
        self._flow = flow = flows.of(self._experiment)
        assert flow.writer is not None
        self._writer = flow.writer(link)
        if self._experiment.spaces.copies is not None and flow.wrap is None:
            self._writer = LaneWriter(self._writer, self._experiment)
        asked = config.actor.initial_collect_steps if initial_steps is None else initial_steps
        self._random_until = asked * flow.warms_up
        self._stopwatch, self._budget = Stopwatch(), StepBudget(link)
        self._no_info = {
            name: np.zeros((config.actor.num_envs, *shape), np.float32)
            for name, shape in self._experiment.policy_info.items()
        }
        self._state: object = ()
        self._metrics: dict[str, float] | None = None
        self._flushed_at, self._archive_notice = 0.0, Every(_ARCHIVE_NOTICE_SECONDS, at_once=True)
        self._room = Wait("the learner to sample", link.deadline_seconds, CHECK_LEARNER)
        self._share = Wait("a share of the last steps", link.deadline_seconds, CHECK_LEARNER)

    def run(self) -> None:
        link, size = self._link, self._config.actor.num_envs
        if link.server_starts:
            # A restarted server may be empty, and then only the learner knows how far the run is.
            self._wait_for("the learner", lambda: link.state is not None)
        seed = link.seed()
        self._known_steps = self._inserted_steps()
        policy = BatchPolicy(self._experiment, "collect", size, seed, link.task * size)
        spaces = self._experiment.spaces
        warm_up = WarmUp(spaces, size, self._config.actor.warm_up_hold_steps, seed)
        first = factory.first_worker_index(self._config, link.task, evaluating=False)
        envs = factory.make_batch(
            self._config.env, spaces, size, seed, first, native=True, wrap=self._flow.wrap
        )
        _log.info("Collecting from %d x %s, with seed %d.", size, self._config.env.id, seed)
        with contextlib.closing(envs):
            self._pass_on_metrics(envs)
            step, action, info = envs.reset(), None, self._no_info
            nothing = np.zeros((size, *spaces.action.shape), spaces.action.stored_dtype)
            self._record(step, nothing, NO_TRAIN_STEP)
            self._stopwatch.restart()
            try:
                while True:
                    if self._episodes.spent():
                        self._await_end()
                    self._make_room()
                    self._writer.await_turn(self._wait_for)
                    if not self._budget.allows_step():
                        self._await_share()
                        continue  # The server may have changed meanwhile.
                    self._pass_on_metrics(envs)
                    if self._warming_up():
                        action = warm_up(step)
                        version = NO_TRAIN_STEP
                    else:
                        version = self._refresh(policy)
                        action, info = policy.with_info(
                            step.observation, step.step_type, step.reward
                        )
                    self._stopwatch.lap("policy")
                    with signals.deferred(at_most_seconds=_LAST_STEP_SECONDS):
                        after = envs.step(action)
                        self._stopwatch.lap("environment")
                        self._writer.write(
                            step, action, after, info | self._cost(step, after), version
                        )
                        self._budget.add(step, after)
                        self._episodes.add(step, after)
                        self._record(after, action, version)
                        step = after.ahead
                    self._stopwatch.lap("write")
            except Stopped:
                if self._recorder is not None:
                    self._recorder.close()  # First: replay can spare a few steps more easily.
                link.catch_up()
                if action is not None and not link.ended:
                    self._writer.write_out(step, action, self._no_info)
                raise

    def _cost(self, step: Step, after: Step) -> dict[str, np.ndarray]:
        if not (settings := self._config.env).cost_key:
            return {}
        column = settings.info_keys.index(settings.cost_sum)
        costs = after.added(column, step)
        self._link.report.cost_sum += float(costs.sum())
        return {COST: costs.astype(np.float32)}

    def _check(self) -> None:
        self._link.check()
        if self._link.ended or self._link.experiment is not self._experiment:
            raise _Interrupted
        self._extra_check()
        self._link.report.seconds = dict(self._stopwatch.seconds)  # type: ignore[assignment]

    def _wait_for(self, what: str, done: Callable[[], bool], **options: float) -> None:
        def checked() -> bool:
            self._stopwatch.lap("wait")
            self._check()
            return done()

        self._link.wait_until(
            checked, Wait(what, self._link.deadline_seconds, CHECK_LEARNER), **options
        )
        self._stopwatch.lap("wait")

    def _pass_on_metrics(self, envs: Trainable) -> None:
        """Each row once, so that a curriculum never moves on twice for the same returns."""
        if (state := self._link.state) is not self._state:
            self._state, metrics = state, state.metrics if state else {}
            if metrics != self._metrics:
                self._metrics = metrics
                envs.set_metrics(_NO_METRICS | metrics)

    def _warming_up(self) -> bool:
        """Warm-up is the run's: every actor's steps count towards it, and it happens once."""
        link = self._link
        self._known_steps = max(
            self._known_steps, self._inserted_steps(), link.state.env_steps if link.state else 0
        )
        warming = self._known_steps < self._random_until
        self._known_steps += self._config.actor.num_envs
        return warming

    def _inserted_steps(self) -> int:
        return int(self._link.inserted_items * self._flow.steps_per_item)

    def _refresh(self, policy: BatchPolicy) -> int:
        """Loads the newest weights, and returns their train step."""

        def has_weights() -> bool:
            policy.refresh(self._link)
            return policy.weights is not None

        def has_imitated() -> bool:
            time.sleep(_POLL_SECONDS)
            return has_weights() and policy.weights.train_step >= least  # type: ignore[union-attr]

        if not has_weights():
            self._writer.flush(_BLOCK_SECONDS)
            self._wait_for("the learner's first weights", has_weights)
        assert policy.weights is not None
        if policy.weights.train_step < (least := self._flow.updates_before_acting):
            wait = Wait("the learner to imitate", self._link.deadline_seconds, CHECK_LEARNER)
            self._hold_until(has_imitated, wait)
        self._link.report.weights_train_step = policy.weights.train_step
        self._link.report.weights_age_seconds = policy.age_seconds()
        return policy.weights.train_step

    def _record(self, step: Step, action: np.ndarray, version: int) -> None:
        if self._recorder is not None:
            self._recorder.add(step, action, version)

    def _await_archive(self) -> None:
        """The archiver gives up at the deadline, and says why."""
        self._stopwatch.lap("write")
        if self._archive_notice.due():
            _log.warning("The archive is behind, so this actor waits for it.")
        self._check()

    def _await_end(self) -> None:
        self._writer.flush(_BLOCK_SECONDS)
        self._link.report_now()
        self._wait_for("the learner to end the run", lambda: not self._episodes.spent())

    def _await_share(self) -> None:
        """Near stop.env_steps: waits for a share of the last steps, or for the run's end."""
        link = self._link

        def may_step() -> bool:
            if self._budget.allows_step():
                return True
            counted = link.state is not None and link.state.collectors > 0
            if counted and not link.report.waiting and self._writer.flush(_BLOCK_SECONDS):
                link.report.waiting = True
                link.report_now()
            else:
                time.sleep(_POLL_SECONDS)
            return False

        link.catch_up()
        try:
            self._hold_until(may_step, self._share)
        finally:
            link.report.waiting = False

    def _make_room(self) -> None:
        """Blocks while the rate limiter, or a missing server, holds back what is written."""
        if self._recorder is not None:
            self._recorder.make_room(self._await_archive)
        # A slow environment's rows must not sit in an open chunk. Time spent held back does not
        # count, or a slow learner would fill replay with short chunks, which take more memory.
        stepping = self._stopwatch.seconds.get("environment", 0.0)
        if stepping - self._flushed_at >= _FLUSH_SECONDS:
            self._flushed_at = stepping
            self._writer.flush(0)
        self._hold_until(lambda: self._writer.has_room(_BLOCK_SECONDS), self._room)

    def _hold_until(self, ready: Callable[[], bool], wait: Wait) -> None:
        """With many actors, one's turn may be long in coming, so only a standstill times out."""
        link, progress = self._link, None
        wait.reset()
        while True:
            self._check()
            is_ready = ready()
            self._stopwatch.lap("wait")
            if is_ready:
                return
            if (state := link.state) and (state.train_steps, state.env_steps) != progress:
                progress = state.train_steps, state.env_steps
                wait.reset()
            link.tick(wait)
