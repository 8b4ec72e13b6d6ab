"""Chorus's Python API. Importing it does not import TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

from chorus import namespace

if TYPE_CHECKING:
    from chorus.collecting import Collection, collect
    from chorus.comparing import Comparison, compare
    from chorus.evaluating import Evaluation, evaluate
    from chorus.loading import load_policy
    from chorus.policy import Policy
    from chorus.registering import (
        register_algorithm,
        register_environment,
        register_network,
        register_rule,
    )
    from chorus.training import Result, train
    from common.base.errors import ChorusError

__all__ = [
    "ChorusError",
    "Collection",
    "Comparison",
    "Evaluation",
    "Policy",
    "Result",
    "collect",
    "compare",
    "evaluate",
    "load_policy",
    "register_algorithm",
    "register_environment",
    "register_network",
    "register_rule",
    "train",
]

# Each loads on first use, which keeps the commands quick to start.
_HOMES = {
    "common.base.errors": ("ChorusError",),
    "chorus.collecting": ("Collection", "collect"),
    "chorus.comparing": ("Comparison", "compare"),
    "chorus.evaluating": ("Evaluation", "evaluate"),
    "chorus.loading": ("load_policy",),
    "chorus.policy": ("Policy",),
    "chorus.registering": (
        "register_algorithm",
        "register_environment",
        "register_network",
        "register_rule",
    ),
    "chorus.training": ("Result", "train"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names or home == f"chorus.{name}":
            with namespace.ours():
                module = importlib.import_module(home)
            globals()[name] = getattr(module, name) if name in names else module
            return globals()[name]
    raise AttributeError(f"module 'chorus' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


namespace.prefer_plain_folders()
