"""Messages to and from a worker: pickles that name nothing but built-in and NumPy types.

NumPy's own pickles name private modules, which differ between its versions, and any other class
may be missing on the other side.
"""

import contextlib
import datetime
import io
import operator
import pickle
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

_PROTOCOL = 5
_NUMBERS = "biuf"
_SCALARS = {np.dtype(f"{kind}{size}").type for kind in "iu" for size in (1, 2, 4, 8)}
_SCALARS |= {np.float16, np.float32, np.float64}
_TIMES = {datetime.date, datetime.time, datetime.datetime, datetime.timedelta, datetime.timezone}
_PLAIN = frozenset({bool, int, float})
_NAMED = {np.ndarray, bool, int, float, str, list, tuple, dict, *_SCALARS, *_TIMES}

loads = pickle.loads  # Both ends are the user's own processes, joined by a private socket.


def dumps(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, _PROTOCOL).dump(value)
    return buffer.getvalue()


def dumps_reply(value: Any, seconds: float) -> bytes:
    """What a call returned. The plainest kind of step goes without a `_Pickler`, which is slow."""
    if type(value) is tuple and len(value) == 5 and type(seen := value[0]) is np.ndarray:
        plain = type(value[4]) is dict and not value[4] and seen.dtype.kind in _NUMBERS
        if plain and _PLAIN.issuperset(map(type, value[1:4])):
            return pickle.dumps(
                (value[1:], seconds, seen.shape, seen.dtype.str, bytearray(seen.tobytes())),
                _PROTOCOL,
            )
    return dumps((value, seconds))


def loads_reply(message: bytes) -> tuple[Any, float]:
    value, seconds, *array = loads(message)
    return (np.ndarray(*array), *value) if array else value, seconds


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Pickle calls it for all but the exact built-in types."""
        kind = type(value)
        if kind is np.ndarray and value.dtype.kind in _NUMBERS:
            return _array(value)
        if kind in _SCALARS:
            return kind, (value.item(),)
        if kind in _TIMES or (kind is type and value in _NAMED):
            return NotImplemented
        with contextlib.suppress(Exception):
            return _plainly(value)
        return str, (f"<{kind.__name__}>",)


def _array(value: np.ndarray) -> tuple:
    return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))


def _plainly(value: Any) -> tuple:
    """What `np.asarray` or `float` would make of it. Anything else raises."""
    if isinstance(value, bool | np.bool_):
        return bool, (bool(value),)
    if isinstance(value, str):
        return str, ("".join(value),)
    if isinstance(value, Mapping):
        return dict, (), None, None, iter(list(value.items()))
    if isinstance(value, tuple):
        return tuple, (list(value),)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in _NUMBERS:
            return _array(array)
        value = array.tolist()
    if isinstance(value, Iterable) and hasattr(value, "__getitem__"):
        return list, (), None, iter([value[index] for index in range(len(value))])  # type: ignore[arg-type]
    return (
        (int, (operator.index(value),)) if hasattr(value, "__index__") else (float, (float(value),))
    )
