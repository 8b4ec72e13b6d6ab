"""Bounds on what is read from a file or from the server, far above any real use."""

from typing import Any

from common.base.errors import UsageError

CONFIG_BYTES = 1 << 20
COPIES = 4096  # Of the environment, in one actor.
STACKED_FRAMES = 64
NESTING = 16
SPACE_ELEMENTS = 1 << 24
SPACE_RANK = 8
SPACE_LEAVES = 256
SET_ITEMS, GRAPH_NODES = 1024, 256
INFO_KEYS, INFO_KEY_CHARACTERS = 64, 100
REPORT_BYTES = 1 << 16
DESCRIPTION_BYTES = 1 << 24
STATUS_BYTES = 1 << 22
ENDLESS_EPISODE_STEPS = 30_000  # That are scored of an episode which never ends.
DEMONSTRATION_BYTES = 128 << 20  # Of the logs that a learner keeps, to imitate them.
POOL_BYTES = 64 << 20  # Of the items that a learner keeps, to use them again.


def check_nesting(value: Any, what: str, depth: int = 0) -> None:
    """Refuses tables and lists nested deeper than NESTING."""
    if not isinstance(value, dict | list | tuple):
        return
    if depth >= NESTING:
        raise UsageError(f"{what} is nested more than {NESTING} levels deep. Flatten it.")
    for child in value.values() if isinstance(value, dict) else value:
        check_nesting(child, what, depth + 1)
