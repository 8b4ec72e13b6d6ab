"""Refusing to start when a later install has broken TensorFlow, Reverb or TF-Agents."""

import dataclasses
import io
import shlex
import sys
from collections.abc import Callable
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from common.base.errors import ChorusError, UsageError
from common.process import children, signals

_STACK = ("tensorflow", "dm-reverb", "tf-agents")
# TF-Agents pins both, and many installs move them. Chorus works with any later version.
_FREE = ("typing-extensions", "pygame")


@dataclasses.dataclass(frozen=True)
class Unmet:
    """A package that is missing, or whose version is not one that another asks for."""

    package: str
    installed: str | None
    needed: str  # As pip takes it, like `numpy<2.0.0`.
    needed_by: str

    def __str__(self) -> str:
        found = f"{self.installed} is installed" if self.installed else "is not installed"
        return f"{self.package} {found}, but {self.needed_by} needs {self.needed}"


def check(load: Callable[[], object]) -> None:
    """Refuses if a requirement is unmet and `load` then fails in a child.

    Versions alone do not decide: many that pip warns of work.
    """
    if not (found := unmet()):
        return

    def load_quietly() -> None:
        # Reverb prints advice that is wrong here, and a notebook would show each printed error.
        sys.stdout = sys.stderr = io.StringIO()
        sys.excepthook = sys.__excepthook__
        load()

    try:
        children.call_in_child("chorus-stack", load_quietly, signals.check)
    except ChorusError:
        mend = shlex.join(["pip", "install", *(each.needed for each in found)])
        raise UsageError(
            f"TensorFlow, Reverb or TF-Agents no longer loads: {'; '.join(map(str, found))}.\n"
            f"Run `{mend}`. If your environment needs other versions, install it in a separate "
            "virtual environment, and give that one's Python as --env_python=PATH."
        ) from None


def is_the_tpus() -> bool:
    """Whether this is requirements-tpu.lock's stack, which setup.py does not describe."""
    return _version("dm-reverb-nightly") is not None and _version("tf-keras") is not None


def unmet() -> list[Unmet]:
    """Among the stack's packages, and the packages that they require."""
    wrong = _unmet_of("chorus-rl", lambda package: package in _STACK)
    # What a wrong version of the stack requires is beside the point.
    right = [name for name in _STACK if name not in {each.package for each in wrong}]
    return wrong + [
        each for name in right for each in _unmet_of(name, lambda package: package not in _FREE)
    ]


def _unmet_of(name: str, matters: Callable[[str], bool]) -> list[Unmet]:
    if (own := _version(name)) is None:
        return []
    found = []
    for wanted in map(Requirement, metadata.requires(name) or ()):
        package = canonicalize_name(wanted.name)
        if not matters(package) or (wanted.marker and not wanted.marker.evaluate({"extra": ""})):
            continue
        installed = _version(package)
        broken = [
            str(clause)
            for clause in wanted.specifier
            if installed is None or not clause.contains(installed, prereleases=True)
        ]
        if broken or installed is None:
            needed = package + ",".join(sorted(broken))
            found.append(Unmet(package, installed, needed, f"{name} {own}"))
    return found


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
