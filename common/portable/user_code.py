"""Imports the user's modules and files, and takes digests of the code that ran."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..base.errors import UsageError
from . import generators

OUR_NAMES = ("actor", "common", "launch", "learner", "replay_server")
OUR_ROOT = Path(__file__).resolve().parents[2]
folders: set[Path] = set()  # The user's. Like sys.path, they belong to the process.


class Finder:
    """For `sys.meta_path`: our five names are looked for in these places before any other."""

    def __init__(self, places: Callable[[], Iterable[Path]]) -> None:
        self._places = places

    def find_spec(self, name: str, *_: Any) -> Any:
        if name not in OUR_NAMES:
            return None
        places = [str(each) for each in self._places() if holds(each, name)]
        return importlib.machinery.PathFinder.find_spec(name, places)


def holds(folder: Path, top: str) -> bool:
    return (folder / f"{top}.py").is_file() or any((folder / top).glob("*.py"))


def locate(name: str) -> tuple[str, Path | None]:
    """The module's name, and the folder to find it in unless it is installed."""
    path = Path(name).expanduser()
    if name.endswith(".py") or "/" in name:
        if not path.exists():
            raise UsageError(f"--imports: there is no file {name}.")
        module, folder = path.stem, path.resolve().parent
        if "." in module:
            raise UsageError(
                f"--imports: Python cannot import {name}. Take the dots out of its name."
            )
    else:
        module, folder = name, Path.cwd()
    return module, folder if holds(folder, module.split(".")[0]) else None


def load(name: str, if_missing: str = "") -> dict[str, str]:
    """Returns a digest, by module, of the user's code that ran.

    `if_missing` is advice for when it needs another package, or another Python.
    """
    before, (module, folder) = set(sys.modules), locate(name)
    if folder is not None:
        folders.add(folder)
        _check_free(name, module.split(".")[0], folder)
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # Last, so that it shadows nothing installed.
    try:
        with generators.noted():
            importlib.import_module(module)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        advice = f" {if_missing}".rstrip() * isinstance(error, ImportError | SyntaxError)
        if f"{module}.".startswith(f"{missing}."):
            raise UsageError(f"--imports: there is no module or file {name}.{advice}") from None
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename[0] != "<"]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if len(frames) > 2 else ""
        raise UsageError(
            f"--imports: {name} raised {type(error).__name__}: {error}{place}.{advice}"
        ) from None
    return _digests({module, *(set(sys.modules) - before)}, folder, also=module)


def watching() -> Callable[[], dict[str, str]]:
    """Gives digests of user code that loads from now on, as an `entry_point="my_env:Env"` does."""
    before = set(sys.modules)

    def so_far() -> dict[str, str]:
        by_folder = [_digests(set(sys.modules) - before, folder) for folder in folders]
        return {module: digest for each in by_folder for module, digest in each.items()}

    return so_far


def _check_free(name: str, top: str, folder: Path) -> None:
    installed = sys.modules[top].__spec__ if top in sys.modules else importlib.util.find_spec(top)
    origin = Path(installed.origin).resolve() if installed and installed.origin else None
    if origin and not _is_in(folder, top, origin):
        owner = "Chorus's own package" if top == "chorus" else "the installed module"
        raise UsageError(f"--imports: {name} clashes with {owner} `{top}`. Rename yours.")


def _digests(modules: Iterable[str], folder: Path | None, also: str = "") -> dict[str, str]:
    digests = {}
    for module in modules:
        file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
        if file and (module == also or _is_in(folder, module, Path(file))):
            # Line endings change between checkouts without changing the code.
            source = Path(file).read_bytes().replace(b"\r\n", b"\n")
            digests[module] = hashlib.sha256(source).hexdigest()
    return dict(sorted(digests.items()))


def _is_in(folder: Path | None, module: str, file: Path) -> bool:
    """Whether `module` was found directly in `folder`, and not in, say, a .venv below it."""
    if folder is None:
        return False
    top, file = module.split(".")[0], file.resolve()
    return file == (folder / f"{top}.py").resolve() or file.is_relative_to((folder / top).resolve())
