"""What a Python caller has registered, as a run's own processes find it."""

import concurrent.futures
import contextlib
import pickle
import sys
import threading

import gymnasium
import pytest

import chorus
from chorus import arguments, packing, registering, running
from common.config.sections import Env
from common.environments import factory
from common.portable import registrations, registries
from common.process import needs

PACKAGE = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Shop(CartPoleEnv):
    def __init__(self, price):
        super().__init__()
        self.price = price

gymnasium.register("OwnShop-v0", "own_shop:Shop", kwargs={"price": 1})
"""


@pytest.fixture(autouse=True)
def own_registries(monkeypatch):
    monkeypatch.setattr(registering, "calls", {})
    monkeypatch.setattr(registries, "_pinned", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = dict(gymnasium.registry)
    yield
    gymnasium.registry.clear()
    gymnasium.registry.update(before)


@pytest.mark.parametrize("env", ["OwnShop-v0", lambda: gymnasium.make("OwnShop-v0")])
def test_an_id_that_the_caller_changed_survives_the_import_of_its_package(tmp_path, env):
    (tmp_path / "own_shop.py").write_text(PACKAGE)
    sys.path.append(str(tmp_path))
    sys.modules.pop("own_shop", None)
    registries._imported.cache_clear()
    gymnasium.register("OwnShop-v0", "own_shop:Shop", kwargs={"price": 100})
    name, function = arguments.environment(env)
    packed = packing.registered(name, function)
    del gymnasium.registry["OwnShop-v0"]
    registrations.register_environments(packed)
    assert [factory.make(Env(name)).unwrapped.price for _ in range(2)] == [100, 100]


def test_calls_from_threads_each_send_their_own_function(monkeypatch, tmp_path):
    together, gather = threading.Barrier(4), packing.registered_environments

    def sent(words, *_):
        packed = registrations.read(
            next(w for w in words if w.startswith("--imports=")).split("=")[1]
        )
        raise LookupError(pickle.loads(packed.environments[packed.target]).args[1]())

    def train(number):
        with pytest.raises(LookupError) as error:
            chorus.train(lambda: number, root_dir=tmp_path)
        return error.value.args[0]

    monkeypatch.setattr(running, "Command", sent)
    monkeypatch.setattr(packing, "registered_environments", lambda: (together.wait(), gather())[1])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(train, range(4))) == [0, 1, 2, 3]


def test_only_what_the_code_imports_counts_as_a_clash(tmp_path):
    def clashes(make):
        modules = packing.for_call("a", {}, {"a": make}).environment_modules
        return [each.name for each in needs.of_modules(modules, [tmp_path]).clashes]

    def importing():
        return __import__("importlib").import_module("actor")

    (tmp_path / "actor.py").touch()
    assert (clashes(lambda: {"name": "actor"}), clashes(importing)) == ([], ["actor"])


@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.make("CartPole-v1"),
        lambda **kwargs: gymnasium.make("CartPole-v1", **kwargs),
        lambda render_mode=None: gymnasium.make("CartPole-v1", render_mode=render_mode),
    ],
)
def test_a_function_is_filmed_whether_or_not_it_takes_a_render_mode(make):
    chorus.register_environment("Filmed-v0", make)
    with contextlib.closing(factory.make(Env("Filmed-v0"), rendered=True)) as env:
        env.reset()
        assert env.render().shape == (400, 600, 3)
    assert factory.make(Env("Filmed-v0")).render_mode is None


def test_a_render_mode_in_the_kwargs_arrives_like_any_other():
    chorus.register_environment("Filmed-v0", lambda **kwargs: gymnasium.make("Taxi-v4", **kwargs))
    assert factory.make(Env("Filmed-v0", {"render_mode": "ansi"})).render_mode == "ansi"
