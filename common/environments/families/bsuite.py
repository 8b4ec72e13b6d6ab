"""`bsuite:ID`, as in `bsuite:catch/0`. The id fixes the task's settings."""

import contextlib
import io
from collections.abc import Mapping
from typing import Any

from common.environments import adapters
from common.environments.families import Family
from common.errors import UsageError, suggest


def resolve(name: str) -> str:
    from bsuite import sweep

    if name not in sweep.SETTINGS:
        firsts = [each for each in sweep.SETTINGS if each.endswith("/0")]
        raise UsageError(f"Unknown bsuite id {name[:100]!r}. {suggest(name, firsts)}")
    return name


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> adapters.FromTimeSteps:
    import bsuite

    with contextlib.redirect_stdout(io.StringIO()):  # It announces each one.
        return adapters.FromTimeSteps(bsuite.load_from_id(name, **kwargs))


FAMILY = Family(resolve, make, extra="bsuite", modules=("bsuite",))
