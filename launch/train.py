"""Trains on this machine: starts a server, a learner and actors, and watches over them.

Usage: chorus train (--preset=NAME | --config=FILE | --env=ID) --root_dir=DIR

The same command on the same --root_dir resumes the run.
"""

import functools
import math
import os
import time
from collections.abc import Sequence

from absl import flags

from common import command_line, experiment, imports, machine, run_folder, runtime, signals
from common.errors import Stopped
from common.experiment import Experiment
from common.run_folder import RunFolder
from launch import announcements, display
from launch.supervisor import Role, Supervisor
from replay_server import memory, port


def run(arguments: Sequence[str]) -> None:
    began = time.monotonic()
    defined = command_line.Flags(__doc__)
    defined.add_experiment()
    defined.add_root_dir("The run's folder.")
    defined.add(flags.DEFINE_integer, "num_actors", 1, "Actor processes.", lower_bound=0)
    defined.add_learning()
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)

    folder = RunFolder(command_line.folder(f.root_dir))
    source = RunFolder(command_line.folder(f.init_from, "init_from")) if f.init_from else None
    data = experiment.gather(f.preset, f.config, f.env, f.algorithm, f.seed, f.set)
    chosen = experiment.resolve(
        data, imports.load(f.imports), f.deadline_seconds, folder.stored_experiment()
    )
    folder.check_resume(chosen, allow_changed_imports=f.allow_changed_imports)
    if summary := folder.finished(chosen.config.stop):
        announcements.already_finished(folder, summary, f.imports)
        return
    folder.check_checkpoints_kept()
    resuming = bool(folder.learner_checkpoints.numbers())
    if source is not None and not resuming:
        source.check_can_seed(chosen)
    memory.check(chosen, neighbours=f.num_actors + 3)  # With the learner and both helpers.
    run_folder.lock(folder.root, "launcher")
    for role in ("server", "learner"):  # They may have been started by hand.
        os.close(run_folder.lock(folder.root, role))
    folder.record(chosen)

    announcements.opening(folder, chosen.config, resuming=resuming)
    runtime.load()
    roles = _roles(chosen, folder, source, f)
    try:
        with signals.deferred(), display.create(folder, chosen.config) as screen:
            Supervisor(folder, roles, screen).run()
    except Stopped:
        announcements.stopped(folder)
        raise
    announcements.finished(folder, time.monotonic() - began, f.imports)


def _roles(
    chosen: Experiment, folder: RunFolder, source: RunFolder | None, f: flags.FlagValues
) -> list[Role]:
    """Imports all that the children need, so that they share it and start at once."""
    with runtime.paused_gc():
        from actor import roles as actor
        from learner import lifecycle as learner
        from replay_server import server

    number = port.pick_free()
    address = f"127.0.0.1:{number}"
    # The server and each actor keep a core, as far as there are enough.
    threads = max(1, machine.cores() - f.num_actors - 1)

    def serve() -> None:
        port.claim(number)
        options = server.Options(number, f.deadline_seconds, port.LOOPBACK, linger_seconds=math.inf)
        server.run(chosen, folder, options, on_start=lambda: None)

    options = learner.Options(address, f.deadline_seconds, threads, source, f.debug)
    roles = [
        Role("server", "chorus-replay-server", serve),
        Role("learner", "chorus-learner", lambda: learner.run(folder, options, lambda: None)),
    ]
    for task in range(f.num_actors):
        act = functools.partial(actor.run, actor.Options(address, task, f.deadline_seconds))
        roles.append(Role(f"actor-{task}", f"chorus-actor --task={task}", act))
    return roles
