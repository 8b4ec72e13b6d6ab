"""Packs what the caller has registered into a bundle, for the processes of a run."""

import contextlib
import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium

from chorus import registering
from common.bare import bundle, registries
from common.base.errors import UsageError

_FIELDS = ("id", "reward_threshold", "nondeterministic", "max_episode_steps", "order_enforce")


def pack(target: str, objects: Mapping[str, Any], environments: Mapping[str, Any]) -> bytes:
    """`target` is the id that is needed. Others are sent if they can be, as it may make them.

    `environments` holds calls of `register_environment`, by name.
    """
    packed = {}
    for name, call in environments.items():
        with contextlib.suppress(*[UsageError] * (name != target)):
            packed[name] = _pickled(call, f"The environment {name}")
    agents = [
        _pickled(call, f"The {kind} {name}")
        for (kind, name), call in registering.calls.items()
        if kind != "environment"
    ]
    return bundle.Bundle(
        python=sys.version_info[:2],
        gymnasium=gymnasium.__version__,
        paths=list(_own_paths()),
        target=target.removeprefix(registries.OLD_PREFIX),
        specs=list(_specs(target.removeprefix(registries.OLD_PREFIX))),
        environments=packed,
        objects={key: _pickled(value, key) for key, value in objects.items()},
        agents=agents,
    ).to_bytes()


def registered_environments() -> dict[str, Any]:
    return {name: call for (kind, name), call in registering.calls.items() if kind == "environment"}


def _specs(target: str) -> Iterator[bundle.Spec]:
    for library in ("gymnasium", *["gym"] * ("gym" in sys.modules)):
        for name, spec in list(registries.specs(library).items()):
            entry = spec.entry_point
            home = entry if isinstance(entry, str) else getattr(entry, "__module__", None)
            stock = str(home).startswith(f"{library}.envs")
            if ("environment", name) in registering.calls or (
                stock and library == "gym" and name != target
            ):
                continue
            wrappers = getattr(spec, "additional_wrappers", ())
            more = {"additional_wrappers": wrappers} if wrappers else {}
            with contextlib.suppress(*[UsageError] * (name != target)):
                part = _pickled((entry, spec.kwargs, more), f"The environment {name}")
                fields = {key: _plain(getattr(spec, key)) for key in _FIELDS}
                yield bundle.Spec(library, fields, part, stock)


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def _own_paths() -> Iterator[str]:
    """Not this interpreter's libraries, which would not suit an `env_python`."""
    library = Path(os.__file__).parent
    for each in map(Path, map(os.path.abspath, sys.path)):
        installed = each.name in ("site-packages", "dist-packages") and each.is_relative_to(
            sys.prefix
        )
        if each.exists() and not installed and not each.is_relative_to(library):
            yield str(each)


def _pickled(value: Any, what: str) -> bytes:
    try:
        return cloudpickle.dumps(value, pickle.DEFAULT_PROTOCOL)
    except Exception as error:
        raise UsageError(
            f"{what} cannot be sent to the run's processes ({error}). Move it to a file that "
            "registers it, and name that in `imports`."
        ) from None
