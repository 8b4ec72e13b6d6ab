"""From a config's plain data to a `Config`, naming any key or value that is wrong."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from common import settings
from common.algorithms import catalogue
from common.algorithms.declaration import Algorithm, AlgorithmSettings
from common.base import limits, registry
from common.base.errors import UsageError, suggest
from common.config import FORMAT, KWARGS, SECTIONS, Config, env_ids, near_misses, rules, unused_keys
from common.config.sections import Dataset, Env
from common.portable import tags


def from_data(data: Mapping[str, Any]) -> Config:
    """A config from settings that are whole, or that need no defaults of a task."""
    return rules.apply(read_sections(data))


def read_sections(data: Mapping[str, Any]) -> Config:
    """Checks each setting, and fills in the declared defaults."""
    limits.check_nesting(data, "The config")
    read_format(data)
    algorithm = algorithm_in(section_data(data, "algorithm"))
    kinds = {**SECTIONS, "algorithm": algorithm.settings}
    _check_used(data, algorithm)
    _check_keys(data, kinds, algorithm.name)
    defaults = settings.nested(algorithm.defaults)
    try:
        _check_keys(
            {name: defaults[name] for name in defaults.keys() & kinds}, kinds, algorithm.name
        )
    except UsageError as error:
        raise UsageError(f"In the defaults that {algorithm.name} declares: {error}") from None
    sections: dict[str, Any] = {
        key: settings.read_section(kind, key, {**defaults.get(key, {}), **section_data(data, key)})
        for key, kind in kinds.items()
    }
    sections["env"] = read_env(data)
    names = {"name": algorithm.name} | ({"recipe": algorithm.recipe} if algorithm.recipe else {})
    sections["algorithm"] = dataclasses.replace(sections["algorithm"], **names)
    if (network := sections["algorithm"].network) not in registry.BUILT_IN_NETWORKS:
        registry.network(network)
    config = Config(seed=read_seed(data), **sections)
    rules.check_early(config)
    return config


def algorithm_in(section: Mapping[str, Any]) -> Algorithm:
    """If the `algorithm` section names no recipe: classic, or else one that has its settings."""
    recipes = catalogue.recipes(read_name(section))
    if "" in recipes:
        return recipes[""]
    if "recipe" in section:
        choices: Any = Literal[tuple(recipes)]
        return recipes[settings.read_value("algorithm.recipe", section["recipe"], choices, {})]
    classic = recipes[catalogue.CLASSIC]
    order = (classic, *recipes.values())
    return next((r for r in order if section.keys() <= settings.fields(r.settings).keys()), classic)


def declared(algorithm: Algorithm) -> dict[str, Any]:
    """The defaults before any task is known, by section."""
    kinds = {**SECTIONS, "algorithm": algorithm.settings}
    general = {"seed": 0} | {name: settings.to_data(kind()) for name, kind in kinds.items()}
    return settings.nested(settings.flattened(general) | dict(algorithm.defaults))


def types(kind: type[AlgorithmSettings], *, offline: bool) -> dict[str, Any]:
    """Of all the settings that a run has, by dotted key."""
    sections = {
        name: settings.hints(each) for name, each in {**SECTIONS, "algorithm": kind}.items()
    }
    every, unused = (
        settings.flattened({"seed": int, **sections}),
        unused_keys(kind, offline=offline),
    )
    return {key: hint for key, hint in every.items() if key not in unused}


def without_effect(values: Mapping[str, Any]) -> set[str]:
    """The keys that other runs have, but that do nothing for one with these dotted `values`."""
    if not (name := str(values.get("algorithm.name", "")).strip().casefold()):
        return set()
    offline = read_dataset(settings.nested(values)).offline
    kinds = catalogue.settings_by_recipe(name)
    kind = kinds.get("") or kinds.get(str(values.get("algorithm.recipe")).casefold())
    if kind is None:  # Reading the config explains that.
        return set()
    others = {field for each in kinds.values() for field in settings.fields(each)}
    unused = {f"algorithm.{field}" for field in others - settings.fields(kind).keys()}
    return unused | unused_keys(kind, offline=offline).keys()


def read_format(data: Mapping[str, Any]) -> int:
    version = settings.read_value("format", data.get("format", FORMAT), int, {"at_least": 1})
    if version > FORMAT:
        raise UsageError(f"This config has format {version}, from a newer Chorus. Upgrade Chorus.")
    return version


def read_name(section: Mapping[str, Any]) -> str:
    """Of the `algorithm` section."""
    return settings.read_value("algorithm.name", section.get("name", ""), str, {})


def read_seed(data: Mapping[str, Any]) -> int:
    return settings.read_value("seed", data.get("seed", 0), int, {"at_least": 0})


def read_env(data: Mapping[str, Any]) -> Env:
    """The `env` section alone, which is needed to pick a default algorithm."""
    others = {name: value for name, value in data.items() if name != "algorithm"}
    _check_keys(others, SECTIONS, "")
    _check_kwargs(data)
    env = settings.read_section(Env, "env", section_data(data, "env"))
    if not env.id and not read_dataset(data).offline:
        raise UsageError("env.id is not set. Name an environment, as in --env=CartPole-v1.")
    if ":" in env.id and env.id.rpartition(":")[0] not in env_ids.PREFIXED:
        # Gymnasium imports the part before a colon, and a config must never load code.
        raise UsageError(
            f"env.id {env.id[:100]!r} may not name a module. "
            "Load the module with --imports, and give the id alone. "
            f"The families are {', '.join(name + ':' for name in env_ids.PREFIXED)}"
        )
    return env


def read_dataset(data: Mapping[str, Any]) -> Dataset:
    section = section_data(data, "dataset")
    _check_keys({"dataset": section}, SECTIONS, "")
    return settings.read_section(Dataset, "dataset", section)


def section_data(data: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """One section of a config that has not been checked yet."""
    section = data.get(name, {})
    if not isinstance(section, Mapping):
        example = next(iter(settings.fields(SECTIONS[name])))
        raise UsageError(
            f"{name} is a section, not a value. Set a key in it, like {name}.{example}."
        )
    return section


def _check_used(data: Mapping[str, Any], algorithm: Algorithm) -> None:
    """Refuses a setting that exists, but would have no effect on this run."""
    name, recipes = algorithm.name, catalogue.recipes(algorithm.name)
    for key in section_data(data, "algorithm").keys() - settings.fields(algorithm.settings).keys():
        if others := [r for r, each in recipes.items() if key in settings.fields(each.settings)]:
            raise UsageError(
                f"The {algorithm.recipe} recipe of {name} has no algorithm.{key}. Leave it out, "
                f"or set algorithm.recipe={' or '.join(others)}."
            )
    stated = settings.flattened(data)
    for key, why in unused_keys(algorithm.settings, offline=read_dataset(data).offline).items():
        if key in stated:
            raise UsageError(f"{key} would have no effect, because {name} {why}. Leave it out.")


def _check_kwargs(data: Mapping[str, Any]) -> None:
    for section, key in KWARGS:
        table, name = section_data(data, section).get(key, {}), f"{section}.{key}"
        if not isinstance(table, dict) or tags.tag_of(table) == tags.ENV:
            raise UsageError(f"{name} must be a table, like {{size = 8}}. Or set {name}.size.")
        near_misses.refuse(table, name)
        tags.check(table, name)


def _check_keys(data: Mapping[str, Any], kinds: Mapping[str, type], algorithm: str) -> None:
    valid = ["format", "seed"]
    valid += [f"{name}.{key}" for name, kind in kinds.items() for key in settings.fields(kind)]
    for name, value in data.items():
        is_section = name in kinds or (isinstance(value, Mapping) and name not in valid)
        for key in [f"{name}.{key}" for key in section_data(data, name)] if is_section else [name]:
            if key in valid:
                continue
            # A right name in the wrong section is likelier than a misspelling.
            moved = [each for each in valid if each.split(".")[-1] == key.split(".")[-1]]
            advice = f"Did you mean {' or '.join(moved)}?" if moved else suggest(key, valid)
            owner = f" for {algorithm}" if name == "algorithm" else ""
            raise UsageError(f"Unknown setting {key[:100]}{owner}. {advice}")
