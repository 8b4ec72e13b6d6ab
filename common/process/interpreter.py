"""The Python in which the user's environments run, where that cannot be this process.

Each process that needs a worker there starts its own, and starts another when that one has died.
"""

import contextlib
import dataclasses
import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.base.errors import UsageError
from common.process.worker import Died, Worker, spawn

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    python: str
    names: Sequence[str]  # The --imports that run there.
    search: Sequence[str] = ()  # More folders of the user's, which hold modules with our names.
    chosen: bool = True  # By --env_python. If not, it serves only the ids that `names` register.


# Like the registries of environments, these belong to the process.
_plan: Plan | None = None
_worker: Worker | None = None
_loaded: dict[str, Any] = {}
_starts = 0


def find(text: str) -> str:
    """The program that --env_python names. A link is kept, as it makes a virtual environment."""
    path = Path(text).expanduser()
    program = shutil.which(f"{path}/bin/python" if path.is_dir() else os.path.expanduser(text))
    if program is None:
        raise UsageError(
            f"--env_python: there is no Python at {text}. Give the program, like .venv/bin/python, "
            "or its virtual environment's folder."
        )
    return os.path.abspath(program)


def use(plan: Plan | None) -> dict[str, Any]:
    """Loads the user's code there. Returns its `digests`, and the `ids` that it registered."""
    global _plan, _loaded
    stop()
    _plan, _loaded = plan, {"digests": {}, "ids": [], "registered": False}
    if plan is not None:
        try:
            _loaded = _start(plan)[1]
        except Died as error:
            raise UsageError(f"--imports: {error}") from None
        stop()  # This process may never make an environment.
    return _loaded


def is_planned() -> bool:
    return _plan is not None


def is_chosen() -> bool:
    return _plan is not None and _plan.chosen


def serves(env_id: str) -> bool:
    ids = (each.casefold() for each in _loaded.get("ids", ()))
    return is_chosen() or env_id.removeprefix("gym:").casefold() in ids


def worker() -> Worker:
    if _worker is not None:
        with contextlib.suppress(Died):
            _worker.call("ping")
            return _worker
    assert _plan is not None
    new, loaded = _start(_plan)
    if edited := sorted(dict(_loaded["digests"].items() - loaded["digests"].items())):
        _log.warning(
            "The --imports code (%s) was edited after this command began. Environments that start "
            "from now on run the new code.",
            ", ".join(edited),
        )
    return new


def worker_number() -> int:
    """How many workers were started before the present one."""
    return _starts - 1


def tell(method: str) -> Any:
    """Calls this process's worker, if it has one."""
    with contextlib.suppress(Died):
        return _worker.call(method) if _worker is not None else None


def stop() -> None:
    global _worker
    if _worker is not None:
        _worker.kill()
    _worker = None


def _start(plan: Plan) -> tuple[Worker, dict[str, Any]]:
    global _worker, _starts
    _starts += 1
    _worker = new = spawn(plan.python)
    try:
        advice = f"It ran in {plan.python}." * plan.chosen
        return new, new.call("load", list(plan.names), list(plan.search), advice)
    except BaseException:
        stop()
        raise


def _after_fork() -> None:
    global _worker
    if _worker is not None:
        _worker.child.pipe.close()
    _worker = None


os.register_at_fork(after_in_child=_after_fork)
