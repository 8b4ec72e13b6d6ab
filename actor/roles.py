"""An actor's life: collecting, evaluating or both, until the run ends."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Mapping

from actor import collector, evaluator, standby
from actor.link import ActorLink
from common import flows
from common.base.errors import UsageError
from common.environments.batch import EnvironmentFailure
from common.process import descendants, imports, machine, runtime, signals
from common.process.children import Child
from common.storage.run_folder import RunFolder
from common.wire import messages

_log = logging.getLogger(__name__)

_EXIT_SECONDS, _HELPER_SECONDS = 4.5, 0.5
_FAILURE_CHARACTERS = 6000


@dataclasses.dataclass(frozen=True)
class Options:
    addresses: messages.Addresses
    task: int
    deadline_seconds: float
    role: str | None = None
    initial_collect_steps: int | None = None
    imports: Mapping[str, str] = dataclasses.field(default_factory=dict)  # To match the server's.
    cores: frozenset[int] = frozenset()  # To collect on, if not all.
    folder: RunFolder | None = None  # A local one, for what this actor keeps.
    standby_evaluator: bool = False


def run(options: Options) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # For environments that use another framework, too.
    role = options.role or ("both" if options.task == 0 else "collect")
    if role == "evaluate":
        _evaluate(options)
        return
    # A process, not a thread: sharing the GIL with an evaluation would stall collection.
    helper, evaluate = None, functools.partial(_evaluate, options)
    link = ActorLink(options.addresses, options.deadline_seconds, options.task, "collect")
    if role == "both":
        helper = Child("chorus-evaluator", lambda _: evaluate())
    elif options.standby_evaluator:
        helper = Child("chorus-standby", lambda pipe: standby.evaluate_on_request(pipe, evaluate))
        link = standby.StandbyLink(
            options.addresses, options.deadline_seconds, options.task, helper.pipe
        )

    if helper is not None:
        descendants.spare(helper.pid)
    machine.confine(options.cores)

    def check_helper() -> None:
        if helper is not None and helper.poll():
            raise helper.failure()

    def collect(link: ActorLink) -> None:
        if flows.of(link.experiment).collects:
            collector.collect(link, options.initial_collect_steps, check_helper, options.folder)
        else:
            collector.stand_by(link, check_helper)

    try:
        _serve(options, link, collect)
    finally:
        if helper is not None:
            started = descendants.of(helper.pid) if helper.poll() is None else set()
            with signals.deferred():
                helper.stop(_HELPER_SECONDS + link.closing_seconds)
            descendants.kill(started)


def _evaluate(options: Options) -> None:
    link = ActorLink(options.addresses, options.deadline_seconds, options.task, "evaluate")
    _serve(options, link, evaluator.evaluate)


def _serve(options: Options, link: ActorLink, work: Callable[[ActorLink], None]) -> None:
    """Calls `work` again whenever it returns because the server came back with new settings."""
    signals.force_exit_after(_EXIT_SECONDS, lambda: link.closing_seconds)
    runtime.use_cpu(threads=1)
    link.start(ended=lambda: link.ended)
    try:
        while not link.ended:
            if edited := imports.changed(link.experiment.imports, options.imports):
                raise UsageError(
                    f"This actor's --imports code ({', '.join(edited)}) differs from the server's. "
                    "Copy the server's here, or pass --allow_changed_imports."
                )
            work(link)
    except EnvironmentFailure as error:
        link.report.failure = str(error)[-_FAILURE_CHARACTERS:]
        raise
    finally:
        if not link.ended:
            link.leave()
    assert link.state is not None
    link.state.raise_if_failed()
    _log.info("The run has ended, and so does this %s.", link.role.removesuffix("e") + "or")
