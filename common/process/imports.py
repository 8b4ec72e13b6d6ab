"""Runs the user's `--imports`: the only way that code gets into a run."""

import ast
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from common.base.errors import UsageError
from common.process import generators, runtime

_OUR_PACKAGES = ("actor", "chorus", "common", "launch", "learner", "replay_server")
_OUR_ROOT = Path(__file__).resolve().parents[2]
_user_folders: set[Path] = set()  # Like sys.path, they belong to the process.


def load(names: Sequence[str]) -> dict[str, str]:
    """Imports each module or file. Returns a digest, by module, of the user's code that it ran."""
    digests: dict[str, str] = {}
    for name in filter(None, map(str.strip, names)):
        before = set(sys.modules)
        module, folder = _locate(name)
        if folder is not None:
            _user_folders.add(folder)
            if str(folder) not in sys.path:
                sys.path.append(str(folder))  # Last, so that it shadows nothing installed.
        _import(name, module, folder)
        digests |= _digests({module, *(set(sys.modules) - before)}, folder, also=module)
    return digests


def watching() -> Callable[[], dict[str, str]]:
    """Gives digests of user code that loads from now on, as an `entry_point="my_env:Env"` does."""
    before = set(sys.modules)

    def so_far() -> dict[str, str]:
        each = [_digests(set(sys.modules) - before, folder) for folder in _user_folders]
        return {module: digest for found in each for module, digest in found.items()}

    return so_far


def _digests(modules: Iterable[str], folder: Path | None, also: str = "") -> dict[str, str]:
    digests = {}
    for module in modules:
        file = getattr(sys.modules.get(module), "__file__", None)
        if file and (module == also or _is_in(folder, module, Path(file))):
            # Line endings change between checkouts without changing the code.
            source = Path(file).read_bytes().replace(b"\r\n", b"\n")
            _check_imports_in(source, Path(file), folder)
            digests[module] = hashlib.sha256(source).hexdigest()
    return dict(sorted(digests.items()))


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The modules whose code differs."""
    return sorted(name for name in old.keys() & new.keys() if old[name] != new[name])


def _locate(name: str) -> tuple[str, Path | None]:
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
    top = module.split(".")[0]
    if not _holds(folder, top):
        return module, None
    installed = sys.modules[top].__spec__ if top in sys.modules else importlib.util.find_spec(top)
    origin = Path(installed.origin).resolve() if installed and installed.origin else None
    if origin and not _is_in(folder, top, origin):
        owner = "Chorus's own package" if top in _OUR_PACKAGES else "the installed module"
        raise UsageError(f"--imports: {name} clashes with {owner} `{top}`. Rename yours.")
    return module, folder


def _holds(folder: Path, top: str) -> bool:
    return (folder / f"{top}.py").is_file() or any((folder / top).glob("*.py"))


def _is_in(folder: Path | None, module: str, file: Path) -> bool:
    """Whether `module` was found directly in `folder`, and not in, say, a .venv below it."""
    if folder is None:
        return False
    top, file = module.split(".")[0], file.resolve()
    return file == (folder / f"{top}.py").resolve() or file.is_relative_to((folder / top).resolve())


def _import(name: str, module: str, folder: Path | None) -> None:
    if folder is not None and (file := folder / f"{module}.py").is_file():
        _check_imports_in(file.read_bytes(), file, folder)
    started_before = runtime.has_started()
    try:
        with generators.noted():
            importlib.import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise UsageError(f"--imports: there is no module or file {name}.") from None
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename[0] != "<"]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if len(frames) > 2 else ""
        if folder is not None and len(frames) > 2:
            last = Path(frames[-1].filename)
            _check_imports_in(last.read_bytes() if last.is_file() else b"", last, folder)
        raise UsageError(
            f"--imports: {name} raised {type(error).__name__}: {error}{place}"
        ) from None
    if runtime.has_started() and not started_before:
        raise UsageError(
            f"--imports: {name} runs TensorFlow ops while it is imported, which would hang the "
            "processes forked afterwards. Move them into the environment's constructor."
        )


def _check_imports_in(source: bytes, file: Path, folder: Path | None) -> None:
    """Refuses a file that imports a neighbour named like one of our packages: it would get ours."""
    if folder is None or folder == _OUR_ROOT:
        return
    clashes = {name for name in _OUR_PACKAGES if _holds(folder, name)}
    try:
        nodes = list(ast.walk(ast.parse(source))) if clashes else []
    except (SyntaxError, ValueError):
        return
    wanted = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    wanted += [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]
    for name in sorted(clashes & {each.split(".")[0] for each in wanted}):
        raise UsageError(
            f"--imports: {file.name} imports `{name}`, but your {folder / name} clashes with "
            f"Chorus's own package `{name}`. Rename yours."
        )
