"""Packs what the caller has registered into one pickle, for the processes of a run."""

import contextlib
import dis
import io
import os
import pickle
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium

from chorus import registering
from common.base.errors import UsageError
from common.portable import registrations, registries

_FIELDS = ("id", "reward_threshold", "nondeterministic", "max_episode_steps", "order_enforce")


def registered(target: str, environments: Mapping[str, Any]) -> registrations.Registrations:
    """Every id, network and agent here. `environments` are the calls of `register_environment`.

    `target` is the id that is needed. Other ids are sent if they can be, since it may make them.
    """
    packed = for_call(target, environments, {})
    packed.specs = list(_specs(packed.target, packed.environment_modules))
    for (kind, name), call in list(registering.calls.items()):
        if kind != "environment":
            packed.agents.append(_pickled(call, f"The {kind} {name}", packed.agent_modules))
    return packed


def for_call(
    target: str, environments: Mapping[str, Any], objects: Mapping[str, Any]
) -> registrations.Registrations:
    """Only what one call was given."""
    target = target.removeprefix(registries.OLD_PREFIX)
    packed = registrations.Registrations(
        sys.version_info[:2], gymnasium.__version__, list(_caller_paths()), target
    )
    modules = packed.environment_modules
    for name, call in environments.items():
        with contextlib.suppress(*[UsageError] * (name != target)):
            packed.environments[name] = _pickled(call, f"The environment {name}", modules)
    packed.objects = {key: _pickled(value, key, modules) for key, value in objects.items()}
    return packed


def registered_environments() -> dict[str, Any]:
    calls = list(registering.calls.items())
    return {name: call for (kind, name), call in calls if kind == "environment"}


def _specs(target: str, modules: set[str]) -> Iterator[registrations.Spec]:
    for library in ("gymnasium", *["gym"] * ("gym" in sys.modules)):
        for name, spec in list(registries.specs(library).items()):
            entry = registries.entry_point(spec)
            home = str(entry if isinstance(entry, str) else getattr(entry, "__module__", None))
            stock = home.startswith(f"{library}.envs")
            unneeded = stock and library == "gym" and name != target
            if unneeded or ("environment", name) in registering.calls:
                continue
            wrappers = getattr(spec, "additional_wrappers", ())
            more = {"additional_wrappers": wrappers} if wrappers else {}
            vector = getattr(spec, "vector_entry_point", None)
            more |= {"vector_entry_point": vector} if vector else {}
            with contextlib.suppress(*[UsageError] * (name != target)):
                part = _pickled(
                    (spec.entry_point, spec.kwargs, more), f"The environment {name}", modules
                )
                modules.add(home.partition(":")[0])
                fields = {key: _plain(getattr(spec, key)) for key in _FIELDS}
                yield registrations.Spec(library, fields, part, stock)


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def _caller_paths() -> Iterator[str]:
    """Not this interpreter's libraries, which would not suit an `env_python`."""
    library = Path(os.__file__).parent
    for each in map(Path, map(os.path.abspath, sys.path)):
        installed = each.name.endswith("-packages") and each.is_relative_to(sys.prefix)
        if each.exists() and not installed and not each.is_relative_to(library):
            yield str(each)


class _Pickler(cloudpickle.Pickler):
    """Notes the modules that loading the pickle, or running its code, will import."""

    modules: set[str]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, type | types.FunctionType) and value.__module__ != "__main__":
            self.modules.add(str(value.__module__))
        elif isinstance(value, types.CodeType):
            steps = dis.get_instructions(value)
            self.modules.update(each.argval for each in steps if each.opname == "IMPORT_NAME")
            if "import_module" in value.co_names:
                self.modules.update(each for each in value.co_consts if isinstance(each, str))
        return super().reducer_override(value)


def _pickled(value: Any, what: str, modules: set[str]) -> bytes:
    pickler = _Pickler(buffer := io.BytesIO(), pickle.DEFAULT_PROTOCOL)
    pickler.modules = modules
    try:
        pickler.dump(value)
    except Exception as error:
        raise UsageError(
            f"{what} cannot be sent to the run's processes ({error}). Move it to a file that "
            "registers it, and name that in `imports`."
        ) from None
    return buffer.getvalue()
