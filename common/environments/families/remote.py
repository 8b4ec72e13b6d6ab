"""Whatever is registered in a worker of another Python."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from common.base.errors import UsageError
from common.config import env_ids
from common.environments.families import Family
from common.environments.remote import RemoteEnv, RemoteVector
from common.process import interpreter


def locate(name: str) -> tuple[str, Family]:
    """The exact id, and its family."""
    prefix = name.rpartition(":")[0]
    if prefix not in ("", "gym", "pettingzoo") or env_ids.surely_atari(name.removeprefix("gym:")):
        raise _not_served(name, prefix if prefix != "gym" else "")
    entry = interpreter.worker().call("find", name)
    if entry["entry_point"].startswith(("ale_py", "gym.envs.atari")):
        raise _not_served(name, "")
    return entry["id"], _STOCK if entry["entry_point"].startswith("gymnasium.envs.") else FAMILY


def _not_served(name: str, prefix: str) -> UsageError:
    return UsageError(
        f"--env_python does not serve {prefix or 'Atari'} environments such as {name[:100]}, which "
        "Chorus prepares itself. Leave it out."
    )


def parameters(name: str) -> Collection[str]:
    return interpreter.worker().call("parameters", name)


def has_both_forms(name: str, kwargs: Mapping[str, Any]) -> bool:
    return interpreter.worker().call("has_both_forms", name, dict(kwargs))


FAMILY = Family(
    str,
    RemoteEnv,
    make_vector=RemoteVector,
    has_both_forms=has_both_forms,
    parameters=parameters,
    users_own=True,
    remote=True,
)
_STOCK = dataclasses.replace(FAMILY, users_own=False)
