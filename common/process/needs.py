"""What one of the user's `--imports` needs, read from its source without running it."""

import ast
import dataclasses
import importlib.util
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from common.portable import user_code

_FOR_AGENTS = {"register_network", "register_algorithm"}
_FOR_ENVIRONMENTS = {"register_environment", "register", "register_envs"}
_ENTRY_POINT = re.compile(r"(\w+)[\w.]*:\w+")


@dataclasses.dataclass(frozen=True)
class Needs:
    clashes: list[Path]  # The user's own modules that it imports, with names that are ours too.
    agents: bool  # It registers a network or an algorithm.
    environments: bool


def clashing(folders: Iterable[Path]) -> list[Path]:
    """Those that hold a module of the user's with one of our names."""
    return [
        folder
        for folder in dict.fromkeys(each.resolve() for each in folders)
        if folder != user_code.OUR_ROOT
        and any(user_code.holds(folder, name) for name in user_code.OUR_NAMES)
    ]


def of_module(module: str, folder: Path | None, search: Sequence[Path]) -> Needs:
    """It follows imports through `folder` and `search`. Of an installed module it reads its own."""
    top, folders = module.split(".")[0], [folder, *search] if folder else list(search)
    if folder is None and top not in user_code.OUR_NAMES:
        spec = importlib.util.find_spec(top) if top.isidentifier() else None
        if spec is not None and spec.origin:
            origin = Path(spec.origin)
            home = origin.parents[bool(spec.submodule_search_locations)]
            return _follow({top}, folders, _sources(home, top))
    return _follow({top}, folders)


def of_modules(modules: Iterable[str], folders: Sequence[Path]) -> Needs:
    return _follow({each.split(".")[0] for each in modules}, folders)


def _follow(tops: set[str], folders: Sequence[Path], first: Sequence[Path] = ()) -> Needs:
    clashes, words, seen = [], set(), set()
    folders = [each for each in folders if each.resolve() != user_code.OUR_ROOT]
    files, tops = list(first), {top for top in tops if top.isidentifier() and len(top) < 200}
    while files or tops:
        for top in sorted(tops):
            home = next((each for each in folders if user_code.holds(each, top)), None)
            files += _sources(home, top) if home else []
            clashes += [home / top] if home and top in user_code.OUR_NAMES else []
        seen |= tops
        nodes = [node for file in files for node in _nodes(file)]
        words |= {word for node in nodes for word in _words(node)}
        files, tops = [], {top for node in nodes for top in _imported_by(node)} - seen
    return Needs(clashes, bool(words & _FOR_AGENTS), bool(words & _FOR_ENVIRONMENTS))


def _words(node: ast.AST) -> set[str]:
    return {getattr(node, key, None) or "" for key in ("id", "attr", "name")}


def _sources(folder: Path, top: str) -> list[Path]:
    file = folder / f"{top}.py"
    return [file] if file.is_file() else sorted((folder / top).rglob("*.py"))


def _nodes(file: Path) -> Iterable[ast.AST]:
    try:
        return ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError, OSError):  # It may be for a newer Python.
        return ()


def _imported_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name.split(".")[0] for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and not node.level and node.module:
        yield node.module.split(".")[0]
    elif isinstance(node, ast.Call) and "import_module" in _words(node.func):
        names = (each.value for each in node.args[:1] if isinstance(each, ast.Constant))
        yield from (str(name).split(".")[0] for name in names)
    elif isinstance(node, ast.Constant) and (match := _ENTRY_POINT.fullmatch(str(node.value))):
        yield match[1]
