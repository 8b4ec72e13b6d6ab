"""Steps environments with the latest weights, and writes their experience to the server.

Usage: chorus-actor --replay_buffer_server_address=HOST:PORT --task=N
"""

from collections.abc import Sequence
from typing import NoReturn

from absl import flags

from common import command_line, imports, logs, runtime
from common.run_folder import RunFolder


def act(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_address()
    defined.add_variable_address()
    doc = "This actor's number. Give each its own: it picks the seed."
    defined.add(flags.DEFINE_integer, "task", 0, doc, lower_bound=0, upper_bound=2**31)
    doc = "By default, task 0 does both and the others collect."
    defined.add(flags.DEFINE_enum, "role", None, doc, enum_values=["collect", "evaluate", "both"])
    doc = "Act at random until the run has this many steps, whatever the config says."
    defined.add(flags.DEFINE_integer, "initial_collect_steps", None, doc, lower_bound=0)
    defined.add_root_dir("A folder for this actor's log; it needs no other.", required=False)
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)

    address = command_line.server_address(f)
    digests = imports.load(f.imports)
    if f.root_dir:
        logs.also_to_file(RunFolder(command_line.folder(f.root_dir)).log(f"actor-{f.task}"))

    runtime.load()
    from actor import roles

    roles.run(
        roles.Options(
            address,
            f.task,
            f.deadline_seconds,
            role=f.role,
            initial_collect_steps=f.initial_collect_steps,
            imports={} if f.allow_changed_imports else digests,
        )
    )


def main() -> NoReturn:
    command_line.run(act)
