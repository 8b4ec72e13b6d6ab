import functools
import gc
import socket
import types

import numpy as np
import pytest

from common.portable.stand_ins import Copier


class Base:
    log = []  # noqa: RUF012

    def total(self):
        return self.parts["site"].position.sum()


class Simulator(Base):
    closed = 0

    def __init__(self):
        self.parts = {"site": types.SimpleNamespace(position=np.ones(2))}
        self.random, self.count, self.table = np.random.default_rng(0), 0, np.zeros(10**6)
        self.draw, self.same = self.random.random, self.parts["site"]
        self.link = (each for each in ())  # It cannot be copied.

    def meddle(self):
        self.same.position += 1
        self.count += 1
        self.log.append(self.draw())
        return super().total() + self.table[0]

    def __del__(self):
        Simulator.closed += 1


@pytest.mark.parametrize(
    "bound",
    [
        lambda env: env.meddle,
        lambda env: lambda: env.meddle(),
        lambda env: lambda other=env: other.meddle(),
        lambda env: functools.partial(Simulator.meddle, env),
    ],
)
def test_a_copied_function_answers_alike_and_changes_nothing(bound):
    env = Simulator()
    gc.collect()
    closed = Simulator.closed
    assert Copier()(bound(env))() == 4
    gc.collect()
    assert (env.total(), env.count, env.log, Simulator.closed) == (2, 0, [], closed)
    assert env.draw() == np.random.default_rng(0).random()


def test_a_large_table_is_shared_but_cannot_be_written_to():
    env = Simulator()
    table = Copier()(env).table
    assert np.shares_memory(table, env.table) and not table.flags.writeable


def test_what_cannot_be_copied_is_never_handed_out():
    env = Simulator()
    with socket.socket(socket.AF_UNIX) as env.link, pytest.raises(TypeError):
        Copier()(env).link.fileno()
