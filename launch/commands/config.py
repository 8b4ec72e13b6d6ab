"""Prints the settings that a new run would get, as TOML that --config takes back.

Usage: chorus config (--env=ID | --preset=NAME | --config=FILE) [--set KEY=VALUE]
"""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w
from absl import flags

from common import settings
from common.assembly import command_line, resolving
from common.process import logs

_HEADER = (
    "# Each comment says where a value comes from: the algorithm's default, the task, the preset\n"
    "# or the user."
)
_COMMENT_COLUMN = 40


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_experiment()
    defined.add(flags.DEFINE_bool, "use_gpu", False, "Show the defaults for a GPU or a TPU.")
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)
    with logs.results_only() as output:
        stated, digests = command_line.given(f), command_line.load_code(f)
        experiment, sources = resolving.explained(stated, digests, f.deadline_seconds)
        print(annotated(experiment.config.to_data(), sources), file=output)


def annotated(data: Mapping[str, Any], sources: Mapping[str, str]) -> str:
    """One line for each setting, with its source."""
    lines, section = [_HEADER], ""
    for key, value in settings.flattened(data).items():
        table, _, name = key.rpartition(".")
        if table != section:
            lines, section = [*lines, "", f"[{table}]"], table
        line = f"{name} = {_inline(value)}"
        lines.append(line if key == "format" else f"{line:{_COMMENT_COLUMN}} # {sources[key]}")
    return "\n".join(lines)


def _inline(value: Any) -> str:
    """tomli_w would spread a list or a table over several lines."""
    if isinstance(value, Mapping):
        pairs = (f"{_inline(key)} = {_inline(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()
