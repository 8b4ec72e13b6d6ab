"""A learner's life: join the run, resume, train, and leave everything in order."""

import contextlib
import dataclasses
import itertools
import logging
import signal
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
import numpy as np

from common import config
from common.assembly import memory
from common.base.errors import ChorusError, Stopped
from common.config import conditions
from common.process import children, health, machine, runtime, signals
from common.process.clocks import Wait
from common.storage import atomic, folder_checks, locks, records, run_folder
from common.storage.run_folder import RunFolder, Summary
from common.wire.messages import Addresses, RunStatus
from common.wire.weights import Weights
from learner import checkpoints
from learner.costs import Multiplier
from learner.loop import Loop
from learner.metrics.log import MetricsLog
from learner.metrics.tracker import ActorsFailed, Tracker
from learner.progress import Progress
from learner.publishing import process
from learner.publishing.publisher import Publisher
from learner.training import strategy
from learner.training.trainer import Diverged, Trainer
from learner.uploading.uploader import Uploader, fetched
from learner.wire.link import LearnerLink

_log = logging.getLogger(__name__)

# After a signal, this and two short flushes keep the exit within 5 s of the checkpoint.
_LAST_PUBLISH_SECONDS = 3.0
_SIDE_FLUSH_SECONDS = 15.0  # The variable server may have heard already, and left.


@dataclasses.dataclass(frozen=True)
class Options:
    addresses: Addresses
    deadline_seconds: float
    devices: strategy.Request
    init_from: RunFolder | None = None
    debug: bool = False
    evaluator_expected: bool = False  # A launcher replaces one that is gone.
    metrics_copy: Path | None = None
    last_publish_seconds: float = _LAST_PUBLISH_SECONDS  # When it is stopped, or has failed.


def run(
    folder: RunFolder,
    options: Options,
    publisher: Publisher,
    on_start: Callable[[], None],
) -> None:
    """`on_start` is called once nothing can refuse the folder."""
    with health.excused():  # A GPU may compile its kernels.
        devices = strategy.acquire(options.devices)
    locks.take(folder.root, "learner")
    folder.follow()
    uploader = Uploader(folder, options.deadline_seconds)
    with uploader.holding():
        link = LearnerLink(options.addresses, options.deadline_seconds)
        link.start(ended=lambda: bool(folder.finished(link.experiment)))
        # The server answers for changes to the environment's code.
        advice = f"Start the server with --config={folder.show(folder.config)}"
        folder_checks.check_resume(
            folder, link.experiment, allow_changed_imports=True, advice=advice
        )
        folder_checks.check_checkpoints_kept(folder)
        devices.check_batch(link.experiment.config.algorithm.batch_size)
        memory.check_learner(link.experiment)
        machine.merge_freed_memory()
        if link.experiment.convolves:
            machine.reuse_freed_memory()
        with health.excused():
            saved = checkpoints.load(folder)
        seed = None
        if saved is None and options.init_from is not None:
            with fetched(options.init_from) as source:
                if folder_checks.check_can_seed(source, link.experiment):
                    seed = checkpoints.load(source, read_only=True)
        identity = checkpoints.next_identity(folder)
        uploader.start()
        progress = saved.progress if saved else Progress()
        # Evaluators are not told of the best score until it is known to stand.
        link.claim(identity.run_id, msgspec.structs.replace(progress, best=None))
        if folder.finished(link.experiment):
            _log.info("This run has already finished. Raise its stop condition to go on.")
            uploader.flush()
            _announce_end(link, progress, "finished")
            return
        on_start()
        if (old := folder.stored_experiment()) and (
            changes := config.changes(old.config, link.experiment.config)
        ):
            _log.warning("The server has other settings than the run had: %s.", "; ".join(changes))
        if saved is not None:
            _log.info("Resuming at update %d, step %d.", progress.train_steps, progress.env_steps)
        elif identity.starts:
            _log.warning("No checkpoint had been written yet, so training starts from update 0.")
        learner = _Learner(folder, options, devices, link, publisher, uploader, identity.starts)
        learner.run(saved, seed, progress)


def _announce_end(link: LearnerLink, progress: Progress, status: RunStatus, why: str = "") -> None:
    """Waits for a server that is away, since nobody else can tell the actors."""
    link.announce(progress, status, why)
    if not link.flush(link.deadline_seconds, side=False):
        signals.check()
    link.flush(_SIDE_FLUSH_SECONDS)


class _Learner:
    def __init__(
        self,
        folder: RunFolder,
        options: Options,
        devices: strategy.Devices,
        link: LearnerLink,
        publisher: Publisher,
        uploader: Uploader,
        starts: int,
    ) -> None:
        self._folder, self._options, self._devices, self._link = folder, options, devices, link
        self._publisher, self._uploader, self._starts = publisher, uploader, starts

    def run(
        self,
        saved: checkpoints.Checkpoint | None,
        seed: checkpoints.Checkpoint | None,
        progress: Progress,
    ) -> None:
        """Goes on from `saved`, or else starts from the networks in `seed`."""
        folder, link = self._folder, self._link
        self._publisher.start(link.experiment, progress.train_steps)
        folder.record(link.experiment)
        folder.summary.unlink(missing_ok=True)
        atomic.clear_staging(folder.learner_checkpoints.parent)
        best_weights = self._resume_best(saved, progress)
        if self._retire_old_scores(progress, saved.variables if saved else None):
            best_weights = None
        log = MetricsLog(folder, progress, self._options.metrics_copy)
        self._tracker = Tracker(link, self._publisher, log, progress, best_weights)
        self._loop = self._build(saved.variables if saved else None, seed)
        summaries = (
            log.tensorboard.as_default() if self._options.debug else contextlib.nullcontext()
        )
        with signals.deferred(), summaries:
            try:
                while (reason := self._loop.train()) is None:
                    folder.record(link.experiment)
                    if self._retire_old_scores(progress, self._loop.trainer.state()):
                        self._tracker.best_weights = None
                    self._starts = checkpoints.next_identity(folder).starts
                    self._uploader.flush()
                    self._loop = self._build(self._loop.trainer.state())
                expected = self._options.evaluator_expected
                unscored = (
                    ""
                    if reason == "eval_return"
                    else self._loop.evaluate_last_weights(evaluator_expected=expected)
                )
            except (Diverged, ActorsFailed) as error:
                self._fail(error)
                raise
            except (Stopped, ChorusError) as error:
                self._pause(error)
                raise
            self._finish(progress.stop_reason(link.experiment.config.stop) or reason, unscored)

    def _resume_best(
        self, saved: checkpoints.Checkpoint | None, progress: Progress
    ) -> Weights | None:
        """A kill may have left best_policy ahead of the checkpoint, or behind it."""
        weights = saved.best_weights if saved else None
        published = process.published_best(self._folder)
        if published and progress.offer(published[0], self._link.experiment.config):
            weights = published[1]
        elif progress.best is not None and weights is not None:
            self._publisher.publish_best(weights, progress.best)
        return weights

    def _retire_old_scores(
        self, progress: Progress, variables: Mapping[str, np.ndarray] | None
    ) -> bool:
        """If scores now mean something else, keeps best_policy under another name and says so."""
        folder, best = self._folder, progress.best
        comparable = best is None or best.conditions in (
            "",
            conditions.digest(self._link.experiment),
        )
        if comparable and not folder.outdated_scores.exists():
            return False
        if best is not None:
            self._await_publisher()
            kept = next(p for p in map(folder.former_best, itertools.count(1)) if not p.exists())
            folder.best_policy.rename(kept)
            _log.warning(
                "The environment or its scoring has changed, so the best score of %.4g no longer "
                "stands. Its policy is kept as %s, and `chorus eval --policy=%d` scores it anew.",
                best.mean_return,
                folder.show(kept),
                best.train_steps,
            )
        progress.forget_scores()
        self._link.announce(progress)
        if variables is not None:
            saved = checkpoints.Checkpoint(progress, variables, None)
            with health.excused():
                checkpoints.save(folder, saved, self._link.experiment.config.checkpoint.keep)
        folder.outdated_scores.unlink(missing_ok=True)
        return True

    def _build(
        self, variables: Mapping[str, np.ndarray] | None, seed: checkpoints.Checkpoint | None = None
    ) -> Loop:
        options = self._options
        config, tracker = self._link.experiment.config, self._tracker
        if config.env.cost_key:
            tracker.multiplier = Multiplier(config, tracker.progress.multiplier)
        with runtime.paused_gc(), health.excused():
            trainer = Trainer(
                self._link.experiment,
                self._devices,
                starts=self._starts,
                debug=options.debug,
                multiplier=tracker.multiplier,
            )
            if variables is not None:
                trainer.restore(variables)
            elif seed is not None:
                trainer.adopt_networks(seed.variables)
                _log.info("Starting from the weights in %s.", options.init_from)
            loop = Loop(
                self._folder, self._link, self._publisher, self._tracker, trainer, self._uploader
            )
            loop.publish()  # Actors can go on while the train step compiles.
            trainer.compile()
        _log.info("Training %s on %s.", self._link.experiment.config.algorithm.name, self._devices)
        return loop

    def _finish(self, reason: str, unscored: str) -> None:
        self._tracker.write_row(final=True)
        self._loop.publish()
        self._publisher.poll()
        self._checkpoint()
        self._await_publisher()
        note = f"; the last weights have no score, since {unscored}" if unscored else ""
        progress, limit = self._tracker.progress, self._link.experiment.config.env.cost_limit
        if limit is not None and progress.last and not progress.best:
            note += f"; no policy kept env.cost_limit of {limit:g}, so there is no best_policy"
        self._summarise("solved" if reason == "eval_return" else "finished", f"stop.{reason}{note}")
        self._uploader.flush()
        _announce_end(self._link, self._tracker.progress, "finished")

    def _pause(self, cause: BaseException) -> None:
        """Leaves in a way that loses nothing, so that another start can go on."""
        self._link.flush()
        with contextlib.suppress(ChorusError):
            self._tracker.catch_up(self._loop.trainer.policies.variables)
        self._tracker.write_row(final=True)
        self._checkpoint()
        if failure := children.parents_failure():
            self._summarise("failed", failure)
        else:
            number = signals.received()
            self._summarise("stopped", signal.Signals(number).name if number else str(cause))
        self._loop.publish()
        self._drain_publisher()
        self._link.announce(self._tracker.progress, "paused")
        self._link.flush()
        self._uploader.flush()

    def _fail(self, error: ChorusError) -> None:
        """Ends the run for everyone, since starting again unchanged would fail again."""
        if not isinstance(error, Diverged):
            self._checkpoint()
        self._summarise("failed", str(error))
        self._drain_publisher()
        self._uploader.flush()
        _announce_end(self._link, self._tracker.progress, "failed", str(error))

    def _await_publisher(self) -> None:
        wait = Wait("the policies to be written", self._options.deadline_seconds)
        while not self._publisher.poll():
            if wait.seconds > _LAST_PUBLISH_SECONDS:
                signals.check()
            wait.tick()
            health.pulse()
            time.sleep(0.005)
        for _, error in self._publisher.failed.values():
            raise ChorusError(f"Could not write the policies: {error}. Mend that and run it again.")

    def _drain_publisher(self) -> None:
        end = time.monotonic() + self._options.last_publish_seconds
        with contextlib.suppress(ChorusError):
            while not self._publisher.poll() and time.monotonic() < end:
                health.pulse()
                time.sleep(0.005)

    def _checkpoint(self) -> None:
        try:
            self._loop.checkpoint()
        except OSError as error:
            raise ChorusError(
                f"Could not write the last checkpoint ({error}). The one before it stands: "
                "mend the cause and run the same command again."
            ) from None

    def _summarise(self, status: run_folder.Outcome, reason: str) -> None:
        progress = self._tracker.progress
        # A run that has ended keeps the count that it was judged by.
        env_steps = progress.corrected_env_steps if status == "stopped" else progress.env_steps
        summary = Summary(
            status=status,
            reason=reason,
            env_steps=env_steps,
            train_steps=progress.train_steps,
            eval_return=progress.best.mean_return if progress.best else None,
            last_eval_return=progress.last.mean_return if progress.last else None,
            wall_seconds=progress.wall_seconds,
            episodes=progress.episodes,
            eval_cut_at=progress.best.cut_at if progress.best else None,
        )
        records.write(self._folder.summary, summary)
        _log.info(
            "Run %s (%s) at update %d, step %d.",
            status,
            reason.splitlines()[0],
            progress.train_steps,
            env_steps,
        )
