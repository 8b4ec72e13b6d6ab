"""Runs the user's `--imports`: the only way that code gets into a run.

Code runs in this process if it can. Environments go to a worker in a new Python if `--env_python`
is given, or if they import a module of the user's that has one of our names.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from common.base.errors import UsageError
from common.portable import registrations, user_code
from common.process import interpreter, needs, runtime

# The first release gave a run that began in Python a digest by this name. It told nothing.
_EMPTY_DIGESTS = {"chorus_session"}
_IF_MISSING = "If it needs another virtual environment, give that one as --env_python."
_OURS_FIRST: Any = user_code.Finder(lambda: [user_code.OUR_ROOT])
_has_registrations = False


def load(
    names: Sequence[str], env_python: str | None = None, *, environments: bool = True
) -> dict[str, str]:
    """Imports each module or file. Returns a digest, by module, of the user's code that it ran.

    A process that makes no `environments` starts no worker.
    """
    global _has_registrations
    if _OURS_FIRST not in sys.meta_path:
        sys.meta_path.insert(0, _OURS_FIRST)
    python = interpreter.find(env_python) if env_python and environments else sys.executable
    on_path = [Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    search, in_worker, _has_registrations = needs.clashing(on_path), [], False
    digests: dict[str, str] = {}
    for name in filter(None, map(str.strip, names)):
        with _no_tensorflow_ops(name):
            if name.endswith(registrations.SUFFIX):
                registered = registrations.read(name)
                search += needs.clashing(map(Path, registered.paths))
                apart = _load_pickle(registered, bool(env_python), environments)
            else:
                here, apart = _places(name, search, bool(env_python))
                digests |= user_code.load(name, _IF_MISSING) if here else {}
        in_worker += [name] * apart
    plan = interpreter.Plan(python, in_worker, list(map(str, search)), bool(env_python))
    loaded = interpreter.use(plan if environments and (in_worker or env_python) else None)
    _has_registrations |= loaded["registered"]
    return digests | loaded["digests"]


def has_registrations() -> bool:
    """Whether a pickle that was loaded held anything that Chorus would not know without it."""
    return _has_registrations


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
    needed = needs.of_module(module, folder, search)
    if needed.agents and needed.clashes:
        raise _clash(name, needed.clashes[0])
    if needed.agents:
        return True, other_python and needed.environments
    apart = other_python or bool(needed.clashes)
    return not apart, apart


def _load_pickle(
    registered: registrations.Registrations, other_python: bool, environments: bool
) -> bool:
    """Says whether its environments are left to a worker."""
    global _has_registrations
    folders = list(map(Path, registered.paths))
    clash = bool(needs.clashing(folders))
    if clash and (clashes := needs.of_modules(registered.agent_modules, folders).clashes):
        raise _clash("The Python caller", clashes[0])
    apart = other_python or (
        clash and bool(needs.of_modules(registered.environment_modules, folders).clashes)
    )
    registrations.add_paths(registered)
    for part in registered.agents:
        registrations.unpickle(part, "A registered network or agent", registered)()
        _has_registrations = True
    if environments and not apart:
        _has_registrations |= registrations.register_environments(registered)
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
