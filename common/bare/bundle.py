"""What a Python caller has registered or given as objects, as a file that `--imports` takes.

Each part is a pickle of its own, so that a process runs only the parts that it needs.
"""

import contextlib
import dataclasses
import functools
import io
import pickle
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..base.errors import UsageError
from . import generators, registries

NAME, SUFFIX, FORMAT = "registered.pickle", ".pickle", 1
_objects: dict[str, Any] = {}  # Those of env.kwargs, each as a call that gives it.


@dataclasses.dataclass
class Spec:
    """An id from the registry of `gymnasium` or `gym`."""

    library: str
    fields: dict[str, Any]  # Plain arguments of `register`.
    entry: bytes  # The entry point, its kwargs and any added wrappers.
    stock: bool  # Whether the library's own code makes it.


@dataclasses.dataclass
class Bundle:
    python: tuple[int, int]
    gymnasium: str
    paths: list[str]  # The caller's own folders on sys.path.
    target: str  # The id that is trained or scored.
    specs: list[Spec]
    environments: dict[str, bytes]  # Each call of `chorus.register_environment`.
    objects: dict[str, bytes]
    agents: list[bytes]  # Each call of `chorus.register_network` and `register_algorithm`.

    def to_bytes(self) -> bytes:
        return pickle.dumps({"format": FORMAT, **dataclasses.asdict(self)})

    def environment_parts(self) -> list[bytes]:
        own = [spec.entry for spec in self.specs if not spec.stock]
        return [*own, *self.environments.values(), *self.objects.values()]


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError


def read(name: str) -> Bundle:
    """Runs none of its code."""
    path = Path(name).expanduser()
    if not path.is_file():
        raise UsageError(f"--imports: there is no file {name}.")
    try:
        data = _DataOnly(io.BytesIO(path.read_bytes())).load()
        if data.pop("format") > FORMAT:
            raise UsageError(f"--imports: {name} is from a newer Chorus. Upgrade Chorus.")
        return Bundle(**data | {"specs": [Spec(**each) for each in data["specs"]]})
    except (pickle.UnpicklingError, EOFError, AttributeError, LookupError, TypeError, ValueError):
        raise UsageError(
            f"--imports: {name} is damaged, or is not the {NAME} that chorus.train writes. From "
            "Python, give chorus.train or chorus.evaluate the environment's function instead."
        ) from None


def joined(bundles: Sequence[Bundle]) -> Bundle:
    """One that does what loading them in turn does."""
    specs = {(spec.library, spec.fields["id"]): spec for each in bundles for spec in each.specs}
    return dataclasses.replace(
        bundles[-1],
        paths=list(dict.fromkeys(path for each in bundles for path in each.paths)),
        specs=list(specs.values()),
        environments={name: part for each in bundles for name, part in each.environments.items()},
        objects={key: part for each in bundles for key, part in each.objects.items()},
        agents=list(dict.fromkeys(part for each in bundles for part in each.agents)),
    )


def add_paths(bundle: Bundle) -> None:
    sys.path += [each for each in bundle.paths if each not in sys.path]


def register_environments(bundle: Bundle) -> bool:
    """Says whether anything was new here."""
    add_paths(bundle)
    added = [_add(spec, bundle) for spec in bundle.specs]
    for name, part in bundle.environments.items():
        # What the target does not need may not load here, as on another version of Python.
        with contextlib.suppress(*[UsageError] * (name != bundle.target)):
            unpickle(part, f"The environment {name}", bundle)()
    for key, part in bundle.objects.items():
        _objects[key] = functools.cache(functools.partial(unpickle, part, key, bundle))
    return any([*added, bundle.environments, bundle.objects])


def find_object(key: str) -> Any:
    if key not in _objects:
        raise UsageError(
            f"{key[:100]} is an object that was given to chorus.train, and is no part of a config. "
            f"Give it again from Python, or pass the run's {NAME} to --imports, if you trust it."
        )
    return _objects[key]()


def unpickle(part: bytes, what: str, bundle: Bundle) -> Any:
    ours, theirs = (".".join(map(str, each[:2])) for each in (sys.version_info, bundle.python))
    if ours != theirs and b"cloudpickle" in part:
        raise UsageError(
            f"{what} is pickled code of Python {theirs}, which env_python's {ours} cannot load. "
            "Define it in a file that registers it, and name that in `imports`."
        )
    try:
        with generators.noted():
            return pickle.loads(part)
    except Exception as error:
        raise UsageError(
            f"{what} cannot be loaded by {sys.executable} ({type(error).__name__}: {error}). "
            "Install what it needs there, or define it in a file and name that in `imports`."
        ) from None


def _add(spec: Spec, bundle: Bundle) -> bool:
    name = spec.fields["id"]
    try:
        known = registries.specs(spec.library)
    except ImportError:
        return False
    library = sys.modules[spec.library]
    if spec.stock and library.__version__ != bundle.gymnasium and name != bundle.target:
        return False
    if spec.stock or name == bundle.target:
        entry, kwargs, more = unpickle(spec.entry, f"The environment {name}", bundle)
    else:
        entry, kwargs, more = functools.partial(_make_late, spec, bundle), {}, {}
    fields = {**spec.fields, "entry_point": entry, "kwargs": kwargs, **more}
    if spec.stock and name in known:
        same = all(repr(getattr(known[name], key)) == repr(fields[key]) for key in fields)
        if same or library.__version__ != bundle.gymnasium:
            return False
    with _quietly():
        library.register(**fields)
    return True


def _make_late(spec: Spec, bundle: Bundle, /, **kwargs: Any) -> Any:
    """Loading every id's code at the start would import all that the caller has."""
    with _quietly():
        entry, own, more = unpickle(spec.entry, f"The environment {spec.fields['id']}", bundle)
        make = registries.creator(entry)
    env = make(**{**own, **kwargs})
    for wrapper in more.get("additional_wrappers", ()):
        env = registries.creator(wrapper.entry_point)(env=env, **wrapper.kwargs)
    return env


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")
        yield
