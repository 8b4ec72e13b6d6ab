"""Runs the user's `--imports`: the only way that code gets into a run.

Code runs in this process if it can. Environments go to a bare worker if `--env_python` is given,
or if they import a module of the user's that has one of our names.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from common.base.errors import UsageError
from common.portable import bundle, user_code
from common.process import interpreter, needs, runtime

# The first release gave a run that began in Python a digest by this name. It told nothing.
_EMPTY_DIGESTS = {"chorus_session"}
_IF_MISSING = "If it needs another virtual environment, give that one as --env_python."
_OURS_FIRST: Any = user_code.Finder(lambda: [user_code.OUR_ROOT])
_bundled = False


def load(
    names: Sequence[str], env_python: str | None = None, *, environments: bool = True
) -> dict[str, str]:
    """Imports each module or file. Returns a digest, by module, of the user's code that it ran.

    A process that makes no `environments` starts no worker.
    """
    global _bundled
    if _OURS_FIRST not in sys.meta_path:
        sys.meta_path.insert(0, _OURS_FIRST)
    python = interpreter.find(env_python) if env_python and environments else sys.executable
    on_path = [Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    search, there, _bundled = needs.clashing(on_path), [], False
    digests: dict[str, str] = {}
    for name in filter(None, map(str.strip, names)):
        with _no_tensorflow_ops(name):
            if name.endswith(bundle.SUFFIX):
                held = bundle.read(name)
                search += needs.clashing(map(Path, held.paths))
                apart = _load_bundle(held, bool(env_python), environments)
            else:
                here, apart = _places(name, search, bool(env_python))
                digests |= user_code.load(name, _IF_MISSING) if here else {}
        there += [name] * apart
    plan = interpreter.Plan(python, there, list(map(str, search)), bool(env_python))
    loaded = interpreter.use(plan if environments and (there or env_python) else None)
    _bundled |= loaded["bundled"]
    return digests | loaded["digests"]


def has_bundled() -> bool:
    """Whether a bundle that was loaded held anything that Chorus would not know without it."""
    return _bundled


def watching() -> Callable[[], dict[str, str]]:
    """Gives digests of user code that loads from now on, here or in this process's worker."""
    here = user_code.watching()
    return lambda: here() | (interpreter.tell("late_digests") or {})


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The modules whose code differs."""
    return sorted(name for name in old.keys() & new.keys() if old[name] != new[name])


def added_or_gone(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted((old.keys() ^ new.keys()) - _EMPTY_DIGESTS)


def _places(name: str, search: Sequence[Path], other_python: bool) -> tuple[bool, bool]:
    """Whether it runs here, and whether it runs in a worker."""
    module, folder = user_code.locate(name)
    if not (other_python or search or needs.clashing([folder] if folder else [])):
        return True, False
    found = needs.of_module(module, folder, search)
    if found.agents and found.clashes:
        raise _clash(name, found.clashes[0])
    if found.agents:
        return True, other_python and found.environments
    apart = other_python or bool(found.clashes)
    return not apart, apart


def _load_bundle(held: bundle.Bundle, other_python: bool, environments: bool) -> bool:
    """Says whether its environments are left to a worker."""
    global _bundled
    folders = list(map(Path, held.paths))
    clash = bool(needs.clashing(folders))
    if clash and (found := needs.of_modules(held.agent_modules, folders).clashes):
        raise _clash("The Python caller", found[0])
    apart = other_python or (
        clash and bool(needs.of_modules(held.environment_modules, folders).clashes)
    )
    bundle.add_paths(held)
    for part in held.agents:
        bundle.unpickle(part, "A registered network or agent", held)()
        _bundled = True
    if environments and not apart:
        _bundled |= bundle.register_environments(held)
    return apart


def _clash(who: str, path: Path) -> UsageError:
    return UsageError(
        f"{who} registers a network or an agent, whose code imports your `{path.name}` in "
        f"{path.parent}. That code runs beside Chorus's own package of the name. Move it to a file "
        "of its own that does not import yours; environments may."
    )


@contextlib.contextmanager
def _no_tensorflow_ops(name: str) -> Iterator[None]:
    started_before = runtime.has_started()
    yield
    if runtime.has_started() and not started_before:
        raise UsageError(
            f"--imports: {name} runs TensorFlow ops while it is imported, which would hang the "
            "processes forked afterwards. Move them into the environment's constructor."
        )
