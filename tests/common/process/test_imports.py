import sys

import pytest

from common.assembly import layers, resolving
from common.base.errors import UsageError
from common.process import imports


@pytest.fixture(autouse=True)
def own_modules(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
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
        ({"common.py": ""}, "common.py", "clashes with Chorus's own package `common`"),
        ({"json.py": ""}, "json.py", "clashes with the installed module `json`"),
        ({"common.py": "", "my_env.py": "import common"}, "my_env.py", "imports `common`.*Rename"),
        (
            {
                "launch.py": "A = 1",
                "my_env.py": "import my_reward",
                "my_reward.py": "from launch import A",
            },
            "my_env.py",
            "my_reward.py imports `launch`",
        ),
    ],
)
def test_what_cannot_be_imported_is_explained(tmp_path, files, name, message):
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    with pytest.raises(UsageError, match=message):
        imports.load([name])


def test_code_that_loads_when_the_environment_is_made_has_a_digest_too(tmp_path):
    register = "import gymnasium\ngymnasium.register('Late-v0', 'my_reward:CartPoleEnv')\n"
    (tmp_path / "my_env.py").write_text(register)
    digests, found = imports.load(["my_env.py"]), []
    for edit in ("", "# edited"):
        source = f"from gymnasium.envs.classic_control import CartPoleEnv {edit}"
        (tmp_path / "my_reward.py").write_text(source)
        found.append(resolving.resolve(layers.gather(env="Late-v0"), digests, 60).imports)
    assert imports.changed(*found) == ["my_reward"]
