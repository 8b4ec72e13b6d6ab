"""Rewrites the tables of config.md and guides/pixels.md from the settings' own declarations."""

import json
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path

from common import config, settings
from common.algorithms import catalogue
from common.algorithms.declaration import Algorithm, AlgorithmSettings, RolloutSettings
from common.algorithms.shared.deterministic_settings import DeterministicSettings
from common.algorithms.shared.offline_settings import CriticSettings, OfflineSettings, ValueSettings
from common.algorithms.shared.q_settings import QSettings
from common.algorithms.shared.representation_settings import RepresentationSettings
from common.algorithms.shared.sac_settings import SacSettings
from common.environments.atari_protocol import Protocol

PAGE = Path(__file__).with_name("config.md")
PIXELS_PAGE = PAGE.parents[1] / "guides" / "pixels.md"
END = "<!-- End of what is generated. -->\n"
MARK = "<!-- Generated below this line: edit the settings, then run `make docs`. -->\n"
_FAMILIES: dict[type, str] = {
    QSettings: "Q-learners",
    SacSettings: "soft actor-critics",
    DeterministicSettings: "deterministic actor-critics",
    RolloutSettings: "on-policy learners",
    RepresentationSettings: "learners with representations",
    OfflineSettings: "offline learners",
    ValueSettings: "offline learners of values",
    CriticSettings: "offline learners with a critic",
}


def _table(prefix: str, kind: type, skip: typing.Container[str] = ()) -> list[str]:
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    defaults, hints = settings.to_data(kind()), typing.get_type_hints(kind)
    for name, field in settings.fields(kind).items():
        if name in skip:
            continue
        doc = field.metadata["doc"]
        if typing.get_origin(hints[name]) is typing.Literal:
            doc += f" One of {_listed(typing.get_args(hints[name]))}."
        doc += " *Fixed.*" if field.metadata["fixed"] else ""
        lines.append(f"| `{prefix}.{name}` | `{json.dumps(defaults[name])}` | {doc} |")
    return lines if len(lines) > 2 else []


def _listed(words: Iterable[str]) -> str:
    return ", ".join(f"`{each}`" for each in words)


def _beside(parent: type, kind: type, title: str, others: Mapping[str, object]) -> list[str]:
    """What `kind` adds to the settings of `parent`, takes away, and gives another default."""
    inherited, values = settings.to_data(parent()), settings.to_data(kind())
    changed = {
        f"algorithm.{name}": values[name]
        for name, value in inherited.items()
        if values.get(name, value) != value
    }
    text = f"It has the settings of {_FAMILIES[parent]}" if parent in _FAMILIES else ""
    text = text or "It has the general settings"
    if lacking := [name for name in inherited if name not in values]:
        text += f", without {_listed(lacking)}"
    if defaults := [f"{key} = {json.dumps(value)}" for key, value in (changed | others).items()]:
        text += f". It changes these defaults: {_listed(defaults)}"
    table = _table("algorithm", kind, inherited)
    return ["", f"#### {title}", "", f"{text}.", *[""] * bool(table), *table]


def _algorithm(algorithm: Algorithm) -> list[str]:
    parent = next((k for k in algorithm.settings.__mro__ if k in _FAMILIES), AlgorithmSettings)
    return _beside(parent, algorithm.settings, algorithm.title, algorithm.defaults)


def render() -> str:
    lines = []
    for section, kind in config.SECTIONS.items():
        lines += ["", f"### {section}", "", *_table(section, kind)]
        if section == "algorithm":
            for family, name in _FAMILIES.items():
                lines += _beside(family.__mro__[1], family, f"Each of the {name}", {})
            lines += [line for each in catalogue.built_in() for line in _algorithm(each)]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


def render_pixels() -> str:
    text, table = PIXELS_PAGE.read_text(), "\n".join(_table("env.kwargs", Protocol))
    return f"{text.partition(MARK)[0]}{MARK}\n{table}\n\n{END}{text.partition(END)[2]}"


if __name__ == "__main__":
    PAGE.write_text(render())
    PIXELS_PAGE.write_text(render_pixels())
