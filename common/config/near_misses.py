"""Arguments for an environment that were hardly meant as they would arrive.

`--set` takes whatever is not TOML for text, and the text "FALSE" is true. Other settings have a
type that settles it, but an environment's arguments have none. So such a value is marked when it
is read, and refused when the config is checked, unless a stored run already has it.
"""

import re
from collections.abc import Mapping
from typing import Any

from common.base.errors import UsageError
from common.portable import tags

_NUMBER = r"\s*+[-+\u2212\u2013]?(?:\d[\d_]*+\.?\d*+|\.\d++)(?:e[-+\u2212]?\d++)?"
_FOR_NUMBERS = "a number like 1000, 0.5, -1e-3, inf or nan, or a list like [1, 2]"
_FOR_BRACKETS = (
    f'a list like [1, "a"], a table like {{a = true}}, a tuple like {{"{tags.TUPLE}" = [1, 2]}} '
    f'or a reference like {{"{tags.ENV}" = "CHORUS_ENV_NAME"}}, all in single quotes for the shell'
)
# What each kind of text looks like, and how that is written.
_SLIPS = {
    "true|false|yes|no|on|off": ("a boolean", "true or false, in lower case"),
    "none|null|nil|undefined": ("None", f"""'{{"{tags.NONE}" = true}}'"""),
    rf"{_NUMBER}(?:(?:\s*+[,;]|\s){_NUMBER})*+": ("a number", _FOR_NUMBERS),
    rf"{_NUMBER}\s*+(?:%|(?:[/^]|\*\*?){_NUMBER})": ("a number", _FOR_NUMBERS),
    r"[-+\u2212]?(?:np\.|numpy\.|math\.|\.)?(?:inf|infinity|nan)|(?:np|numpy|math)\.pi": (
        "a number",
        _FOR_NUMBERS,
    ),
    r"(?:(?:np|numpy)\.\w+|array|dict|list|tuple|set|range|float|int)\(.*": (
        "Python code",
        _FOR_BRACKETS,
    ),
    r"[\[({].*|[^\[({]*[\])}]": ("a list, a tuple or a table", _FOR_BRACKETS),
    "[\"'\u2018\u2019\u201c\u201d\u201e].*": (
        "text with faulty quotes",
        "it in one pair of straight quotes, with each backslash doubled",
    ),
    "": ("a value that was left out", "the value after the ="),
}


class _Text(str):
    """It was not in quotes."""


class _Table(dict):
    """It has a reserved key without quotes, which TOML splits at the dot."""


def unquoted(text: str) -> str:
    return _Text(text) if _slip(text) else text


def with_split_keys_marked(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(with_split_keys_marked, value))
    if not isinstance(value, dict):
        return value
    if _split_key(value):
        return _Table(value)
    return {key: with_split_keys_marked(each) for key, each in value.items()}


def accepted(value: Any, stored: Any) -> Any:
    """Without the marks wherever a run has stored the same value. It goes on as it began."""
    if isinstance(value, _Text | _Table):
        return stored if stored == value else value
    if isinstance(value, list) and isinstance(stored, list) and len(value) == len(stored):
        return list(map(accepted, value, stored))
    if isinstance(value, Mapping) and isinstance(stored, Mapping):
        return {key: accepted(each, stored.get(key)) for key, each in value.items()}
    return value


def unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(unmarked, value))
    if isinstance(value, Mapping):
        return {key: unmarked(each) for key, each in value.items()}
    return str(value) if isinstance(value, _Text) else value


def refuse(value: Any, key: str) -> None:
    """The message leaves the value out, as it may be a password after all."""
    if isinstance(value, _Text) and (slip := _slip(value)):
        raise UsageError(
            f"{key[:100]} looks like {slip[0]}, but would reach the environment as text. Write "
            f"{slip[1]}. If you do mean text, quote it twice: --set '{key[:100]}=\"TEXT\"'."
        )
    if isinstance(value, _Table) and (tag := _split_key(value)):
        raise UsageError(f'In {key[:100]}, put {tag} in quotes: {{"{tag}" = ...}}.')
    if isinstance(value, list):
        for each in value:
            refuse(each, key)
    elif isinstance(value, Mapping):
        for name, each in value.items():
            refuse(each, f"{key}.{name}")


def _slip(text: str) -> tuple[str, str] | None:
    word = text.strip(" \u00a0\u200b\ufeff,;")
    return next((slip for form, slip in _SLIPS.items() if re.fullmatch(f"(?is){form}", word)), None)


def _split_key(table: dict) -> str | None:
    inner = table.get("chorus")
    if len(table) > 1 or not isinstance(inner, dict):
        return None
    return tags.tag_of({f"chorus.{key}": each for key, each in inner.items()})
