"""Lets the caller have modules named like our five top-level packages, such as a `common.py`.

On a clash, and only then, ours stand in `sys.modules` while our code runs, and theirs otherwise.
Nothing here may import from those packages.
"""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

_NAMES = ("actor", "common", "launch", "learner", "replay_server")
_ROOT = Path(__file__).resolve().parents[1]

_lock = threading.RLock()
_entered = False
_clashing: set[str] = set()
_set_aside: dict[str, ModuleType] = {}  # Our modules, while theirs are in place.


class _Finder:
    def __init__(self, names: Sequence[str], folder: Path) -> None:
        self._names, self._folder = names, folder

    def find_spec(self, name: str, *_: Any) -> Any:
        find = importlib.machinery.PathFinder.find_spec
        return find(name, [str(self._folder)]) if name in self._names else None


def prefer_ours() -> Any:
    """For good, in a process that is Chorus's own."""
    finder: Any = _Finder(_NAMES, _ROOT)
    sys.meta_path.insert(0, finder)
    return finder


def prefer_plain_folders() -> None:
    """Python would pass over the caller's `common/` for ours if it has no `__init__.py`."""
    for name in set(_NAMES) - sys.modules.keys():
        for folder in (Path(each).resolve() for each in sys.path):
            if folder == _ROOT or (folder / name / "__init__.py").exists():
                break
            if any((folder / name).glob("*.py")):
                finder: Any = _Finder([name], folder)
                sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), finder)
                break


@contextlib.contextmanager
def ours() -> Iterator[None]:
    """Keep it short, and call none of the caller's code inside: other threads see the swap too."""
    global _entered
    with _lock:
        _clashing.update(name for name in _NAMES if not _entered and _is_theirs(name))
        if _entered or not _clashing:
            yield
            return
        theirs, finder, _entered = _take_out(), prefer_ours(), True
        sys.modules.update(_set_aside)
        try:
            yield
        finally:
            _set_aside.update(_take_out())
            sys.modules.update(theirs)
            sys.meta_path.remove(finder)
            _entered = False


def _is_theirs(name: str) -> bool:
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        spec = importlib.util.find_spec(name)
        origin = spec.origin if spec else None
    return origin is None or os.path.realpath(origin) != str(_ROOT / name / "__init__.py")


def _take_out() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in _clashing]
    return {name: sys.modules.pop(name) for name in names}
