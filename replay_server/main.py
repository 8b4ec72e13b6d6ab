"""Holds a run's experience and weights, and tells actors and the learner what the run is.

Usage: chorus-replay-server (--preset=NAME | --config=FILE | --env=ID) --root_dir=DIR --port=P
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from absl import flags

from common.assembly import command_line, memory
from common.base.errors import UsageError
from common.config import toml_text
from common.process import logs, runtime
from common.storage.run_folder import RunFolder
from common.wire import key, private_socket
from replay_server import port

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
    doc = "Also admit clients without the key, such as stock TF-Agents ones, and unencrypted."
    defined.add(flags.DEFINE_bool, "allow_anyone", False, doc)
    defined.add(flags.DEFINE_string, "checkpoint_dir", None, "For replay; by default in root_dir.")
    doc = "How long to stay after the run ends, so that every actor hears of it."
    defined.add(flags.DEFINE_float, "linger_seconds", 10.0, doc, lower_bound=0)
    doc = "After the run ends, stay until an actor has heard of it, even through a restart."
    defined.add(flags.DEFINE_bool, "await_farewell", False, doc)
    doc = "Be the --variable_container_server_address of a run, and so need no memory for replay."
    defined.add(flags.DEFINE_bool, "variables_only", False, doc)
    for name, setting in _SHORTHANDS.items():
        defined.add(flags.DEFINE_string, name, None, f"Sets {setting}.")
    doc = "A TOML file of the --config values that are only defaults, and spare a stored run."
    defined.add(flags.DEFINE_string, "config_defaults", None, doc)
    defined.add_init_from("The learner's --init_from, so that a new run gets networks that fit it.")
    defined.add_imports()
    defined.add_deadline()
    defined.add_supervision()
    f = defined.parse(arguments)
    runtime.check_stack()

    folder, checkpoints = _folders(f.root_dir, f.checkpoint_dir)
    short = [f"{to}={f[name].value}" for name, to in _SHORTHANDS.items() if f[name].present]
    given = command_line.given(f, *short)
    if f.config_defaults:
        given = given.with_repeats_as_defaults(
            toml_text.read_file(Path(f.config_defaults).expanduser())
        )
    port.check_interface(f.interface)
    secret = key.load()
    with command_line.supervised(f, "variables" if f.variables_only else "server"):
        runtime.keep_off_tpu()
        chosen = command_line.resolve(given, f, folder)
        if not f.variables_only:
            memory.check(chosen)
        listener = port.listen(f.port, f.interface)

        runtime.load()
        from replay_server import server

        options = server.Options(
            listener,
            private_socket.make(),
            secret,
            f.deadline_seconds,
            on_loopback=f.interface in (None, port.LOOPBACK),
            allow_anyone=f.allow_anyone,
            checkpoint_dir=checkpoints,
            linger_seconds=f.linger_seconds,
            allow_changed_imports=f.allow_changed_imports,
            await_farewell=f.await_farewell,
            variables_only=f.variables_only,
        )
        server.run(chosen, folder, options, lambda: logs.also_to_file(folder.log("server")))


def _folders(root_dir: str, checkpoint_dir: str | None) -> tuple[RunFolder, Path | None]:
    """The server's own folder, and that of its checkpoints if they are apart."""
    folder = command_line.run_folder(root_dir)
    checkpoints = command_line.folder(checkpoint_dir, "checkpoint_dir") if checkpoint_dir else None
    if folder.uri is None:
        return folder, checkpoints
    if checkpoints is None:
        raise UsageError(
            f"Reverb checkpoints only to a local disk. With --root_dir={folder}, "
            "also give --checkpoint_dir=DIR."
        )
    return RunFolder(checkpoints), checkpoints


def main() -> NoReturn:
    command_line.run(serve)
