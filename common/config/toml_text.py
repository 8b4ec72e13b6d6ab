"""Configs as people write them: TOML files and `--set KEY=VALUE`."""

import io
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from common.base import limits
from common.base.errors import UsageError
from common.config import SECTIONS, is_kwargs, near_misses
from common.portable import redaction, tags

_SYNTAX = 'Write `key = value`, with a value like 0.5, true, "text" or [64, 64].'
_SECTION = re.compile(rf"(?m)^[ \t]*\[(?=[ \t]*(?:{'|'.join(SECTIONS)})[ \t]*[.\]])")


def read_file(path: Path) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            raw = file.read(limits.CONFIG_BYTES + 1)
        _check_size(raw, path)
        # This takes UTF-8 or UTF-16, with any byte order mark and any line endings.
        text = io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw)).read()
    except OSError as error:
        raise UsageError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}, is not UTF-8 text. Save it as UTF-8.") from None
    return parse(text, str(path))


def _check_size(raw: bytes, source: object) -> None:
    if len(raw) > limits.CONFIG_BYTES:
        raise UsageError(f"{source} is over the limit of {limits.CONFIG_BYTES} bytes for a config.")


def parse(text: str, source: str) -> dict[str, Any]:
    """TOML text as data. `source` names it in errors."""
    _check_size(text.encode(), source)
    # tomllib takes quadratic time over a dotted key, so a deep one must be caught beforehand.
    deep_key = rf"""(?m)(?:^[ \t\[]*|[{{,][ \t]*)(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*\.[ \t]*){{{limits.NESTING}}}"""  # noqa: E501
    try:
        if re.search(deep_key, text):
            raise RecursionError
        data = tomllib.loads(text)
    except RecursionError:
        raise UsageError(
            f"{source} is nested more than {limits.NESTING} levels deep. Flatten it."
        ) from None
    except ValueError as error:
        raise UsageError(f"{source} is not valid TOML: {error}.\n{_advice(text, error)}") from None
    limits.check_nesting(data, source)
    return data


def _advice(text: str, error: Exception) -> str:
    """The faulty line in ASCII, which gives away a typographic quote or an invisible character."""
    place = re.search(r"at line (\d+)", str(error))
    lines = text.split("\n")[: int(place[1]) if place else None]
    private = "kwargs" in _SECTION.split("\n".join(lines))[-1]  # An environment's arguments.
    line = redaction.without_value(lines[-1]) if private else lines[-1].strip(" \t")
    shown = line[:120].encode("ascii", "backslashreplace").decode()
    none = f'{{"{tags.NONE}" = true}}' if private else '"none" in quotes'
    return f"    {shown}\n{_SYNTAX} For no value, write {none}."


def parse_assignment(assignment: str) -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`. A value that is not TOML is text."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals or not all(key.split(".")):
        shown = redaction.shown(assignment)
        raise UsageError(f"--set takes KEY=VALUE, like stop.env_steps=1e5, not {shown!r}.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        if key.count(".") == is_kwargs(key) and text.startswith("{"):  # A table is never text.
            parse(f"{key} = {text}", f"--set {key[:60]}")
        value = near_misses.unquoted(text) if is_kwargs(key) else text
        value = {"True": True, "False": False}.get(text, value)
    for name in reversed(key.split(".")):
        value = {name: value}
    limits.check_nesting(value, f"--set {key[:60]}")
    return value


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        old, is_table = merged.get(key), isinstance(value, dict) and not tags.tag_of(value)
        if is_table and isinstance(old, dict) and not tags.tag_of(old):
            value = merge(old, value)
        elif is_table and tags.tag_of(old) == tags.DICT:
            value = {tags.DICT: _merge_pairs(merged[key][tags.DICT], value)}
        merged[key] = value
    return merged


def _merge_pairs(pairs: Any, changes: Mapping[str, Any]) -> list[list[Any]]:
    """Of a dict whose keys need not be text."""
    tags.check({tags.DICT: pairs})
    texts = merge({key: value for key, value in pairs if isinstance(key, str)}, changes)
    kept = [[key, texts.pop(key) if isinstance(key, str) else value] for key, value in pairs]
    return kept + [list(each) for each in texts.items()]
