"""Holds a run's experience and weights, and tells actors and the learner what the run is.

Usage: chorus-replay-server (--preset=NAME | --config=FILE | --env=ID) --root_dir=DIR --port=P
"""

from collections.abc import Sequence
from typing import NoReturn

from absl import flags

from common import command_line, experiment, imports, logs, runtime
from common.run_folder import RunFolder
from replay_server import memory, port

_SHORTHANDS = {
    "replay_buffer_capacity": "replay.capacity",
    "samples_per_insert": "replay.samples_per_insert",
    "min_table_size_before_sampling": "replay.min_size",
}


def serve(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_experiment()
    defined.add_root_dir("The server's own folder.")
    defined.add(flags.DEFINE_integer, "port", 8008, "The port.", lower_bound=1, upper_bound=65535)
    defined.add(flags.DEFINE_string, "interface", None, "Listen on this one only, like lo or eth1.")
    defined.add(flags.DEFINE_string, "checkpoint_dir", None, "For replay; by default in root_dir.")
    doc = "How long to stay after the run ends, so that every actor hears of it."
    defined.add(flags.DEFINE_float, "linger_seconds", 10.0, doc, lower_bound=0)
    for name, key in _SHORTHANDS.items():
        defined.add(flags.DEFINE_string, name, None, f"Sets {key}.")
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)

    folder = RunFolder(command_line.folder(f.root_dir))
    checkpoints = f.checkpoint_dir and command_line.folder(f.checkpoint_dir, "checkpoint_dir")
    short = [f"{key}={f[name].value}" for name, key in _SHORTHANDS.items() if f[name].present]
    data = experiment.gather(f.preset, f.config, f.env, f.algorithm, f.seed, [*f.set, *short])
    chosen = experiment.resolve(
        data, imports.load(f.imports), f.deadline_seconds, folder.stored_experiment()
    )
    folder.check_resume(chosen, allow_changed_imports=f.allow_changed_imports)
    memory.check(chosen)
    port.check_interface(f.interface)
    port.claim(f.port)

    runtime.load()
    from replay_server import server

    options = server.Options(
        f.port,
        f.deadline_seconds,
        f.interface,
        checkpoints or None,
        f.linger_seconds,
        f.allow_changed_imports,
    )
    server.run(chosen, folder, options, lambda: logs.also_to_file(folder.log("server")))


def main() -> NoReturn:
    command_line.run(serve)
