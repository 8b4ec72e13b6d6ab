"""Trains on this machine: starts a server, a learner and actors, and watches over them.

Usage: chorus train (--preset=NAME | --config=FILE | --env=ID) --root_dir=DIR

The same command on the same --root_dir resumes the run.
"""

import contextlib
import time
from collections.abc import Callable, Sequence

from absl import flags

from common.assembly import command_line, memory, sizing
from common.base.errors import Stopped
from common.portable import registrations
from common.process import children, runtime, signals
from common.storage import folder_checks, locks
from common.storage.run_folder import RunFolder
from launch.local import announcements, display, python_code, roles, watch
from launch.local.side_check import SideCheck
from launch.local.supervisor import Limits, Supervisor
from learner.uploading.uploader import Uploader


def run(arguments: Sequence[str]) -> None:
    began = time.monotonic()
    defined = command_line.Flags(__doc__)
    defined.add_experiment()
    defined.add_root_dir("The run's folder; it may be gs:// or s3://.")
    defined.add(flags.DEFINE_integer, "num_actors", 1, "Actor processes.", lower_bound=0)
    doc = "Threads for training; by default, the cores that the other roles can spare."
    defined.add(flags.DEFINE_integer, "threads", None, doc, lower_bound=1)
    doc = "Also append each new row of metrics to this file, which a resume never cuts back."
    defined.add(flags.DEFINE_string, "metrics_copy", None, doc)
    defined.add_learning()
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)
    if f.use_gpu:
        runtime.expect_accelerator()

    folder = command_line.run_folder(f.root_dir)
    source = command_line.init_source(f)
    if f.metrics_copy:
        command_line.output_file(f.metrics_copy, "metrics_copy").touch()
    given = command_line.given(f)
    if folder.uri is not None:
        locks.take(folder.root, "launcher")
        _in_child("chorus-fetch", lambda: _fetch(folder, f.deadline_seconds))
    with (sent := python_code.Sent(f.imports)).noting_files():
        chosen = command_line.resolve(given, f, folder)
    code = sent.checked(chosen.config, folder, allow_changes=f.allow_changed_imports)
    if summary := folder.finished(chosen, code):
        folder.protect(chosen, folder.fingerprints())
        announcements.already_finished(folder, chosen.config, summary, _code_flags(f, folder))
        return
    folder_checks.check_checkpoints_kept(folder)
    f["num_actors"].value = sizing.actors_needed(chosen, f.num_actors)
    resuming = bool(folder.learner_checkpoints.numbers())
    if source is not None and source.uri is None and not resuming:
        folder_checks.check_can_seed(source, chosen)
    memory.check(chosen, neighbours=f.num_actors + 3)  # With the learner and both helpers.
    secret = roles.server_key()
    if f.use_gpu:
        runtime.load()
        from learner.training import strategy

        _in_child("chorus-gpus", strategy.find_gpus)
    locks.take(folder.root, "launcher")
    for role in ("server", "learner"):  # They may have been started by hand.
        locks.check_free(folder.root, role)
    folder.follow()
    folder.record(chosen, code)
    sent.keep(folder)

    announcements.opening(folder, chosen, resuming=resuming)
    limits = Limits(watch.stuck_after(f.deadline_seconds), chosen.config.env.close_timeout_seconds)
    try:
        with contextlib.closing(SideCheck(chosen)) as check:
            runtime.load()
            parts = roles.make(chosen, folder, source, secret, f)
            with signals.deferred(), display.create(folder, chosen) as screen:
                Supervisor(folder, parts, screen, check, limits).run()
    except Stopped:
        announcements.stopped(folder)
        raise
    announcements.finished(folder, chosen.config, time.monotonic() - began, _code_flags(f, folder))


def _code_flags(f: flags.FlagValues, folder: RunFolder) -> list[str]:
    """What later commands on this run need to find its environment."""
    names = [name for name in f.imports if not name.endswith(registrations.SUFFIX)]
    if names != f.imports and (folder.root / registrations.NAME).exists():
        names.append(str(folder.root / registrations.NAME))
    return command_line.code_flags(names, f.env_python)


def _in_child(name: str, work: Callable[[], object]) -> None:
    """For work that starts threads or CUDA, which the launcher's forks could not survive."""
    children.call_in_child(name, work, signals.check)


def _fetch(folder: RunFolder, deadline_seconds: float) -> None:
    """Brings the local copy of a run on an object store, and the store, up to date."""
    locks.take(folder.root, "learner")
    with Uploader(folder, deadline_seconds).holding():
        pass
