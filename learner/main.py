"""Samples experience from the server, trains, and publishes policies.

Usage: chorus-learner --replay_buffer_server_address=HOST:PORT --root_dir=DIR
"""

from collections.abc import Sequence
from typing import NoReturn

from absl import flags

from common import command_line, imports, logs, machine, runtime
from common.run_folder import RunFolder


def learn(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_address()
    defined.add_variable_address()
    defined.add_root_dir("The folder for policies, metrics and checkpoints.")
    doc = "Threads for training; by default, every core."
    defined.add(flags.DEFINE_integer, "threads", None, doc, lower_bound=1)
    defined.add_learning()
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)

    address = command_line.server_address(f)
    folder = RunFolder(command_line.folder(f.root_dir))
    source = RunFolder(command_line.folder(f.init_from, "init_from")) if f.init_from else None
    imports.load(f.imports)

    runtime.load()
    from learner import lifecycle

    options = lifecycle.Options(
        address, f.deadline_seconds, f.threads or machine.cores(), source, f.debug
    )
    lifecycle.run(folder, options, lambda: logs.also_to_file(folder.log("learner")))


def main() -> NoReturn:
    command_line.run(learn)
