"""The optional parts of the installation."""

import importlib.util

from common.base.errors import UsageError


def missing(what: str, extra: str, otherwise: str = "") -> UsageError:
    advice = f"In Chorus's folder, run: pip install -c requirements.lock -e '.[{extra}]'"
    return UsageError(f"{what} needs an extra. {advice}{'. ' * bool(otherwise)}{otherwise}")


def require(what: str, extra: str, *modules: str, otherwise: str = "") -> None:
    if any(importlib.util.find_spec(module) is None for module in modules):
        raise missing(what, extra, otherwise)
