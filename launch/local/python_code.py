"""The code and the data that a Python caller gave a run: kept, and compared when it resumes."""

import ast
import contextlib
import hashlib
import importlib.machinery
import importlib.util
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from common.base.errors import UsageError
from common.config import Config, env_ids
from common.portable import registrations, registries, user_code
from common.process import imports, pickles
from common.storage import atomic
from common.storage.run_folder import RunFolder
from launch.local import data_files

_log = logging.getLogger(__name__)

_MOST_NAMED = 5
_MAKERS = {"make", "make_vec"}
_ENTRY_POINT = re.compile(r"([\w.]+):[\w.]+")
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class Sent:
    """What the pickles among the `--imports` hold, and the files that their environment reads."""

    def __init__(self, names: Sequence[str]) -> None:
        several = [
            registrations.read(name) for name in names if name.endswith(registrations.SUFFIX)
        ]
        self._registered = registrations.joined(several) if several else None
        self._files: dict[str, str] = {}

    @contextlib.contextmanager
    def noting_files(self) -> Iterator[None]:
        """For the inspection of the environment."""
        with contextlib.ExitStack() as stack:
            if self._registered:
                self._files = stack.enter_context(data_files.read_by_children())
            yield

    def checked(self, config: Config, folder: RunFolder, *, allow_changes: bool) -> dict[str, str]:
        """Its fingerprints, unless they are not those of the run in `folder`."""
        new = fingerprints(self._registered, config) | self._files if self._registered else {}
        if allow_changes or not new or not folder.record_file.exists():
            return new
        old = folder.fingerprints()
        if not old and folder.registrations_file.exists():  # It is from a release that stored none.
            old = fingerprints(registrations.read(str(folder.registrations_file)), config)
        if not old and config.env.id.startswith(env_ids.FUNCTION_PREFIX):
            _log.warning("%s has no record of its function, so this one is taken for it.", folder)
        if changed := imports.changed(old, new):
            raise UsageError(
                f"The code or the data in {' and '.join(changed[:_MOST_NAMED])} has changed since "
                f"{folder} last ran, so its results and its experience may no longer hold. Pick a "
                "new root_dir, or pass --allow_changed_imports to go on all the same."
            )
        return new

    def keep(self, folder: RunFolder) -> None:
        """A Python caller's own file is gone when the call returns."""
        if self._registered and imports.has_registrations() and folder.uri is None:
            atomic.write_file(folder.registrations_file, self._registered.to_bytes(), private=True)


def fingerprints(registered: registrations.Registrations, config: Config) -> dict[str, str]:
    """A digest of each part that the run uses, and of the user's modules behind those."""
    target = config.env.id.removeprefix(registries.OLD_PREFIX)
    specs = {spec.fields["id"]: spec for spec in registered.specs}
    unused = {name: spec.entry for name, spec in specs.items()} | registered.environments
    others, folders = unused.keys() - {target}, [*registered.paths, *sys.path]
    parts = {key: _contents(part) for key, part in registered.objects.items()} | _agents(
        registered, config
    )
    # An environment may make others by their ids, which may also come as its arguments.
    words = {*_words(config.env.kwargs), *_words(config.eval.env_kwargs)}
    wanted, unread, seen = {target} & unused.keys(), list(parts.values()), set[str]()
    while wanted or unread:
        for name in wanted:
            contents = parts[f"the environment {name}"] = _contents(unused.pop(name))
            if name not in registered.environments:
                contents.digest += repr(sorted(specs[name].fields.items()))
            unread.append(contents)
        words |= {word for contents in unread for word in contents.words}
        modules = {module for contents in unread for module in _modules(contents)} - seen
        seen |= modules
        sources = {f"the module {m}": c for m in modules if (c := _of_module(m, folders))}
        parts |= sources
        unread, wanted = list(sources.values()), words & unused.keys()
        if not unread and words & _MAKERS and words.isdisjoint(others):
            # It makes one whose id it computes, and that may be any of the user's.
            wanted |= {
                name for name in unused if _is_users(name, specs.get(name), registered, folders)
            }
    return {name: hashlib.sha256(each.digest.encode()).hexdigest() for name, each in parts.items()}


def _agents(registered: registrations.Registrations, config: Config) -> dict[str, pickles.Contents]:
    """The registered ones that the config picks."""
    picked = {"algorithm": config.algorithm.name, "network": config.algorithm.network}
    return {
        f"the {kind} {name}": contents
        for contents in map(_contents, registered.agents)
        for kind, name in picked.items()
        if {f"register_{kind}", name.casefold()} <= set(map(str.casefold, contents.words))
    }


def _contents(part: bytes) -> pickles.Contents:
    try:
        return pickles.read(part)
    except Exception:  # It is damaged, or is built in a way of its own. Then only its bytes tell.
        return pickles.Contents(hashlib.sha256(part).hexdigest())


def _words(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | Mapping):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _words(each)


def _modules(contents: pickles.Contents) -> Iterator[str]:
    """With their packages, which an import runs too."""
    entry_points = filter(None, map(_ENTRY_POINT.fullmatch, contents.words))
    for module in [*contents.modules, *(match[1] for match in entry_points)]:
        names = module.split(".")
        yield from (".".join(names[:end]) for end in range(1, len(names) + 1))


def _is_users(
    name: str,
    spec: registrations.Spec | None,
    registered: registrations.Registrations,
    folders: Sequence[str],
) -> bool:
    if name in registered.environments:
        return not name.startswith(env_ids.FUNCTION_PREFIX)  # That is another run's.
    if spec is None or spec.stock:
        return False
    tops = {module.partition(".")[0] for module in _modules(_contents(spec.entry))}
    return "cloudpickle" in tops or any(_source(top, folders) for top in tops)


def _of_module(module: str, folders: Sequence[str]) -> pickles.Contents | None:
    """A pickle only names a module's functions and classes, so its source stands for them."""
    if (file := _source(module, folders)) is None:
        return None
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # It is compiled, or is for a newer Python.
        return pickles.Contents(hashlib.sha256(file.read_bytes()).hexdigest())
    contents = pickles.Contents()
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            del node.body[0]
        contents.modules.update(_imported(node, package))
        word = node.value if isinstance(node, ast.Constant) else getattr(node, "attr", None)
        contents.words.update([word] if isinstance(word, str) else [])
    contents.digest = ast.dump(tree)
    return contents


def _imported(node: ast.AST, package: str) -> Iterable[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    above = package.rsplit(".", node.level - 1)[0] if node.level else ""
    module = ".".join(filter(None, [above, node.module]))
    return [f"{module}.{alias.name}" for alias in node.names]  # Each may be a module itself.


def _source(module: str, folders: Sequence[str]) -> Path | None:
    """A module's file, if it is neither installed nor Chorus's. Nothing is imported."""
    top, *inner = module.split(".")
    if not top.isidentifier() or top == "__main__" or top in sys.stdlib_module_names:
        return None
    find = importlib.machinery.PathFinder.find_spec
    spec = find(top, [each for each in folders if Path(each).resolve() != user_code.OUR_ROOT])
    if spec is None and top not in ("chorus", *user_code.OUR_NAMES):
        spec = importlib.util.find_spec(top)  # An editable install has a finder of its own.
    for name in inner:
        spec = spec and find(name, list(spec.submodule_search_locations or ()))
    if spec is None or not spec.origin or not (file := Path(spec.origin)).is_file():
        return None
    return None if any(part.endswith("-packages") for part in file.parts) else file
