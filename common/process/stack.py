"""Refusing to start when a later install has broken TensorFlow, Reverb or TF-Agents."""

import io
import shlex
import sys
from collections.abc import Callable, Iterator
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from common.base.errors import ChorusError, UsageError
from common.process import children, signals

_STACK = ("tensorflow", "dm-reverb", "tf-agents")
# TF-Agents pins both, and many installs move them. Chorus works with any later version.
_FREE = ("typing-extensions", "pygame")


def check(load: Callable[[], object]) -> None:
    """Refuses if a requirement is unmet and `load` then fails in a child.

    Versions alone do not decide: many that pip warns of work.
    """
    if not (problems := dict(_unmet())):
        return

    def load_quietly() -> None:
        # Reverb prints advice that is wrong here, and a notebook would show each printed error.
        sys.stdout = sys.stderr = io.StringIO()
        sys.excepthook = sys.__excepthook__
        load()

    try:
        children.call_in_child("chorus-stack", load_quietly, signals.check)
    except ChorusError:
        mend = shlex.join(["pip", "install", *problems])
        raise UsageError(
            f"TensorFlow, Reverb or TF-Agents no longer loads: {'; '.join(problems.values())}.\n"
            f"Run `{mend}`. If your environment needs other versions, install it in a separate "
            "virtual environment, and give that one's Python as --env_python=PATH."
        ) from None


def is_the_tpus() -> bool:
    """Whether this is requirements-tpu.lock's stack, which setup.py does not describe."""
    return _version("dm-reverb-nightly") is not None and _version("tf-keras") is not None


def _unmet() -> Iterator[tuple[str, str]]:
    """Each requirement that is not met, as pip takes it, and a sentence about it."""
    wrong: set[str] = set()  # What a wrong version of the stack requires is beside the point.
    for parent in ("chorus-rl", *_STACK):
        if parent in wrong or _version(parent) is None:
            continue
        for requirement in map(Requirement, metadata.requires(parent) or ()):
            name, marker = canonicalize_name(requirement.name), requirement.marker
            matters = name in _STACK if parent == "chorus-rl" else name not in _FREE
            if not matters or (marker and not marker.evaluate({"extra": ""})):
                continue
            version = _version(name)
            broken = [
                str(clause)
                for clause in requirement.specifier
                if version is None or not clause.contains(version, prereleases=True)
            ]
            if broken or version is None:
                wrong.add(name)
                needed = name + ",".join(sorted(broken))
                state = f"{version} is installed" if version else "is not installed"
                yield needed, f"{name} {state}, but {parent} {_version(parent)} needs {needed}"


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
