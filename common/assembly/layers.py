"""Lays a preset, a config file and flags over one another."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from common import settings
from common.algorithms import catalogue
from common.base.errors import UsageError, suggest
from common.config import env_ids, migrations, near_misses, reading, toml_text

_PRESETS = Path(__file__).parent.with_name("presets")


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_PRESETS.glob("*.toml"))}


def preset_path(name: str) -> Path:
    if name not in presets():
        raise UsageError(f"Unknown preset {name!r}. {suggest(name, presets())}")
    return presets()[name]


@dataclasses.dataclass(frozen=True)
class Layers:
    """The settings that a command gives, unchecked. A preset is Chorus's, and may change."""

    preset: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    user: Sequence[Mapping[str, Any]] = ()  # The file and each flag, in order.

    @property
    def data(self) -> dict[str, Any]:
        return combine(self.preset, *self.user)

    @property
    def user_data(self) -> dict[str, Any]:
        return _merged(_for_last_run([self.preset, *self.user])[1:])

    @property
    def preset_data(self) -> Mapping[str, Any]:
        return _for_last_run([self.preset, *self.user])[0]

    def with_defaults(self, layer: Mapping[str, Any]) -> "Layers":
        """As a preset would give them, so that they change no stored run."""
        return Layers(toml_text.merge(self.preset, layer), self.user)

    def accelerated(self) -> "Layers":
        """A preset has its sizes already."""
        return self if self.preset else self.with_defaults({"learner": {"accelerated": True}})

    def accepting(self, stored: Mapping[str, Any]) -> "Layers":
        """For a run that has begun: a near miss that its `stored` config holds is no error."""
        return Layers(self.preset, [near_misses.accepted(layer, stored) for layer in self.user])

    def idle_keys(self) -> set[str]:
        """Those of the user's settings that would have no effect."""
        unused = reading.without_effect(settings.flattened(self.data))
        return unused & settings.flattened(self.user_data).keys()

    def without(self, keys: Collection[str]) -> "Layers":
        return Layers(self.preset, [settings.without(self.user_data, keys)]) if keys else self

    def with_repeats_as_defaults(self, defaults: Mapping[str, Any]) -> "Layers":
        """Where the user's settings only repeat these `defaults`, they count as defaults too."""
        return Layers(self.preset, [_beyond(self.user_data, defaults)]).with_defaults(defaults)


def _beyond(given: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    own = {key: value for key, value in given.items() if key not in usual or usual[key] != value}
    for key, value in own.items():
        if isinstance(value, Mapping) and isinstance(usual.get(key), Mapping):
            own[key] = _beyond(value, usual[key])
    return own


def read(
    preset: str | None = None,
    config_file: str | Mapping[str, Any] | None = None,
    env: str | None = None,
    algorithm: str | None = None,
    seed: str | None = None,
    assignments: Sequence[str] = (),
) -> Layers:
    """Each argument overrides those before it. `config_file` is a path, or what one held."""
    if preset is None and config_file is None and env is None and not assignments:
        raise UsageError(
            "Say what to train: --preset=NAME (see `chorus presets`), --config=FILE or --env=ID."
        )
    ready = None if preset is None else toml_text.read_file(preset_path(preset))
    layers: list[Mapping[str, Any]] = []
    if isinstance(config_file, str):
        config_file = toml_text.read_file(Path(config_file).expanduser())
    if config_file is not None:
        layers.append(migrations.of_file(config_file))
    if env is not None:
        layers.append({"env": {"id": env}})
    if algorithm is not None:
        layers.append({"algorithm": {"name": algorithm}})
    if seed is not None:
        layers.append({"seed": seed})
    layers += map(toml_text.parse_assignment, assignments)
    layers = list(map(near_misses.with_split_keys_marked, layers))
    return Layers(_without_other_games_goal([ready, *layers]) if ready else {}, layers)


def gather(*arguments: Any, **named: Any) -> dict[str, Any]:
    """What `read` finds, as the data of a new run."""
    return read(*arguments, **named).data


def combine(*layers: Mapping[str, Any]) -> dict[str, Any]:
    return _merged(_for_last_run(layers))


def _merged(layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return functools.reduce(toml_text.merge, layers, {})


def _without_other_games_goal(layers: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """The first layer, a preset. An Atari preset is for any game, but its goal is not."""
    envs = [reading.section_data(layer, "env") for layer in layers]
    ids = [str(env["id"]) for env in envs if "id" in env]
    own, played = env_ids.atari_game(ids[0].lower()), env_ids.atari_game(ids[-1].lower())
    if not env_ids.surely_atari(ids[0]) or own == played:
        return layers[0]
    return toml_text.merge(layers[0], {"stop": {"eval_return": settings.NONE}})


def _for_last_run(layers: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Later layers may pick another algorithm or recipe than a preset or a file has, or a dataset.

    That one then loses the settings which only its own kind of run has.
    """
    whole, fitted = _merged(layers), list(layers)
    last = reading.section_data(whole, "algorithm")
    for index, layer in enumerate(layers):
        first = reading.section_data(layer, "algorithm")
        if not (isinstance(first.get("name"), str) and isinstance(last["name"], str)):
            continue
        # One that names no recipe was meant for whichever it gets.
        gone = {key for key, _ in _keys({**last, **first}, layer) - _keys(last, whole)}
        before, after = (catalogue.settings_by_recipe(each["name"]) for each in (first, last))
        if str(first.get("recipe")) in before.keys() - after.keys():
            gone.add("algorithm.recipe")
        if gone:
            fitted[index] = settings.without(layer, gone)
    return fitted


def _keys(section: Mapping[str, Any], data: Mapping[str, Any]) -> set[tuple[str, Any]]:
    """Those of the recipe that the `algorithm` section names, or else of all its recipes.

    Each has its type, since two algorithms may mean different things by one name.
    """
    recipes = catalogue.settings_by_recipe(section["name"])
    offline = reading.read_dataset(data).offline
    named = recipes.get(str(section.get("recipe")).strip().casefold())
    kinds = [named] if named else recipes.values()
    return {each for kind in kinds for each in reading.types(kind, offline=offline).items()}
