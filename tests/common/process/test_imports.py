import sys

import pytest

from chorus import registering
from common.assembly import layers, resolving
from common.base import registry
from common.base.errors import UsageError
from common.config.sections import Env
from common.environments import probe
from common.process import imports, interpreter


@pytest.fixture(autouse=True)
def fresh_modules(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(registering, "calls", {})
    yield
    forget()


def forget():
    for name in ("my_env", "my_reward"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("name", ["my_env", "my_env.py", "./my_env.py"])
def test_an_edit_to_a_neighbour_changes_its_digest(tmp_path, name):
    (tmp_path / "my_env.py").write_text("import json\nimport my_reward\n")
    (tmp_path / "my_reward.py").write_text("SCALE = 1\n")
    before = imports.load([name])
    assert sys.modules["my_reward"].SCALE == 1
    forget()
    (tmp_path / "my_env.py").write_bytes(b"import json\r\nimport my_reward\r\n")
    (tmp_path / "my_reward.py").write_text("SCALE = 2\n")
    assert imports.changed(before, imports.load([name])) == ["my_reward"]


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        ({}, "my_env.py", "there is no file my_env.py"),
        ({}, "my_env", "no module or file my_env"),
        ({"my_env.py": "\nimport absent_package"}, "my_env", r"absent_package.*my_env.py, line 2"),
        ({"my_env.py": "def f(:"}, "my_env", "SyntaxError.*line 1"),
        ({"json.py": ""}, "json.py", "clashes with the installed module `json`"),
        (
            {
                "launch.py": "A = 1",
                "my_env.py": "import chorus, my_reward\nchorus.register_network('a', print)",
                "my_reward.py": "from launch import A",
            },
            "my_env.py",
            "registers a network or an agent, whose code imports your `launch`",
        ),
        ({"my.pickle": "cos\nsystem\n(S'touch ran'\ntR."}, "my.pickle", "is damaged, or is not"),
    ],
)
def test_what_cannot_be_imported_is_explained(tmp_path, files, name, message):
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    with pytest.raises(UsageError, match=message):
        imports.load([name])
    assert not (tmp_path / "ran").exists()


REGISTER = """
import gymnasium
gymnasium.register("Own-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=LIMIT)
"""


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("actor", "actor.py"),
        ("common", "common/__init__.py"),
        ("launch", "launch.py"),
        ("learner.own", "learner/own.py"),
        ("replay_server", "replay_server.py"),
    ],
)
def test_an_environment_gets_its_own_module_with_one_of_our_names(tmp_path, name, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("LIMIT = 7")
    (tmp_path / "my_reward.py").write_text(f"from {name} import LIMIT")
    (tmp_path / "my_env.py").write_text(f"from my_reward import LIMIT{REGISTER}")
    assert sorted(imports.load(["my_env.py"])) == sorted([name, "my_env", "my_reward"])
    assert probe.probe(Env("Own-v0"), 600).max_episode_steps == 7
    assert not interpreter.serves("CartPole-v1") and "my_env" not in sys.modules


def test_the_file_may_have_our_name_and_a_neighbour_that_is_not_imported_costs_no_worker(tmp_path):
    (tmp_path / "common.py").write_text(f"LIMIT = 7{REGISTER}")
    imports.load(["common.py"])
    assert interpreter.serves("Own-v0")
    (tmp_path / "my_env.py").write_text("import json")
    imports.load(["my_env.py"])
    assert "my_env" in sys.modules and not interpreter.serves("Own-v0")


def test_with_another_python_networks_load_here_and_environments_there(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "networks", {})
    (tmp_path / "my_env.py").write_text(f"LIMIT = 7{REGISTER}")
    (tmp_path / "my_reward.py").write_text("import chorus\nchorus.register_network('own', print)")
    digests = imports.load(["my_env", "my_reward"], sys.executable)
    assert sorted(digests) == ["my_env", "my_reward"] and list(registry.networks) == ["own"]
    assert "my_env" not in sys.modules
    assert imports.load(["my_env"], "a Python of another machine", environments=False) == {}


def test_code_that_loads_when_the_environment_is_made_has_a_digest_too(tmp_path):
    register = "import gymnasium\ngymnasium.register('Late-v0', 'my_reward:CartPoleEnv')\n"
    (tmp_path / "my_env.py").write_text(register)
    digests, all_digests = imports.load(["my_env.py"]), []
    for edit in ("", "# edited"):
        source = f"from gymnasium.envs.classic_control import CartPoleEnv {edit}"
        (tmp_path / "my_reward.py").write_text(source)
        all_digests.append(resolving.resolve(layers.read(env="Late-v0"), digests, 60).imports)
    assert imports.changed(*all_digests) == ["my_reward"]
