"""Prints the path of a Python 3.11, which uv finds or else downloads. Runs on any Python 3.8+."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import check_platform

_OTHERWISE = (
    "install Python 3.11 yourself (`apt install python3.11 python3.11-venv`, `pyenv install 3.11` "
    "or `conda create -n py311 python=3.11`), and run make with PYTHON=/path/to/python3.11."
)


def _run(*command: str, **variables: str) -> subprocess.CompletedProcess:
    return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)


def _fail(what: str, done: subprocess.CompletedProcess, advice: str) -> None:
    said = (done.stderr or done.stdout).strip()
    sys.exit(f"{said}\n\nChorus needs Python 3.11, and {what}. {advice}, or {_OTHERWISE}")


def _install_uv(requirement: str, folder: str) -> str:
    for command in (
        [sys.executable, "-m", "venv", folder],
        [f"{folder}/bin/python", "-m", "pip", "install", "--quiet", requirement],
    ):
        done = _run(*command)
        if done.returncode:
            _fail("uv, which would fetch it, could not be installed", done, "Put uv on your PATH")
    return f"{folder}/bin/uv"


def _search(uv: str) -> subprocess.CompletedProcess:
    # uv sees only those of pyenv's versions that are switched on.
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    path = os.pathsep.join([*os.get_exec_path(), *map(str, pyenv.glob("versions/3.11*/bin"))])
    return _run(uv, "python", "find", "--system", "--no-project", "cpython@3.11", PATH=path)


def find(uv: str) -> str:
    done = _search(uv)
    if done.returncode:
        print("Python 3.11 was not found, so uv is downloading it.", file=sys.stderr)
        done = _run(uv, "python", "install", "cpython@3.11", UV_PYTHON_INSTALL_BIN="0")
        done = done if done.returncode else _search(uv)
    if done.returncode:
        advice = "Check the network, set UV_PYTHON_INSTALL_MIRROR to a mirror that you can reach"
        _fail("uv could not download it", done, advice)
    return done.stdout.strip()


def main(uv_requirement: str) -> None:
    if check_platform.wrong_platform():
        sys.exit(check_platform.wrong_platform())
    with tempfile.TemporaryDirectory(prefix="chorus-uv-") as folder:
        print(find(shutil.which("uv") or _install_uv(uv_requirement, folder)))


if __name__ == "__main__":
    main(sys.argv[1])
