"""Copies of an environment's objects that are made only as far as they are read.

A method of a stand-in can change nothing but the stand-in. A full copy would take too long, and
many simulators allow none.
"""

import contextlib
import copy
import functools
import logging
import threading
import types
from typing import Any

import numpy as np

_UNREAD = "chorus.unread"  # In a stand-in's `__dict__`: its original's attributes, and the copier.
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_LOCKS = type(threading.Lock()), type(threading.RLock())
_SHARED = (np.number, np.bool_, type, types.ModuleType, logging.Logger, *_LOCKS)
# Anything larger is taken for a table, which is shared so that its size costs no time.
_LARGEST_BYTES, _MOST_ENTRIES = 1 << 20, 10_000


class Copier:
    """What is one object among the originals is one among their copies."""

    def __init__(self, *, shares_tables: bool = True) -> None:
        self._shares_tables = shares_tables
        self._copies: dict[int, tuple[Any, Any]] = {}  # The original keeps its id in use.

    def __call__(self, value: Any) -> Any:
        if type(value) in _SCALARS or isinstance(value, _SHARED):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value  # For one that holds itself.
            try:
                self._copies[id(value)] = value, self._copy(value)
            except BaseException:
                del self._copies[id(value)]
                raise
        return self._copies[id(value)][1]

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            if not (self._shares_tables and value.nbytes > _LARGEST_BYTES):
                return value.copy()
            view = value.view()
            view.flags.writeable = False
            return view
        if kind in (dict, list, tuple, set):
            if self._shares_tables and len(value) > _MOST_ENTRIES:
                return kind(value)
            if kind is dict:
                return {key: self(each) for key, each in value.items()}
            return kind(value if kind is set else map(self, value))
        if callable(value) and (function := self._rebound(value)) is not None:
            return function
        return self._stand_in(value)

    def _rebound(self, function: Any) -> Any:
        """The same code, on copies of the objects that it is bound to."""
        if isinstance(function, types.MethodType):
            return types.MethodType(function.__func__, self(function.__self__))
        if isinstance(function, types.BuiltinMethodType):
            owner = self(function.__self__)
            return function if owner is function.__self__ else getattr(owner, function.__name__)
        if isinstance(function, functools.partial):
            arguments, keywords = self(function.args), self(function.keywords)
            return functools.partial(self(function.func), *arguments, **keywords)
        if not isinstance(function, types.FunctionType):
            return None
        cells = tuple(types.CellType(self(c.cell_contents)) for c in function.__closure__ or ())
        defaults = self(function.__defaults__)
        other = types.FunctionType(function.__code__, function.__globals__, None, defaults, cells)
        other.__kwdefaults__ = self(function.__kwdefaults__)
        return other

    def _stand_in(self, value: Any) -> Any:
        """Only an object whose whole state is in its `__dict__` can be copied bit by bit."""
        kind: Any = type(value)
        if not any(vars(each).get("__slots__") for each in kind.__mro__):
            with contextlib.suppress(TypeError):
                unread = _class_data(kind) | vars(value)
                other: Any = object.__new__(_lazy(kind))
                vars(other)[_UNREAD] = unread, self
                return other
        return copy.deepcopy(value)


def _class_data(kind: type) -> dict[str, Any]:
    entries = {name: each for base in kind.__mro__[::-1] for name, each in vars(base).items()}
    return {
        name: each
        for name, each in entries.items()
        if not (name.startswith("__") or hasattr(type(each), "__get__"))
    }


@functools.cache
def _lazy(kind: type) -> type:
    def attribute(self: Any, name: str) -> Any:
        state = object.__getattribute__(self, "__dict__")
        if name not in state and _UNREAD in state and name in state[_UNREAD][0]:
            unread, copier = state[_UNREAD]
            state[name] = copier(unread[name])
        return kind.__getattribute__(self, name)  # type: ignore[call-arg]

    # The original's destructor might close what the two share.
    methods = {"__getattribute__": attribute, "__del__": lambda _: None}
    return type(kind.__name__, (kind,), {**methods, "__module__": kind.__module__})
