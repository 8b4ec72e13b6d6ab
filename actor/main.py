"""Steps environments with the latest weights, and writes their experience to the server.

Usage: chorus-actor --replay_buffer_server_address=HOST:PORT --task=N
"""

from collections.abc import Sequence
from typing import NoReturn

from absl import flags

from common.assembly import command_line
from common.process import logs, runtime
from common.wire import key


def act(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_address()
    defined.add_variable_address()
    doc = "This actor's number. Give each its own: it picks the seed."
    defined.add(flags.DEFINE_integer, "task", 0, doc, lower_bound=0, upper_bound=2**31)
    doc = "By default, task 0 does both and the others collect."
    defined.add(flags.DEFINE_enum, "role", None, doc, enum_values=["collect", "evaluate", "both"])
    doc = "Also evaluate while no other actor does, if this is the lowest task that is left."
    defined.add(flags.DEFINE_bool, "standby_evaluator", False, doc)
    doc = "Act at random until the run has this many steps, whatever the config says."
    defined.add(flags.DEFINE_integer, "initial_collect_steps", None, doc, lower_bound=0)
    defined.add_root_dir("A local folder for this actor's logs; it needs no other.", required=False)
    defined.add_imports()
    defined.add_deadline()
    defined.add_supervision()
    f = defined.parse(arguments)
    runtime.check_stack()

    addresses = command_line.addresses(f)
    folder = command_line.run_folder(f.root_dir) if f.root_dir else None
    folder = None if folder and folder.uri else folder
    key.load()
    with command_line.supervised(f, "actor"):
        runtime.keep_off_tpu()
        digests = command_line.load_code(f)
        if folder is not None:
            logs.also_to_file(folder.log(f"actor-{f.task}"))

        runtime.load()
        from actor import roles

        roles.run(
            roles.Options(
                addresses,
                f.task,
                f.deadline_seconds,
                role=f.role,
                initial_collect_steps=f.initial_collect_steps,
                imports={} if f.allow_changed_imports else digests,
                folder=folder,
                standby_evaluator=f.standby_evaluator,
            )
        )


def main() -> NoReturn:
    command_line.run(act)
