"""The networks and algorithms that the user's `--imports` have registered in this process."""

from collections.abc import Callable
from typing import Any

from common.base.errors import UsageError, suggest

BUILT_IN_NETWORKS = ("auto", "flat")
SMALL_CONVOLUTIONS = ("small", "motion")
HINT = "For one of your own, give every role the file that registers it, with --imports."

networks: dict[str, Callable[[Any], Any]] = {}
algorithms: dict[str, Any] = {}


def network(name: str) -> Callable[[Any], Any]:
    if name not in networks:
        advice = suggest(name, [*BUILT_IN_NETWORKS, *networks])
        raise UsageError(f"Unknown network {name[:100]!r}. {advice} {HINT}")
    return networks[name]
