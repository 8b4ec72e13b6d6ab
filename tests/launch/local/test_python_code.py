"""Which changes to a Python caller's code and data make another run, and which do not."""

import os
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from chorus import arguments, packing, registering
from common.assembly import layers
from common.base.errors import UsageError
from common.config import reading
from common.portable import registrations
from common.process import children, pickles
from common.storage.run_folder import RunFolder
from launch.local import data_files, python_code
from tests.support import experiments

SCRIPT = '''
import collections, dataclasses, enum, functools, typing
import gymnasium
import numpy as np
import pandas as pd
import chorus
from shop_rules import tax

class Side(enum.Enum):
    BUY = 1
    SELL = 2

@dataclasses.dataclass(frozen=True)
class Item(typing.Generic[typing.TypeVar("T")]):
    name: str
    weight: float = 1.5

class Shop(gymnasium.Env):
    """A shop."""

    stock = 10

    def __init__(self, *data, **named):
        super().__init__()
        self.data = data

    def step(self, action):
        """One sale."""
        try:
            price = tax(action) * RATE  # With tax.
        except KeyError:
            price = 0
        return price in {"x", "y", "z"}, round(price, ndigits=2)

RATE, UNUSED = 0.25, 1
NAMES = {"apple", "pear", "plum", "fig"}
ITEMS = {Item(name) for name in NAMES}
LENGTHS = {name: len(name) for name in NAMES}
QUEUE = collections.OrderedDict(first=1, second=2)
PRICES = np.arange(6000.0)
FRAME = pd.DataFrame({"open": [1.0, 2.0], "name": ["a", "b"]}, pd.date_range("2020", periods=2))
RING = [1]
RING.append(RING)

gymnasium.register("Shop-v0", Shop, max_episode_steps=50)
gymnasium.register("Other-v0", lambda: "other")
chorus.register_network("mine", lambda spec: 32)
chorus.register_network("spare", lambda spec: 64)

def maker(level):
    def make(size=3, *, fee=0.5):
        data = NAMES, ITEMS, LENGTHS, QUEUE, PRICES, FRAME, RING, {Side.BUY, Side.SELL}
        return gymnasium.make("Shop-v0", data=data, level=level, size=size, fee=fee)

    return make

make, given = maker(7), {"table": range(9)}
'''
MODULES = {
    "shop_rules.py": '"""Rules."""\nfrom shop_rates import vat\n'
    "def tax(x):\n    return x * vat.RATE  # Gross.\n",
    "shop_rates/__init__.py": "from . import vat\n",
    "shop_rates/vat.py": "RATE = 1.19\n",
    "shop_rates/unused.py": "SPARE = 1\n",
}
CONFIG = reading.from_data(layers.gather(env="Chorus/make-v0", algorithm="dqn"))


@pytest.fixture(autouse=True)
def own_registries(monkeypatch, tmp_path):
    monkeypatch.setattr(registering, "calls", {})
    monkeypatch.setattr("common.base.registry.networks", {})
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    before = dict(gymnasium.registry)
    yield
    gymnasium.registry.clear()
    gymnasium.registry.update(before)


def packed(scope):
    name, function = arguments.environment(scope["make"])
    objects = {f"env.kwargs.{key}": value for key, value in scope["given"].items()}
    return registrations.joined(
        [packing.registered(name, {}), packing.for_call(name, function, objects)]
    )


def run_script(folder, old="", new="", cells=False):
    assert not old or sum(old in text for text in (SCRIPT, *MODULES.values())) == 1
    (folder / "shop_rates").mkdir(exist_ok=True)
    for name, text in MODULES.items():
        (folder / name).write_text(text.replace(old, new))
    for name in ("Shop-v0", "Other-v0"):
        gymnasium.registry.pop(name, None)
    scope, script = {"__name__": "__main__"}, SCRIPT.replace(old, new)
    for number, cell in enumerate(script.split("\n\n\n") if cells else [script]):
        exec(compile(cell, f"cell-{number}-{cells}.py", "exec"), scope)
    return packed(scope)


def prints(held):
    data = layers.gather(env=held.target, algorithm="dqn", assignments=["algorithm.network=mine"])
    return python_code.fingerprints(held, reading.from_data(data))


FUNCTION, SHOP = "the environment Chorus/make-v0", "the environment Shop-v0"


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("level=level", "level=level + 1", FUNCTION),
        ("size=size, fee=fee", "fee=size, size=fee", FUNCTION),
        ("maker(7)", "maker(8)", FUNCTION),
        ("maker(7)", "maker(7.0)", FUNCTION),
        ("size=3", "size=4", FUNCTION),
        ("fee=0.5", "fee=0.6", FUNCTION),
        ('"fig"', '"date"', FUNCTION),
        ("float = 1.5", "float = 2.5", FUNCTION),
        ("SELL = 2", "SELL = 3", FUNCTION),
        ("first=1, second=2", "second=2, first=1", FUNCTION),
        ("np.arange(6000.0)", "np.arange(6000.0); PRICES[3000] += 1e-9", FUNCTION),
        ("np.arange(6000.0)", "np.arange(6000.0).reshape(2, -1)", FUNCTION),
        ("[1.0, 2.0]", "[1.0, 2.5]", FUNCTION),
        ('"a", "b"', '"a", "c"', FUNCTION),
        ('"2020"', '"2021"', FUNCTION),
        ("RING = [1]", "RING = [2]", FUNCTION),
        ("= 0.25,", "= 0.5,", SHOP),
        ("stock = 10", "stock = 11", SHOP),
        ("* RATE", "+ RATE", SHOP),
        ("except KeyError", "except IndexError", SHOP),
        ("ndigits=2", "ndigits=3", SHOP),
        ("steps=50", "steps=60", SHOP),
        ("return x *", "return x /", "the module shop_rules"),
        ("1.19", "1.07", "the module shop_rates.vat"),
        ("range(9)", "range(8)", "env.kwargs.table"),
        ("spec: 32", "spec: 33", "the network mine"),
    ],
)
def test_a_change_to_what_the_run_uses_is_noticed_and_named(tmp_path, old, new, changed):
    before = prints(run_script(tmp_path))
    after = prints(run_script(tmp_path, old, new))
    assert [name for name in before if before[name] != after[name]] == [changed]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("class Side", "\n\n# A new comment.\nclass Side"),
        ("# With tax.", "# Taxed."),
        ('"""A shop."""', ""),
        ('"""One sale."""', ""),
        ("        try:\n            price", "        try: price"),
        ("data=data, level", "data=data,\n level"),
        ("0.25, 1", "0.25, 2"),
        ('lambda: "other"', 'lambda: "another"'),
        ("spec: 64", "spec: 65"),
        ("maker(7),", "[maker(7), __import__('copy').copy(Shop())][0],"),
        ('"""Rules."""', '"""Other rules."""\n\n'),
        ("# Gross.", ""),
        ("SPARE = 1", "SPARE = 2"),
    ],
)
def test_a_change_that_the_run_cannot_feel_is_none(tmp_path, old, new):
    assert prints(run_script(tmp_path)) == prints(run_script(tmp_path, old, new))


def test_a_script_and_a_notebook_agree(tmp_path):
    cells = run_script(tmp_path, "import tax\n", "import tax\n\n", cells=True)
    assert prints(cells) == prints(run_script(tmp_path))


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_an_id_that_is_computed_may_be_any_of_the_users(tmp_path):
    def computed(limit):
        script = SCRIPT.replace('make("Shop-v0"', 'make(f"Shop-v{size}"')
        script += f'gymnasium.register("Shop-v3", Shop, max_episode_steps={limit})'
        exec(script, scope := {"__name__": "__main__"})
        return prints(packed(scope))

    run_script(tmp_path)
    assert computed(5) != computed(6)


def test_new_processes_agree_whatever_their_order_of_sets(tmp_path):
    here = prints(run_script(tmp_path))
    ending = """
from chorus import arguments, packing
from common.portable import registrations
name, function = arguments.environment(make)
objects = {"env.kwargs.table": range(9)}
parts = [packing.registered(name, {}), packing.for_call(name, function, objects)]
open("sent.pickle", "wb").write(registrations.joined(parts).to_bytes())
"""
    (tmp_path / "script.py").write_text(SCRIPT + ending)
    for seed in "12":
        variables = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=variables, check=True)
        assert prints(registrations.read(str(tmp_path / "sent.pickle"))) == here


def test_the_files_that_an_environment_only_reads_are_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def look():
        np.load("prices.npy")
        with open("journal.txt", "a"), open("journal.txt"), open(".token"), open(np.__file__):
            return None

    def digests(prices):
        np.save("prices.npy", prices)
        with data_files.read_by_children() as files:
            children.call_in_child("look", look, lambda: None)
        return files

    (tmp_path / ".token").touch()
    first = digests([1, 2])
    assert list(first) == ["the file prices.npy"]
    assert digests([1, 2]) == first != digests([1, 3])


def test_reading_a_pickle_runs_none_of_it(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert "mkdir" in pickles.read(pickle.dumps(Maker())).words
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("release", ["this", "earlier"])
def test_a_folder_refuses_a_change_unless_it_is_allowed(tmp_path, release):
    folder, first = RunFolder(tmp_path / "run"), run_script(tmp_path)
    experiment = experiments.make("CartPole-v1", "dqn")

    def check(held, allow_changes=False):
        (tmp_path / "sent.pickle").write_bytes(held.to_bytes())
        sent = python_code.Sent([str(tmp_path / "sent.pickle")])
        return sent.checked(CONFIG, folder, allow_changes=allow_changes)

    folder.record(experiment, check(first) if release == "this" else None)
    if release == "earlier":
        folder.registrations_file.write_bytes(first.to_bytes())
    folder.record(experiment)  # As the learner does.
    check(run_script(tmp_path))
    changed = run_script(tmp_path, "stock = 10", "stock = 11")
    with pytest.raises(UsageError, match="data in the environment Shop-v0 has changed"):
        check(changed)
    folder.record(experiment, check(changed, allow_changes=True))
    check(changed)
    with pytest.raises(UsageError, match="has changed"):
        check(first)
