"""Takes the values of an environment's arguments out of text that other code wrote.

Any of them may be a password. Our own messages never hold one, so `clean` is only for what an
environment or a library raises or warns of. It would spoil ours wherever a value is a plain word.
"""

import contextlib
import itertools
import json
import os
import re
import urllib.parse
import warnings
from collections.abc import Iterator
from typing import Any

VARIABLE_PREFIX = "CHORUS_ENV_"
# Shorter text is looked for as a whole word, and the very shortest only in quotes.
_ANYWHERE, _AS_WORD = 8, 3
_FEWEST_DIGITS = 6  # A smaller number cannot be told from a line, a shape or a count.
_MOST_PARTS = 10_000  # Of an object, which may hold a whole dataset.
_GYMNASIUMS_LIST = re.compile(
    r"(?s)( was raised from the environment creator for \S+) with kwargs \(.*?(?:\}\)$|\Z)", re.M
)
_FRAME = re.compile(r'(?m)(^  File ".*", line \d+, in .*\n(?:    .*\n){0,2})')
_URL_PASSWORD = re.compile(r"://[^:/@]*:([^/]+)@")

_names: dict[str, str] = {}  # By value. Like the registries of environments, it is the process's.


def note(name: str, value: Any) -> None:
    """From now on, `clean` puts `<name>` in place of this text or number."""
    if isinstance(value, str | os.PathLike):
        _names.setdefault(str(value), name)
    elif isinstance(value, bytes):
        _names.setdefault(value.decode(errors="replace"), name)
    elif isinstance(value, int | float) and sum(map(str.isdigit, repr(value))) >= _FEWEST_DIGITS:
        _names.setdefault(repr(value), name)


def note_object(name: str, value: Any) -> None:
    """Notes the text among an object's nearest items and attributes."""
    parts = [value]
    for part in parts:
        if isinstance(part, str | bytes | os.PathLike):
            note(name, part)
            continue
        inner = part if isinstance(part, dict | list | tuple | set) else None
        inner = getattr(part, "__dict__", ()) if inner is None and not callable(part) else inner
        items = inner.values() if isinstance(inner, dict) else inner or ()
        parts += itertools.islice(items, _MOST_PARTS - len(parts))


def clean(text: str) -> str:
    variables = {v: f"${k}" for k, v in os.environ.items() if k.startswith(VARIABLE_PREFIX)}
    text = _GYMNASIUMS_LIST.sub(r"\1", text)
    names = {
        spelling: name
        for value, name in (variables | _names).items()
        for spelling in _spellings(value)
        if spelling.strip() and spelling in text
    }
    if not names:
        return text
    values = re.compile("|".join(map(_pattern, sorted(names, key=len, reverse=True))))
    pieces = _FRAME.split(text)  # A traceback's frames hold code, and no values.
    pieces[::2] = [values.sub(lambda match: f"<{names[match[0]]}>", each) for each in pieces[::2]]
    return "".join(pieces)


def clean_warnings() -> None:
    """Gymnasium's warnings repeat arguments too."""

    def show(message: Any, *place: Any, **more: Any) -> str:
        return _format_warning(clean(str(message)), *place, **more)

    warnings.formatwarning = show


_format_warning = warnings.formatwarning


def shown(word: str) -> str:
    """A word of a command, as others may see it."""
    is_setting = re.match(r"\s*(--(set|grid|search)=)?(env|eval)\b", word)
    return without_value(word) if is_setting and "kwargs" in word else word


def without_value(assignment: str) -> str:
    """A `KEY=VALUE` or a line of a config, for a message that says what is wrong with it."""
    key = re.match(r"\s*(?:--\w+=)?[\w.-]+\s*[=:]", assignment)
    return f"{key[0].strip()} ..." if key else "..."


def _spellings(value: str) -> Iterator[str]:
    """As it is, as programs quote it, and in the parts that they show on their own."""
    yield from (value, repr(value)[1:-1], json.dumps(value)[1:-1])
    with contextlib.suppress(UnicodeError):
        yield from (repr(value.encode())[2:-1], urllib.parse.quote(value, safe=""))
    yield from (line.strip() for line in value.splitlines() if len(line.strip()) >= _ANYWHERE)
    for password in _URL_PASSWORD.findall(value):
        yield from (password, urllib.parse.unquote(password))


def _pattern(value: str) -> str:
    if len(value) >= _ANYWHERE:
        return re.escape(value)
    if len(value) >= _AS_WORD:
        return rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
    return rf"""(?<=['"]){re.escape(value)}(?=['"])"""
