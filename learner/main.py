"""Samples experience from the server, trains, and publishes policies.

Usage: chorus-learner --replay_buffer_server_address=HOST:PORT --root_dir=DIR
"""

import contextlib
from collections.abc import Sequence
from typing import NoReturn

from absl import flags

from common.assembly import command_line
from common.base.errors import UsageError
from common.process import logs, machine, runtime
from common.wire import key
from learner.publishing.publisher import Publisher


def learn(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_address()
    defined.add_variable_address()
    defined.add_root_dir(
        "The folder for policies, metrics and checkpoints; it may be gs:// or s3://."
    )
    doc = "Threads for training; by default, every core."
    defined.add(flags.DEFINE_integer, "threads", None, doc, lower_bound=1)
    defined.add_learning()
    doc = "Give `local` to train on this TPU VM's own chips. Other hosts' TPUs cannot be used."
    defined.add(flags.DEFINE_string, "tpu", None, doc)
    defined.add_imports()
    defined.add_deadline()
    defined.add_supervision()
    f = defined.parse(arguments)
    if f.use_gpu or f.tpu is not None:
        runtime.expect_accelerator()
    runtime.check_stack()

    addresses, folder = command_line.addresses(f), command_line.run_folder(f.root_dir)
    source = command_line.init_source(f)
    if f.tpu is not None and f.debug:
        raise UsageError("A TPU cannot train eagerly. Leave out --debug or --tpu.")
    key.load()
    with command_line.supervised(f, "learner"):
        command_line.load_code(f, environments=False)
        if f.tpu is None:  # The publisher shares the import, unless that takes the TPU.
            runtime.load()
        with contextlib.closing(Publisher(folder, f.deadline_seconds)) as publisher:
            runtime.load(tpu=f.tpu is not None)
            from learner import lifecycle
            from learner.training import strategy

            devices = strategy.Request(
                f.threads or machine.cores(), f.use_gpu, f.tpu, f.cpu_devices
            )
            options = lifecycle.Options(addresses, f.deadline_seconds, devices, source, f.debug)
            lifecycle.run(
                folder, options, publisher, lambda: logs.also_to_file(folder.log("learner"))
            )


def main() -> NoReturn:
    command_line.run(learn)
