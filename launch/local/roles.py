"""The server, the learner and the actors of a run on this machine, ready to be forked."""

import contextlib
import functools
import math
import os
from pathlib import Path

from absl import flags

from common import flows
from common.assembly import sizing
from common.config.experiment import Experiment
from common.process import listening, machine, runtime
from common.storage.run_folder import RunFolder
from common.wire import key, private_socket, tunnel
from common.wire.messages import Addresses
from launch.local.supervisor import Role
from learner.publishing.publisher import Publisher

# No scheduler is counting down, and whoever stopped the run may load its policy next.
_LAST_PUBLISH_SECONDS = 60.0


def server_key() -> bytes:
    """The roles need no key to reach each other, so a read-only home costs only `chorus status`."""
    try:
        return key.load()
    except key.CannotMake:
        if os.environ.get(key.VARIABLE):
            raise
        return key.new()


def make(
    chosen: Experiment,
    folder: RunFolder,
    source: RunFolder | None,
    secret: bytes,
    f: flags.FlagValues,
) -> list[Role]:
    """Imports all that the children need, so that they share it and start at once."""
    with runtime.paused_gc():
        from actor import roles as actor
        from learner import lifecycle as learner
        from learner.training import strategy
        from replay_server import server

    # The launcher holds both sockets, so nobody can take them while the server restarts.
    listener, private = listening.on(listening.LOOPBACK, 0), private_socket.make()
    addresses = Addresses(f"{listening.LOOPBACK}:{listener.getsockname()[1]}")
    tunnel.add_shortcut(addresses.replay, private)
    threads = f.threads or sizing.learner_threads(chosen, f.num_actors)
    # Dense networks and slow simulators wait for the actors, which then need every core.
    apart = chosen.convolves and not chosen.config.env.workers and not f.use_gpu
    shared = machine.cores_beside(threads, f.num_actors) if apart else frozenset()

    def serve() -> None:
        machine.confine(shared)
        options = server.Options(
            listener, private, secret, f.deadline_seconds, linger_seconds=math.inf
        )
        server.run(chosen, folder, options, on_start=lambda: None)

    devices = strategy.Request(threads, f.use_gpu, cpu_devices=f.cpu_devices, other_cores=shared)
    copy = Path(f.metrics_copy).expanduser().absolute() if f.metrics_copy else None
    options = learner.Options(
        addresses,
        f.deadline_seconds,
        devices,
        source,
        f.debug,
        evaluator_expected=f.num_actors > 0,
        metrics_copy=copy,
        last_publish_seconds=_LAST_PUBLISH_SECONDS,
    )

    def learn() -> None:
        with contextlib.closing(Publisher(folder, f.deadline_seconds)) as publisher:
            learner.run(folder, options, publisher, on_start=lambda: None)

    roles = [
        Role("server", "chorus-replay-server", serve),
        Role("learner", "chorus-learner", learn),
    ]
    for task in range(f.num_actors):
        actor_options = actor.Options(
            addresses,
            task,
            f.deadline_seconds,
            None if flows.of(chosen).collects else "evaluate",
            cores=shared,
            folder=folder,
        )
        act = functools.partial(actor.run, actor_options)
        roles.append(Role(f"actor-{task}", f"chorus-actor --task={task}", act))
    return roles
