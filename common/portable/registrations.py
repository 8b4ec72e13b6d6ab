"""What a Python caller has registered or given as objects, as a file that `--imports` takes.

Each part is a pickle of its own, so that a process runs only the parts that it needs.
"""

import contextlib
import dataclasses
import functools
import importlib
import io
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..base.errors import UsageError
from . import generators, redaction, registries, stub, tags

NAME, SUFFIX, FORMAT = "registered.pickle", ".pickle", 1
# The pickles of earlier releases may name these. An environment that was made before it was pickled
# does, and so does the entry point of one that was registered.
_MOVED = {f"common.bare.{name}": f"common.portable.{name}" for name in ("games", "registries")}
_objects: dict[str, Any] = {}  # Those of env.kwargs, each as a call that gives it.


@dataclasses.dataclass
class Spec:
    """An id from the registry of `gymnasium` or `gym`."""

    library: str
    fields: dict[str, Any]  # Plain arguments of `register`.
    entry: bytes  # The entry point, its kwargs and any added wrappers.
    stock: bool  # Whether the library's own code makes it.


@dataclasses.dataclass
class Registrations:
    python: tuple[int, int]
    gymnasium: str
    paths: list[str]  # The caller's own folders on sys.path.
    target: str  # The id that is trained or scored.
    specs: list[Spec] = dataclasses.field(default_factory=list)
    # Calls of `chorus.register_environment`, by name.
    environments: dict[str, bytes] = dataclasses.field(default_factory=dict)
    objects: dict[str, bytes] = dataclasses.field(default_factory=dict)  # Those of env.kwargs.
    # Calls of `chorus.register_network` and `register_algorithm`.
    agents: list[bytes] = dataclasses.field(default_factory=list)
    # What those parts import.
    environment_modules: set[str] = dataclasses.field(default_factory=set)
    agent_modules: set[str] = dataclasses.field(default_factory=set)

    def to_bytes(self) -> bytes:
        return pickle.dumps({"format": FORMAT, **dataclasses.asdict(self)})


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("cloudpickle") and name == "subimport":  # It stands for a module.
            return lambda module: importlib.import_module(current_name(module))
        return super().find_class(current_name(module), name)


def current_name(module: str) -> str:
    """For a module that a stored pickle names."""
    return _MOVED.get(module, module)


def read(name: str) -> Registrations:
    """Runs none of its code."""
    path = Path(name).expanduser()
    if not path.is_file():
        raise UsageError(f"--imports: there is no file {name}.")
    try:
        data = _DataOnly(io.BytesIO(path.read_bytes())).load()
        if data.pop("format") > FORMAT:
            raise UsageError(f"--imports: {name} is from a newer Chorus. Upgrade Chorus.")
        return Registrations(**data | {"specs": [Spec(**each) for each in data["specs"]]})
    except (pickle.UnpicklingError, EOFError, AttributeError, LookupError, TypeError, ValueError):
        raise UsageError(
            f"--imports: {name} is damaged, or is not the {NAME} that chorus.train writes. From "
            "Python, give chorus.train or chorus.evaluate the environment's function instead."
        ) from None


def joined(several: Sequence[Registrations]) -> Registrations:
    """One in which the later of two parts with the same name wins."""
    specs: dict[tuple[str, str], Spec] = {}
    environments: dict[str, bytes] = {}
    for each in several:
        for spec in each.specs:
            specs[spec.library, spec.fields["id"]] = spec
            if not spec.stock:
                environments.pop(spec.fields["id"], None)
        environments |= each.environments
    return dataclasses.replace(
        several[-1],
        paths=list(dict.fromkeys(path for each in several for path in each.paths)),
        specs=list(specs.values()),
        environments=environments,
        objects={key: part for each in several for key, part in each.objects.items()},
        agents=list(
            reversed(dict.fromkeys(a for each in several[::-1] for a in each.agents[::-1]))
        ),
        environment_modules={name for each in several for name in each.environment_modules},
        agent_modules={name for each in several for name in each.agent_modules},
    )


def add_paths(registered: Registrations) -> None:
    sys.path += [each for each in registered.paths if each not in sys.path]


def register_environments(registered: Registrations) -> bool:
    """Says whether anything was new here."""
    add_paths(registered)
    added = [_add(spec, registered) for spec in registered.specs]
    for name, part in registered.environments.items():
        if name in stub.environments and _needs_other_python(part, registered):
            continue  # The --imports have registered it here too.
        # What the target does not need may not load here, as on another version of Python.
        with contextlib.suppress(*[UsageError] * (name != registered.target)):
            unpickle(part, f"The environment {name}", registered)()
    for key, part in registered.objects.items():
        _objects[key] = functools.cache(functools.partial(_load_object, part, key, registered))
    return any([*added, registered.environments, registered.objects])


def _load_object(part: bytes, key: str, registered: Registrations) -> Any:
    redaction.note_object(key, value := unpickle(part, key, registered))
    return tags.with_variables(value)


def find_object(key: str) -> Any:
    if key not in _objects:
        raise UsageError(
            f"{key[:100]} is an object that was given to chorus.train, and is no part of a config. "
            f"Give it again from Python, or pass the run's {NAME} to --imports, if you trust it."
        )
    return _objects[key]()


def unpickle(part: bytes, what: str, registered: Registrations) -> Any:
    if _needs_other_python(part, registered):
        ours, theirs = (
            ".".join(map(str, each[:2])) for each in (sys.version_info, registered.python)
        )
        raise UsageError(
            f"{what} is pickled code of Python {theirs}, which env_python's {ours} cannot load. "
            "Define it in a file that registers it, and name that in `imports`."
        )
    try:
        with contextlib.suppress(pickle.UnpicklingError):  # Plain data is quick to load.
            return _DataOnly(io.BytesIO(part)).load()
        with generators.noted(), registries.pins_kept():
            return _Unpickler(io.BytesIO(part)).load()
    except Exception as error:
        cause = f"{type(error).__name__}: {redaction.clean(str(error))}"
        raise UsageError(
            f"{what} cannot be loaded by {sys.executable} ({cause}). "
            "Install what it needs there, or define it in a file and name that in `imports`."
        ) from None


def _needs_other_python(part: bytes, registered: Registrations) -> bool:
    """Whether it holds byte code of another version of Python."""
    return sys.version_info[:2] != tuple(registered.python) and b"cloudpickle" in part


def _add(spec: Spec, registered: Registrations) -> bool:
    name = spec.fields["id"]
    try:
        known = registries.specs(spec.library)
    except ImportError:
        return False
    other_version = sys.modules[spec.library].__version__ != registered.gymnasium
    if name in known and _needs_other_python(spec.entry, registered):
        return False  # The --imports have registered it here too.
    if spec.stock and other_version and (name != registered.target or name in known):
        return False
    # Atari's ids are told from a user's by their entry point and kwargs, so those stay as they are.
    if spec.stock or name == registered.target or b"ale_py.env:" in spec.entry:
        entry, kwargs, more = unpickle(spec.entry, f"The environment {name}", registered)
    else:
        entry, kwargs, more = functools.partial(_make_late, spec, registered), {}, {}
    fields = {**spec.fields, "entry_point": entry, "kwargs": kwargs, **more}
    old = known[name] if spec.stock and name in known else None
    if old and all(repr(getattr(old, key)) == repr(value) for key, value in fields.items()):
        return False
    registries.pin(spec.library, fields)
    return True


def _make_late(spec: Spec, registered: Registrations, /, **kwargs: Any) -> Any:
    """Loading every id's code at the start would import all that the caller has."""
    entry, defaults, more = unpickle(spec.entry, f"The environment {spec.fields['id']}", registered)
    env = registries.creator(entry or more["vector_entry_point"])(**{**defaults, **kwargs})
    for wrapper in more.get("additional_wrappers", ()):
        env = registries.creator(wrapper.entry_point)(env=env, **wrapper.kwargs)
    return env
