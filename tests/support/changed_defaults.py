"""Changes every default and every preset, as a later release might."""

import dataclasses
import tempfile
import typing
from pathlib import Path

import tomli_w

from common import algorithms, config, settings
from common.assembly import defaults, layers, resolving
from common.config import rules, toml_text

# They say which task and which flow a run has. No default could stand in for them.
_NAMES = {"id", "name", "uri", "prefill", "kwargs", "env_kwargs", "network", "worker_index_kwarg"}
_NAMES |= {"competitive", "hindsight_goals"}


def other(value, hint=None, bounds=None):
    """A valid value that differs."""
    bounds, arguments = bounds or {}, typing.get_args(hint)
    if typing.get_origin(hint) is typing.Literal:
        return next(each for each in arguments if each != value)
    if value is None:
        return {bool: True, int: 7777, float: 7777.0, str: "other"}[arguments[0]]
    if isinstance(value, bool):
        return not value
    if isinstance(value, tuple | list):
        return (*value, 24) if value else ("other",)
    if isinstance(value, int):
        return 2 * value or 4
    if isinstance(value, float):
        return 2 * value if bounds.get("at_least") else value / 2 or 0.25
    return value


def _changed(table):
    return {
        key: value if key in _NAMES else _changed(value) if type(value) is dict else other(value)
        for key, value in table.items()
    }


def apply(patch=setattr, folder=None):
    found = [algorithms.get(name) for name in algorithms.built_in()]
    for kind in {*config.SECTIONS.values(), *(each.settings for each in found)}:
        hints, fields = typing.get_type_hints(kind), settings.fields(kind).items()
        values = [
            old if name in _NAMES else other(old, hints[name], field.metadata)
            for (name, field), old in zip(fields, kind.__init__.__defaults__, strict=True)
        ]
        patch(kind.__init__, "__defaults__", tuple(values))
    for each in found:
        tables = ("defaults", "slow_defaults", "image_defaults")
        new = dataclasses.replace(each, **{name: _changed(getattr(each, name)) for name in tables})
        patch(getattr(algorithms, each.name), "ALGORITHM", new)
    for name in ("_SLOW", "_LARGE_IMAGES"):
        patch(defaults, name, _changed(getattr(defaults, name)))
    patch(resolving, "DEFAULT_ENV_STEPS", 123)
    patch(rules, "OFFLINE_TRAIN_STEPS", 123)
    patch(rules, "LARGEST_PACK", 2)
    presets = Path(tempfile.mkdtemp(dir=folder or "."))
    for name, path in layers.presets().items():
        (presets / f"{name}.toml").write_text(tomli_w.dumps(_changed(toml_text.read_file(path))))
    patch(layers, "_PRESETS", presets)
