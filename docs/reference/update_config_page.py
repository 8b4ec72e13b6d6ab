"""Rewrites the tables of config.md and guides/pixels.md from the settings' own declarations."""

import json
import typing
from pathlib import Path

from common import algorithms, config, settings
from common.algorithms import _offline, _q_learning, ddpg
from common.environments.atari_protocol import Protocol

PAGE = Path(__file__).with_name("config.md")
PIXELS_PAGE = PAGE.parents[1] / "guides" / "pixels.md"
END = "<!-- End of what is generated. -->\n"
MARK = "<!-- Generated below this line: edit the settings, then run `make docs`. -->\n"
_SHARED = {
    _q_learning.QSettings: "Q-learners",
    algorithms.RolloutSettings: "on-policy learners",
    _offline.CriticSettings: "offline learners with a critic",
    ddpg.Settings: "`ddpg`",
}


def _table(prefix: str, kind: type, skip: typing.Container[str] = ()) -> list[str]:
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    defaults, hints = settings.to_data(kind()), typing.get_type_hints(kind)
    for name, field in settings.fields(kind).items():
        if name in skip:
            continue
        doc = field.metadata["doc"]
        if typing.get_origin(hints[name]) is typing.Literal:
            doc += f" One of {', '.join(f'`{each}`' for each in typing.get_args(hints[name]))}."
        doc += " *Fixed.*" if field.metadata["fixed"] else ""
        lines.append(f"| `{prefix}.{name}` | `{json.dumps(defaults[name])}` | {doc} |")
    return lines if len(lines) > 2 else ["It has no settings of its own."]


def _algorithm(name: str) -> list[str]:
    algorithm = algorithms.get(name)
    changed = [
        f"`{section}.{key} = {json.dumps(value)}`"
        for section, values in algorithm.defaults.items()
        for key, value in values.items()
    ]
    parent = algorithm.settings.__mro__[1]
    heading = _SHARED.get(parent)
    own = _table(
        "algorithm", algorithm.settings, settings.fields(parent if heading else algorithms.Settings)
    )
    if heading:
        own = [f"It has the settings of {heading}, and:", "", *own]
    others = f"Its other defaults: {', '.join(changed)}."
    if "recipe" in settings.fields(algorithm.settings):
        others += " The normalized recipe [replaces several](#defaults)."
    if name == "dqn":
        others += " So does [the quantile recipe](algorithms.md#the-quantile-recipe)."
    return ["", f"#### {name}", "", *own, "", others]


def _families() -> list[str]:
    general = settings.fields(algorithms.Settings)
    tables = {
        heading: _table("algorithm", kind, general)
        for kind, heading in _SHARED.items()
        if not heading.startswith("`")
    }
    return [line for name, table in tables.items() for line in ["", f"#### All {name}", "", *table]]


def render() -> str:
    lines = []
    for section, kind in config.SECTIONS.items():
        lines += ["", f"### {section}", "", *_table(section, kind)]
        if section == "algorithm":
            lines += _families()
            lines += [line for name in algorithms.built_in() for line in _algorithm(name)]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


def render_pixels() -> str:
    text, table = PIXELS_PAGE.read_text(), "\n".join(_table("env.kwargs", Protocol))
    return f"{text.partition(MARK)[0]}{MARK}\n{table}\n\n{END}{text.partition(END)[2]}"


if __name__ == "__main__":
    PAGE.write_text(render())
    PIXELS_PAGE.write_text(render_pixels())
