"""Reads what a pickle says without running it, to tell whether two hold the same code and data.

Their bytes cannot tell. Those also depend on the order of sets, on which equal objects were shared,
on random ids of classes, and on the file and the line that each function came from.
"""

import dataclasses
import dis
import hashlib
import inspect
import io
import pickle
import types
from collections.abc import Generator, Iterable
from typing import Any

from common.portable.registrations import current_name

_PLAIN = frozenset({type(None), bool, int, float})
_LONGEST_WORD = 200
# They vary with line breaks, and with whether a notebook's cell also holds the imports.
_IDLE_STEPS = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}
_SAME_STEPS = {"LOAD_METHOD": "LOAD_ATTR"}
_CALLING_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
# Of a function or a class: its place, its prose, and what Python and cloudpickle note in passing.
_INCIDENTAL = {
    *("__module__", "__qualname__", "__doc__", "__slotnames__", "_abc_impl"),
    *("_cloudpickle_submodules", "__annotations__"),
}


@dataclasses.dataclass
class Contents:
    digest: str = ""
    modules: set[str] = dataclasses.field(default_factory=set)  # Those that it names or imports.
    words: set[str] = dataclasses.field(default_factory=set)  # Its short texts and its names.


def read(pickled: bytes) -> Contents:
    """It imports nothing that the pickle names, and calls nothing."""
    reader = _Reader(io.BytesIO(pickled))
    value = reader.load()
    reader.contents.digest = _Digester(reader.contents).digest(value).hex()
    return reader.contents


class _Call:
    """Stands for whatever the pickle would have built, and keeps what it would have been given."""

    parts: list[Any]
    items: list[Any]  # What is appended to it.
    pairs: dict[Any, Any]  # What is assigned to its keys.
    origin: tuple[str, str] = ("", "")

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        return _built(cls, arguments, named)

    def __call__(self, *arguments: Any) -> Any:
        if self.parts[1] == ("CodeType",):
            return types.CodeType(*arguments)
        return _record(self, arguments)

    def __setstate__(self, state: Any) -> None:
        self.parts.append(state)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.pairs[key] = value

    def extend(self, items: Iterable[Any]) -> None:
        self.items += items

    def append(self, item: Any) -> None:
        self.items.append(item)


def _record(*parts: Any) -> _Call:
    call = object.__new__(_Call)
    call.parts, call.items, call.pairs = list(parts), [], {}
    return call


def _stand_in(*parts: Any, origin: tuple[str, str] = ("", "")) -> type:
    """For what may be a class: the unpickler makes instances only of real ones."""
    return type("StandIn", (_Call,), {"parts": list(parts), "origin": origin})


def _built(maker: type[_Call], arguments: tuple, named: dict) -> Any:
    module, name = maker.origin
    if not module.startswith("cloudpickle"):
        return _record(maker, arguments, named)
    if name == "subimport":
        return _record(maker, (current_name(arguments[0]),))
    if name == "_make_function":  # Its second argument only says which file it is from.
        return _record(name, arguments[0], *arguments[2:])
    if name == "_make_skeleton_class":  # The last but one is a random id.
        return _stand_in(name, *arguments[:3], _essential(arguments[3]))
    if name == "_make_skeleton_enum":
        return _stand_in(name, *arguments[:2], arguments[3])
    if name == "_make_typevar":
        return _record(name, *arguments[:-1])
    if name in ("_function_setstate", "_class_setstate"):
        return arguments[0].parts.extend(map(_essential, arguments[1]))
    return _record(maker, arguments)


def _essential(attributes: dict) -> dict:
    return {key: value for key, value in attributes.items() if key not in _INCIDENTAL}


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.contents = Contents()

    def find_class(self, module: str, name: str) -> Any:
        self.contents.modules.add(module := current_name(module))
        self.contents.words.add(name)
        return _stand_in(module, name, origin=(module, name))


class _Digester:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._known: dict[int, tuple[bytes, Any]] = {}  # The value is kept, so that its id is.

    def digest(self, root: Any) -> bytes:
        """With a stack of its own, since data may be linked deeper than Python can recurse."""
        stack, result = [self._visit(root)], None
        while stack:
            try:
                part, result = stack[-1].send(result), None  # type: ignore[arg-type]
                stack.append(self._visit(part))
            except StopIteration as end:
                stack.pop()
                result = end.value
        assert result is not None
        return result

    def _visit(self, value: Any) -> Generator[Any, bytes, bytes]:
        """Yields each of its parts, and is sent that part's digest."""
        kind = type(value)
        if kind in _PLAIN:
            return _hash(value.hex() if kind is float else hex(value) if kind is int else value)
        if kind is str:
            self._contents.words.update([value] * (len(value) <= _LONGEST_WORD))
            return _hash(value)
        if kind in (bytes, bytearray):
            return hashlib.sha256(value).digest()
        if id(value) in self._known:
            return self._known[id(value)][0]
        self._known[id(value)] = b"itself", value
        digests = []
        if kind in (list, tuple) and _PLAIN.issuperset(map(type, value)):
            digests.append(pickle.dumps(value, 4))  # Much quicker, and numbers are never shared.
        else:
            for part in self._parts(value):
                digests.append((yield part))
        unordered = kind in (set, frozenset, dict)
        digest = _hash((kind.__name__, sorted(digests) if unordered else digests))
        self._known[id(value)] = digest, value
        return digest

    def _parts(self, value: Any) -> Iterable[Any]:
        """In a fixed order, since that decides where a cycle is cut."""
        if isinstance(value, dict):
            return sorted(value.items(), key=lambda pair: _outline(pair[0]))
        if isinstance(value, set | frozenset):
            return sorted(value, key=_outline)
        if isinstance(value, types.CodeType):
            return self._code(value)
        if isinstance(value, type):
            return value.parts  # type: ignore[attr-defined]
        if isinstance(value, _Call):
            name = getattr(value.parts[0], "origin", ("", ""))[1]
            if name == "subimport":
                self._contents.modules.add(value.parts[1][0])
            pairs = list(value.pairs.items()) if name == "OrderedDict" else value.pairs
            return [*value.parts, value.items, pairs]
        return value

    def _code(self, code: types.CodeType) -> list[Any]:
        """Its steps, without its file, its lines and its docstring."""
        bytecode, places = dis.Bytecode(code), {}
        steps: list[dis.Instruction] = []
        for step in bytecode:
            places[step.offset] = len(steps)
            steps += [step] * (step.opname not in _IDLE_STEPS)
        places[len(code.co_code)] = len(steps)
        self._contents.modules.update(s.argval for s in steps if s.opname == "IMPORT_NAME")

        def operand(step: dis.Instruction) -> Any:
            if step.opcode in dis.hasconst:  # `dis` leaves out the names of keyword arguments.
                return code.co_consts[step.arg or 0]
            if step.opcode in dis.hasjrel:
                return places[step.argval]
            return step.argval if isinstance(step.argval, str) else step.arg

        handlers = [
            (places[each.start], places[each.end], places[each.target])
            for each in bytecode.exception_entries  # type: ignore[attr-defined]
        ]
        counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
        operations = [(_SAME_STEPS.get(s.opname, s.opname), operand(s)) for s in steps]
        return [counts, code.co_flags & _CALLING_FLAGS, code.co_varnames, operations, handlers]


def _outline(value: Any, depth: int = 4) -> str:
    """Enough of a set's member or a dict's key to sort it by."""
    if isinstance(value, _Call):
        value = value.parts
    if isinstance(value, dict):
        value = [each for each in value.items() if isinstance(each[0], str)]
    if isinstance(value, list | tuple):
        return str([_outline(each, depth - 1) for each in value[:16] if depth])
    return repr(value) if type(value) in (str, bytes, *_PLAIN) else ""


def _hash(value: Any) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()
