"""Rewrites api.md from the docstrings of the names in `chorus`."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import chorus

PAGE = Path(__file__).with_name("api.md")
MARK = "<!-- Generated below this line: edit the docstrings, then run `make docs`. -->\n"
_HEADINGS = {"Args": "Argument", "Attributes": "Attribute"}
_FIRST = ("train", "Result", "evaluate", "Evaluation", "collect", "Collection")
_FIRST += ("compare", "Comparison", "load_policy", "Policy")


def _signature(name: str, function: Any) -> list[str]:
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    text = f"{name}{inspect.Signature(parameters)}"
    return ["```", *textwrap.wrap(text, 100, subsequent_indent="    "), "```", ""]


def _described(thing: Any) -> list[str]:
    prose, *parts = re.split(r"(?m)^(Args|Attributes):\n", inspect.getdoc(thing) or "")
    lines = [prose.strip(), ""]
    for kind, text in zip(parts[::2], parts[1::2], strict=True):
        entries = re.findall(r"(?ms)^    (\w+): (.*?)(?=^    \w|\Z)", text)
        lines += [f"| {_HEADINGS[kind]} | Meaning |", "|---|---|"]
        lines += [*(f"| `{name}` | {' '.join(doc.split())} |" for name, doc in entries), ""]
    return lines


def _section(name: str) -> list[str]:
    thing, lines = getattr(chorus, name), [f"## {name}", ""]
    if not inspect.isclass(thing):
        return [*lines, *_signature(f"chorus.{name}", thing), *_described(thing)]
    lines += _described(thing)
    for key, member in vars(thing).items():
        if (key == "__call__" or key[0] != "_") and isinstance(member, property | type(_section)):
            called = name.lower() + f".{key}" * (key != "__call__")
            lines += [f"### {called}" + "()" * (key == "__call__"), ""]
            lines += [
                *(_signature(called, member) if callable(member) else []),
                *_described(member),
            ]
    return lines


def render() -> str:
    names = dict.fromkeys([*_FIRST, *sorted(chorus.__all__, reverse=True)])
    lines = [line for name in names for line in _section(name)]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render())
