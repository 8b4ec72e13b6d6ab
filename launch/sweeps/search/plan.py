"""From a search's flags to all that it needs, checked before any trial starts."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from common import settings
from common.assembly import command_line, layers, memory, resolving
from common.assembly.layers import Layers
from common.base import extras
from common.base.errors import UsageError
from common.config import Config, is_kwargs, migrations, near_misses, reading, toml_text
from common.config.experiment import Experiment
from launch.sweeps import plan as sweep_plan
from launch.sweeps import ranges
from launch.sweeps.run import SEARCH_FILE, Run, measured_settings
from launch.sweeps.search import checks, scores, state
from launch.sweeps.search import space as spaces
from launch.sweeps.search.state import Record, Trial

TRIALS, SEEDS = 20, 3
_FREE_SECTIONS = ("checkpoint.", "publish.", "metrics.", "archive.")  # They change no score.


@dataclasses.dataclass(frozen=True)
class Search:
    root: Path
    space: spaces.Space
    budget: scores.Budget
    trials: int
    seed: int  # Of every trial, and of the choice of their values.
    new_seeds: Sequence[int]
    parallel: int
    preset: str | None
    given: Callable[[Sequence[str]], Layers]  # The starting settings, changed by assignments.
    flags: Sequence[str]  # The others, for `chorus train`.
    blank: Record  # As it would be before the first trial.
    allow_changed_imports: bool

    @property
    def best_file(self) -> Path:
        return self.root / "best.toml"

    def open_record(self) -> Record:
        """The stored record, or else a new one. The caller holds the folder's lock."""
        if (old := state.read(self.root)) is None:
            state.write(self.root, self.blank)
            return self.open_record()
        allowed = self.allow_changed_imports
        state.check_same(self.root, old, self.blank, allow_changed_imports=allowed)
        return old

    def check_code(self, record: Record, run: Run) -> None:
        if not self.allow_changed_imports:
            state.check_code(record, run.folder)

    def run(self, place: str, seed: int, given: Layers, title: str = "") -> Run:
        preset = self.preset if given.preset else None
        root, measured = (
            self.root / place,
            measured_settings(self.blank.slow, self.blank.competitive),
        )
        return Run(root, (), None, seed, preset, given, None, measured, self.flags, title)

    def run_of(self, trial: Trial) -> Run:
        return self.run(f"trials/{trial.number}", self.seed, self.given(trial.assignments))


def make(root: Path, f: flags.FlagValues) -> Search:
    if f.grid or f.bsuite:
        raise UsageError(
            "--search tunes one experiment, so it takes no --grid or --bsuite. Give a grid's "
            "values as choices, like --search algorithm.n_step=1,3, and one task with --env."
        )
    space = spaces.parse(f.search)
    extras.require("--search", "search", "optuna")
    _check_folder(root)
    old, digests = state.read(root), command_line.load_code(f)
    stored = toml_text.read_file(Path(f.config).expanduser()) if f.config else None
    read = functools.partial(layers.read, f.preset, stored, f.env, f.algorithm, f.seed)
    if old is not None:  # It goes on only with the settings that it began with.
        read = functools.partial(_with_near_misses, read)
    given = functools.partial(_given, read, f.set)

    timed: dict[str, Any] = (
        {"env": {"slow": old.slow, "competitive": old.competitive}} if old else {}
    )
    timed |= {"learner": {"accelerated": True}} if f.use_gpu and not f.preset else {}
    inspection = resolving.inspect(given([]).data, f.deadline_seconds, resumes=old is not None)

    def fit(assignments: Sequence[str]) -> Config:
        return resolving.fit(given(assignments).with_defaults(timed), inspection).config

    starting = list(f.set)
    if _needs_classic(space, fit([]), given([]).data):
        starting.append("algorithm.recipe=classic")
        given = functools.partial(_given, read, starting)
    if old is not None and not checks.algorithms(space):
        starting = [*starting, *_earlier_defaults(old, given([]), fit([]))]
        given = functools.partial(_given, read, starting)
    start = resolving.finish(fit([]), inspection, digests, f.deadline_seconds)
    slow, seed = bool(start.config.env.slow), start.config.seed

    def experiment(config: Config) -> Experiment:
        return dataclasses.replace(start, config=config)

    def resolve(assignments: Sequence[str]) -> Config:
        config = fit([f"env.slow={slow}", *assignments])
        memory.check(experiment(config), sweep_plan.NEIGHBOURS)
        return config

    budget = scores.budget_of(start.config)
    typed, extremes = checks.checked(space, resolve)
    room = 1 if f.use_gpu else min(sweep_plan.room_for(experiment(each)) for each in extremes)
    sweep_plan.make_folder(root, space)
    return Search(
        root=root,
        space=typed,
        budget=budget,
        trials=int(min(f.trials or TRIALS, spaces.size(typed))),
        seed=seed,
        new_seeds=_new_seeds(f.seeds, seed),
        parallel=f.parallel or room,
        preset=f.preset,
        given=given,
        flags=sweep_plan.passed_on(f),
        blank=_blank_record(typed, start, resolve),
        allow_changed_imports=f.allow_changed_imports,
    )


def _needs_classic(space: spaces.Space, start: Config, data: Mapping[str, Any]) -> bool:
    """The trials of such a search get it, and so must the config that they are compared with."""
    keys = {key.removeprefix("algorithm.") for key in space if key.startswith("algorithm.")}
    chosen = {"name", "recipe"} & keys or "recipe" in reading.section_data(data, "algorithm")
    lacking = keys - settings.fields(start.algorithm).keys()
    return bool(start.algorithm.recipe and lacking and not chosen)


def _earlier_defaults(old: Record, given: Layers, start: Config) -> list[str]:
    """Assignments with which a stored search goes on as it began, where defaults have changed."""
    values = {key: json.loads(text) for key, text in old.settings.items() if not is_kwargs(key)}
    stored = settings.flattened(migrations.of_run(settings.nested(values | {"format": 1})))
    today = json.loads(json.dumps(start.values(), default=str))
    if stored["algorithm.name"] != today["algorithm.name"]:
        return []  # It is refused as another search.
    same_recipe = stored.get("algorithm.recipe") == today.get("algorithm.recipe")
    asked = {"format", "env.id", *settings.flattened(given.user_data)}
    return [
        f"{key}={json.dumps(settings.NONE if value is None else value)}"
        for key, value in stored.items()
        if key not in asked and not (same_recipe and today.get(key) == value)
    ]


def _given(read: Callable[..., Layers], own: Sequence[str], more: Sequence[str]) -> Layers:
    """A starting setting that a trial's algorithm has no use for is for the other trials."""
    given = read(sweep_plan.in_order([*own, *more]))
    varied = {each.partition("=")[0] for each in more}
    return given.without(given.idle_keys() - varied if "algorithm.name" in varied else ())


def _with_near_misses(read: Callable[..., Layers], assignments: Sequence[str]) -> Layers:
    given = read(assignments)
    return Layers(given.preset, near_misses.unmarked(list(given.user)))


def _check_folder(root: Path) -> None:
    sweep_plan.check_no_single_run(root)
    runs = (path for depth in range(3) for path in root.glob("*/" * depth + "seed-*/sweep.json"))
    if not (root / SEARCH_FILE).exists() and any(runs):
        raise UsageError(
            f"{root} holds the runs of a sweep, but no {SEARCH_FILE}. Give the search a --root_dir "
            "of its own."
        )


def _new_seeds(text: str | None, seed: int) -> list[int]:
    chosen = list(dict.fromkeys(ranges.seeds(str(SEEDS) if text is None else text, seed + 1)))
    if seed in chosen:
        raise UsageError(
            f"The trials use seed {seed}, so it cannot test their winner. Leave it out of --seeds."
        )
    return chosen


def _blank_record(space: spaces.Space, start: Experiment, resolve: checks.Resolve) -> Record:
    # A setting that is at the default of one algorithm may still change another.
    configs = {"": start.config} | {f" with {a}": resolve([a]) for a in checks.algorithms(space)}
    values = {
        key + label: json.dumps(value, sort_keys=True, default=str, ensure_ascii=False)
        for label, config in configs.items()
        for key, value in config.values().items()
        if not key.startswith(_FREE_SECTIONS)
    }
    return Record(
        ranges={key: str(each) for key, each in space.items()},
        slow=bool(start.config.env.slow),
        competitive=start.config.env.competitive,
        settings=values,
        imports=dict(start.imports),
    )
