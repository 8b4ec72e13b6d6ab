"""Changes every default and every preset, as a later release might."""

import dataclasses
import tempfile
import typing
from pathlib import Path

import tomli_w

from common import config, settings
from common.algorithms import catalogue
from common.assembly import layers
from common.config import resolve, rules, task_defaults, toml_text

# They say which task and which flow a run has. No default could stand in for them.
NAMES = {"id", "name", "uri", "prefill", "kwargs", "env_kwargs", "network", "worker_index_kwarg"}
NAMES |= {"recipe", "competitive", "hindsight_goals", "imitation_updates"}
NAMES |= {"critic_keys", "cost_key", "cost_limit"}


def other(value, hint=None, bounds=None):
    """A valid value that differs."""
    bounds, arguments = bounds or {}, typing.get_args(hint)
    if typing.get_origin(hint) is typing.Literal:
        return next(each for each in arguments if each != value)
    if value is None:
        return {
            bool: True,
            int: min(7777, bounds.get("at_most") or 7777),
            float: 7777.0,
            str: "/other",
        }[arguments[0]]
    if isinstance(value, bool):
        return not value
    if isinstance(value, tuple | list):
        return (*value, "other" if arguments[:1] == (str,) else 24)
    if isinstance(value, int):
        return 2 * value or 4
    if isinstance(value, float):
        return 2 * value if bounds.get("at_least") else value / 2 or 0.25
    return value


def other_value(kind, name, value):
    """For one setting of a section. Those that name the task stay."""
    field = settings.fields(kind).get(name)
    hint = typing.get_type_hints(kind)[name]
    return value if name in NAMES and value else other(value, hint, field and field.metadata)


def _changed(table):
    return {
        key: value if key.rpartition(".")[2] in NAMES else _changed_value(value)
        for key, value in table.items()
    }


def _changed_value(value):
    return _changed(value) if type(value) is dict else other(value)


def apply(patch=setattr, folder=None):
    algorithms = catalogue.built_in()
    for kind in {*config.SECTIONS.values(), *(each.settings for each in algorithms)}:
        defaults = zip(settings.fields(kind), kind.__init__.__defaults__, strict=True)
        values = [old if name in NAMES else other_value(kind, name, old) for name, old in defaults]
        patch(kind.__init__, "__defaults__", tuple(values))
    changed = [dataclasses.replace(each, defaults=_changed(each.defaults)) for each in algorithms]
    patch(catalogue, "built_in", lambda: changed)
    usual = task_defaults.layers

    def for_task(task, chosen):
        return [
            (why, _changed(layer) if why != "no environment" else layer)
            for why, layer in usual(task, chosen)
        ]

    patch(task_defaults, "layers", for_task)
    patch(resolve, "DEFAULT_ENV_STEPS", 123)
    patch(rules, "OFFLINE_TRAIN_STEPS", 123)
    patch(config, "LARGEST_PACK", 2)
    presets = Path(tempfile.mkdtemp(dir=folder or "."))
    for name, path in layers.presets().items():
        (presets / f"{name}.toml").write_text(tomli_w.dumps(_changed(toml_text.read_file(path))))
    patch(layers, "_PRESETS", presets)
