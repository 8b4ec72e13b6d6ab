"""What the first release's `chorus.train` made of `env.kwargs`, which its runs still hold."""

import contextlib
from collections.abc import Mapping
from typing import Any

from common import settings
from common.base.errors import UsageError
from common.portable import bundle, tags


def kept(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The stored values that the same call stored then. With them, the run goes on as it began."""
    found: dict[str, Any] = {}
    for key in given.keys() & stored.keys():
        with contextlib.suppress(UsageError):
            tagged = tags.any_in(given[key]) and not tags.any_in(given[key], [tags.ENV])
            if tagged and not tags.any_in(stored[key]):
                then = _converted(tags.decode(given[key], bundle.find_object))
                found |= {key: stored[key]} if then == stored[key] else {}
    return found


def _converted(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _converted(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_converted, value))
    if value is None:
        return settings.NONE
    if not isinstance(value, bool | int | float | str):
        return value if hasattr(value, "isoformat") else NotImplemented
    return value
