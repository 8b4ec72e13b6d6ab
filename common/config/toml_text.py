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

_TYPOGRAPHIC_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
_SECTION = re.compile(rf"(?m)^[ \t]*\[(?=[ \t]*(?:{'|'.join(SECTIONS)})[ \t]*[.\]])")


def read_file(path: Path) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            raw = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the config {path}: {error.strerror}.") from None
    if len(raw) > limits.CONFIG_BYTES:
        raise UsageError(f"{path} is over the limit of {limits.CONFIG_BYTES} bytes for a config.")
    return parse(_decode(raw, path), str(path))


def _decode(raw: bytes, path: Path) -> str:
    try:
        # The standard library keeps its reader of byte order marks in `json`.
        return io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw)).read()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}, is not UTF-8 text. Save it as UTF-8.") from None


def parse(text: str, source: str) -> dict[str, Any]:
    """TOML text as data. `source` names it in errors."""
    if len(text.encode()) > limits.CONFIG_BYTES:
        raise UsageError(f"{source} is over the limit of {limits.CONFIG_BYTES} bytes for a config.")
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
        raise UsageError(f"{source} is not valid TOML: {error}.{_advice(text, error)}") from None
    limits.check_nesting(data, source)
    return data


def _advice(text: str, error: Exception) -> str:
    """The faulty line, and the fix if it holds a common slip."""
    place = re.search(r"at line (\d+)", str(error))
    lines = text.split("\n")
    number = int(place[1]) if place else len(lines)
    line, section = lines[number - 1], _SECTION.split("\n".join(lines[:number]))[-1]
    private = "kwargs" in section  # The line may be part of an environment's arguments.
    none = f'{{"{tags.NONE}" = true}}' if private else '"none" in quotes'
    slips = {
        f"[{_TYPOGRAPHIC_QUOTES}]": 'Use straight quotes (").',
        "[\u00a0\u200b\ufeff\x00]": "It holds an invisible character: type it again.",
        "[\u2212\u2013]": "Use a plain minus sign (-).",
        r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
        r"=\s*(?i:none|null|nil)\b": f"Write {none}.",
        r"=\s*\(": "Write lists like [64, 64].",
        r"=\s*-?\d+[, ]\d": "Write numbers like 100000 or 0.5, and lists like [64, 64].",
        r"=\s*-?\.\d": "Write a zero before the decimal point.",
        r"=\s*[A-Za-z]": "Put text in quotes.",
        r"^\s*```": "Take out the lines with ```, which are Markdown's.",
        r"^\s*[\w.]+\s*:": "Write `key = value`, not `key: value`.",
    }
    fix = next((fix for pattern, fix in slips.items() if re.search(pattern, line)), "")
    shown = redaction.without_value(line) if private else line.strip()
    return f"\n    {shown[:120]}\n{fix}".rstrip()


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
