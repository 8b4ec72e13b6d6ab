"""How make comes by Python 3.11 on a machine that has none on its path."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import BIN, ROOT


def find(folder):
    """With only uv on the path, and nothing to download."""
    (folder / "bin").mkdir()
    (folder / "bin" / "uv").symlink_to(BIN / "uv")
    variables = {
        "HOME": folder,
        "PATH": folder / "bin",
        "UV_PYTHON_INSTALL_DIR": folder / "uv",
        "UV_PYTHON_INSTALL_MIRROR": (folder / "mirror").as_uri(),
        "UV_OFFLINE": "1",
    }
    command = [sys.executable, "-B", ROOT / ".ci" / "find_python.py", "uv"]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("place", ["uv/cpython-{}-linux-x86_64-gnu", ".pyenv/versions/{}"])
def test_a_python_that_uv_or_pyenv_installed_is_found(tmp_path, place):
    python = tmp_path / place.format(platform.python_version()) / "bin" / "python3.11"
    python.parent.mkdir(parents=True)
    python.symlink_to(Path(sys.executable).resolve())
    done = find(tmp_path)
    assert done.returncode == 0 and Path(done.stdout.strip()).samefile(python), done.stderr


def test_a_failed_download_says_how_to_go_on(tmp_path):
    done = find(tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "could not download it" in done.stderr and "PYTHON=/path" in done.stderr
    assert "Traceback" not in done.stderr
