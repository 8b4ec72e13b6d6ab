"""Writes YAML in which every string is read back as that string, by any parser."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

# Kubernetes's parser reads more words as booleans or numbers than PyYAML does, such as y and 1e3.
_PLAINLY_TEXT = re.compile(
    r"(?i)(?!(y|n|yes|no|on|off|true|false|null)\Z)(--|/|[a-z])[\w./=:-]*", re.ASCII
)
_BLOCK_OF_TEXT = re.compile(r"([ -~]*\n)+")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = (
        None if _PLAINLY_TEXT.fullmatch(text) else "|" if _BLOCK_OF_TEXT.fullmatch(text) else '"'
    )
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=1 << 30)
