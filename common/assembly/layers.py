"""Lays a preset, a config file and flags over one another."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from common import algorithms, settings
from common.base.errors import UsageError, suggest
from common.config import env_ids, near_misses, reading, stored, toml_text

# An on-policy run's config holds what its queue needs for these, and not what its user chose.
_OF_A_QUEUE = {
    "actor": {"initial_collect_steps"},
    "replay": {"capacity", "min_size", "samples_per_insert", "reuse", "sequences_per_item"},
    "learner": {"updates_per_call"},
}
_PRESETS = Path(__file__).parent.with_name("presets")


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_PRESETS.glob("*.toml"))}


def preset_path(name: str) -> Path:
    if name not in presets():
        raise UsageError(f"Unknown preset {name!r}. {suggest(name, presets())}")
    return presets()[name]


@dataclasses.dataclass(frozen=True)
class Given:
    """The settings that a command gives, unchecked. A preset is Chorus's, and may change."""

    preset: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    own: Sequence[Mapping[str, Any]] = ()  # The user's layers.

    @property
    def data(self) -> dict[str, Any]:
        return combine(self.preset, *self.own)

    @property
    def own_data(self) -> dict[str, Any]:
        return combine(*self.own)

    def with_defaults(self, layer: Mapping[str, Any]) -> "Given":
        """As a preset would give them, so that they change no stored run."""
        return Given(toml_text.merge(self.preset, layer), self.own)

    def accelerated(self) -> "Given":
        """A preset has its sizes already."""
        return self if self.preset else self.with_defaults({"learner": {"accelerated": True}})

    def accepting(self, stored: Mapping[str, Any]) -> "Given":
        """For a run that has begun: a near miss that its `stored` config holds is no error."""
        return Given(self.preset, [near_misses.accepted(layer, stored) for layer in self.own])

    def demoted(self, defaults: Mapping[str, Any]) -> "Given":
        """Where the user's settings only repeat these `defaults`, they count as defaults too."""
        return Given(self.preset, [_beyond(self.own_data, defaults)]).with_defaults(defaults)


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
) -> Given:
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
        layers.append(stored.migrated(config_file))
    if env is not None:
        layers.append({"env": {"id": env}})
    if algorithm is not None:
        layers.append({"algorithm": {"name": algorithm}})
    if seed is not None:
        layers.append({"seed": seed})
    layers += map(toml_text.parse_assignment, assignments)
    layers = list(map(near_misses.with_split_keys_marked, layers))
    if not ready:
        return Given({}, layers)
    given = Given(_without_other_games_goal([ready, *layers]), layers)
    name = reading.section_data(given.data, "algorithm").get("name")
    # Another algorithm's preset is no less tuned for the classic recipe.
    lacks = "recipe" in _setting_names(str(name)) - reading.section_data(ready, "algorithm").keys()
    return given.with_defaults({"algorithm": {"recipe": "classic"}}) if lacks else given


def gather(*arguments: Any, **named: Any) -> dict[str, Any]:
    """What `read` finds, as the data of a new run."""
    return read(*arguments, **named).data


def combine(*layers: Mapping[str, Any]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for layer in layers:
        data = toml_text.merge(_without_old_algorithm(data, layer), layer)
    return data


def _without_other_games_goal(layers: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """The first layer, a preset. An Atari preset is for any game, but its goal is not."""
    envs = [reading.section_data(layer, "env") for layer in layers]
    ids = [str(env["id"]) for env in envs if "id" in env]
    own, played = env_ids.atari_game(ids[0].lower()), env_ids.atari_game(ids[-1].lower())
    if not env_ids.surely_atari(ids[0]) or own == played:
        return layers[0]
    return toml_text.merge(layers[0], {"stop": {"eval_return": settings.NONE}})


def _without_old_algorithm(data: dict[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """When a layer picks another algorithm, drops the settings that only the old one has."""
    before = reading.section_data(data, "algorithm")
    old, new = before.get("name"), reading.section_data(layer, "algorithm").get("name")
    if not (isinstance(old, str) and isinstance(new, str)):
        return data
    gone = _setting_names(old) - _setting_names(new)
    dropped = {"algorithm": gone}
    if "rollouts" in gone and stored.written_by_a_run(data):
        dropped = _OF_A_QUEUE | {"algorithm": gone | {"decay_updates"}}
    return data | {
        section: {k: v for k, v in reading.section_data(data, section).items() if k not in keys}
        for section, keys in dropped.items()
    }


def _setting_names(algorithm: str) -> set[str]:
    """The --imports may not have run yet. An agent that they register has the general ones."""
    known = algorithm.casefold() in algorithms.names()
    return set(
        settings.fields(algorithms.get(algorithm).settings if known else algorithms.Settings)
    )
