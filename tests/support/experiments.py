"""Experiments and real Reverb servers inside the test's own process."""

import contextlib
import tomllib

import numpy as np
import reverb
import tensorflow as tf

from common.assembly import layers, resolving
from common.config import experiment, reading
from common.environments import factory, inspector
from common.flows.flow import NO_FILL
from common.specs.rows import Row
from common.wire import private_socket, tables, tunnel
from common.wire.connection import Connection
from launch.kubernetes.plan import changeable_defaults
from learner.training.trainer import Trainer
from replay_server import confinement, layout
from tests.support import homemade_envs, space_envs, task_envs, toy_envs  # noqa: F401


def trainer_with(chosen, weights):
    """Its variables are these, by name within the agent, and otherwise zeros."""
    trainer = Trainer(chosen)
    state = {name: np.zeros_like(value) for name, value in trainer.state().items()}
    for name, value in weights.items():
        state[f"agent/{name}"][...] = value
    trainer.restore(state)
    return trainer


def columns(trainer, *values):
    """One call's items, from a nested list for each column."""
    return [
        tf.constant(v, s.dtype, s.shape) for v, s in zip(values, trainer.item_specs, strict=True)
    ]


def make(env, algorithm, *assignments, stepped=False):
    checked = reading.from_data(
        layers.gather(env=env, algorithm=algorithm, assignments=assignments)
    )
    for found in inspector.stages(checked.env):
        if found.has_reset and not stepped:
            break
    return experiment.Experiment(checked, found.spaces, {})


def resolved(env, algorithm, *assignments):
    """With the defaults that a look at the environment brings."""
    return resolving.resolve(
        layers.read(env=env, algorithm=algorithm, assignments=assignments), {}, 600
    )


def as_a_pod_reads(config, typed):
    """The layers that a pod gets from the manifests of `config`, of which the user gave `typed`."""
    shipped = layers.read(config_file=tomllib.loads(config.to_toml()))
    return shipped.with_repeats_as_defaults(changeable_defaults(config, typed))


@contextlib.contextmanager
def serving(chosen, folder, checkpointer=None, fill=NO_FILL):
    checkpointer = checkpointer or reverb.checkpointers.DefaultCheckpointer(str(folder / "reverb"))
    private = private_socket.make()
    server = confinement.start(layout.make_tables(chosen, "1", fill), checkpointer, private)
    tunnel.add_shortcut(address := f"private:{private.handle}", private)
    try:
        yield Connection(address)
    finally:
        server.stop()


def all_items(connection):
    """Every item in the experience table, as lists of columns. The limiter must be off."""
    size, found = connection.info()[tables.EXPERIENCE].current_size, {}
    while len(found) < size:
        for item in connection.client.sample(tables.EXPERIENCE, 100, emit_timesteps=False):
            found[item.info.key] = item.data
    return list(found.values())


def rows_of(chosen, count):
    size = chosen.config.actor.num_envs
    envs = factory.make_batch(chosen.config.env, chosen.spaces, size, 0)
    step = envs.reset()
    for index in range(count):
        action = np.full(size, index % 2)
        after = envs.step(action)
        yield Row.between(step, action, after)
        step = after


def labels(observations):
    return sorted(np.reshape(observations, (-1, 2)).tolist())
