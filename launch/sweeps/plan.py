"""From a sweep's flags to its runs, each checked before any starts."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from absl import flags

from common import config
from common.assembly import command_line, layers, memory, resolving, resuming
from common.assembly.layers import Layers
from common.base.errors import UsageError
from common.config import reading, toml_text
from common.config.experiment import Experiment
from common.environments import factory
from common.process import imports, machine
from common.storage.run_folder import RunFolder
from launch.sweeps import bsuite_runs
from launch.sweeps.ranges import MOST_RUNS, axes, seeds
from launch.sweeps.run import SEARCH_FILE, Run, measured_settings, task_folder

NEIGHBOURS = 4  # Beside the server: the learner, the actor, and a helper of each.


def make(root: Path, f: flags.FlagValues) -> tuple[list[Run], int]:
    """The runs, and how many of them this machine has room for at once."""
    check_no_single_run(root)
    if (root / SEARCH_FILE).exists():
        raise UsageError(
            f"{root} holds a search. Give its --search flags to go on, or pick a new --root_dir."
        )
    if f.bsuite and f.env:
        raise UsageError("--bsuite names the environments. Leave out --env.")
    digests = command_line.load_code(f)
    runs: dict[Path, Run] = {}
    kinds: dict[tuple, list[tuple[str | None, Layers]]] = {}
    variants = list(_variants(f))
    # A setting that only some of the algorithms use is for those. One that none uses is refused.
    idle_in_all = set.intersection(*(given.idle_keys() for *_, given in variants))
    for variant, task, shared in variants:
        varied = {each.partition("=")[0] for each in variant}
        given = shared.without(shared.idle_keys() - idle_in_all - varied)
        kind = variant, task and bsuite_runs.experiment_of(task)
        kinds.setdefault(kind, []).append((task, given))
    room, others = machine.cores(), passed_on(f)
    asked = "1" if f.seeds is None else f.seeds
    earlier = {
        (variant, task): _begun(task_folder(root, variant, task))
        for (variant, _), members in kinds.items()
        for task, _ in members
    }
    samples = {  # One run of each kind that has begun.
        kind: (given.accepting(old.config.to_data()), old)
        for kind, members in kinds.items()
        for task, given in members
        if (old := earlier[kind[0], task])
    }
    recipes = {} if all(earlier.values()) else _kept_recipes(samples.values(), f.deadline_seconds)
    for (variant, _), members in kinds.items():
        begun = {task: earlier[variant, task] for task, _ in members}
        # The ids of one bsuite experiment differ only in size, and the last is the largest.
        task, given = members[-1]
        as_run = given.accelerated() if f.use_gpu else given
        chosen = _resolve(as_run, begun[task], digests, f.deadline_seconds, variant)
        room = min(room, 1 if f.use_gpu else room_for(chosen))
        first, env = reading.read_seed(given.data), chosen.config.env
        measured = measured_settings(env.slow, env.competitive)
        named = "recipe" in reading.section_data(given.data, "algorithm")
        algorithm = chosen.config.algorithm
        recipe = "" if named else recipes.get((algorithm.name, algorithm.recipe), "")
        for (task, given), seed in itertools.product(members, seeds(asked, first)):
            # A new seed joins the others with their settings, whatever the defaults are by now.
            start = resuming.over_stored(given, old.config) if (old := begun[task]) else None
            run = Run(
                root, variant, task, seed, f.preset, given, start, measured, others, recipe=recipe
            )
            _check_unchanged(run, {} if f.allow_changed_imports else digests)
            runs[run.folder.root] = run
            if len(runs) > MOST_RUNS:
                raise UsageError(f"The sweep has over {MOST_RUNS:,} runs. Make it smaller.")
    make_folder(root, [each.partition("=")[0] for each in f.grid])
    # A whole first seed tells more, sooner, than all the seeds of one variant.
    return sorted(runs.values(), key=lambda run: run.seed), room


def make_folder(root: Path, keys: Iterable[str]) -> None:
    """The values of the `keys` that a sweep varies name its runs, in folders, tables and plots."""
    if any(map(config.is_kwargs, keys)):
        with contextlib.suppress(OSError):  # Taking its lock explains that.
            root.mkdir(0o700, parents=True, exist_ok=True)


def check_no_single_run(root: Path) -> None:
    if RunFolder(root).record_file.exists():
        raise UsageError(f"{root} holds a single run. Give the sweep a --root_dir of its own.")


def in_order(assignments: Sequence[str]) -> list[str]:
    """The name goes first: a change of algorithm drops the settings before it in silence."""
    return sorted(assignments, key=lambda each: not each.startswith("algorithm.name="))


def _variants(f: flags.FlagValues) -> Iterator[tuple[tuple[str, ...], str | None, Layers]]:
    """Each point of the grid on each task, with its settings."""
    envs = [f"bsuite:{each}" for each in bsuite_runs.expand(f.bsuite)] if f.bsuite else [f.env]
    stored = toml_text.read_file(Path(f.config).expanduser()) if f.config else None
    for variant, env in itertools.product(itertools.product(*axes(f.grid)), envs):
        assignments = in_order([*f.set, *variant])
        read = functools.partial(layers.read, f.preset, stored, env, f.algorithm, f.seed)
        given = read(assignments)
        if task := bsuite_runs.id_in(given.data):
            given = read(
                [*bsuite_runs.budget(task), *assignments, *bsuite_runs.logging(task, given.data)]
            )
        yield variant, task, given


def _begun(folder: Path) -> Experiment | None:
    """That of one of the seeds in `folder`, if any has begun."""
    records = sorted(folder.glob("seed-*/run.json"))
    return RunFolder(records[0].parent).stored_experiment() if records else None


def _kept_recipes(
    begun: Iterable[tuple[Layers, Experiment]], seconds: float
) -> dict[tuple[str, str], str]:
    """For an algorithm and a recipe that is its default now, the one that the sweep began with."""
    kept = {}
    for given, old in begun:
        if recipe := old.config.algorithm.recipe:
            probe = resolving.inspect(given.data, seconds, old.spaces, resumes=True)
            today = resolving.fit(given, probe).config.algorithm
            kept[today.name, today.recipe] = recipe
    return kept


def _resolve(
    given: Layers,
    begun: Experiment | None,
    digests: Mapping[str, str],
    seconds: float,
    variant: Sequence[str],
) -> Experiment:
    try:
        if begun is None:
            chosen = resolving.resolve(given, digests, seconds)
        else:
            seed = {"seed": begun.config.seed}
            same_seed = dataclasses.replace(given, user=[*given.user, seed])
            chosen = resuming.resolve(same_seed, begun, digests, seconds)
            if changes := config.fixed_changes(begun.config, chosen.config):
                raise UsageError(
                    f"The sweep has begun with other settings: {'; '.join(changes)}. Put that "
                    "back, or pick a new --root_dir."
                )
        memory.check(chosen, NEIGHBOURS)
    except UsageError as error:
        raise UsageError(f"With {' and '.join(variant)}: {error}" if variant else error) from None
    return chosen


def room_for(chosen: Experiment) -> int:
    """The roles of a run mostly take turns, so it keeps about one core busy, or its workers do."""
    env = chosen.config.env
    if env.id and factory.worker_index_kwarg(
        env
    ):  # Each run would take the same ports or licences.
        return 1
    fit = machine.memory_bytes() // memory.needed_bytes(chosen, NEIGHBOURS)
    return max(1, min(machine.cores() // max(1, env.workers), fit))


def _check_unchanged(run: Run, digests: Mapping[str, str]) -> None:
    """`chorus train` never sees a run that is done, and one row must not mix two experiments."""
    if not run.has_ended():
        return
    if changed := [key for key in run.changed_settings() if not key.startswith("stop.")]:
        raise UsageError(
            f"{run.folder} has finished with another {', '.join(changed)}. Put that back, or "
            "pick a new --root_dir. To compare settings in one sweep, use --grid from the start."
        )
    stored = run.folder.stored_experiment() if digests else None
    if stored and (edited := imports.changed(stored.imports, digests)):
        raise UsageError(
            f"The --imports code ({', '.join(edited)}) has changed since {run.folder} finished. "
            "Pick a new --root_dir, or pass --allow_changed_imports."
        )


def passed_on(f: flags.FlagValues) -> list[str]:
    """The flags that every run of a sweep or a search gets as they are."""
    switches = [f"--{name}" for name in ("use_gpu", "allow_changed_imports") if f[name].value]
    code = command_line.code_flags(f.imports, f.env_python)
    return [*code, f"--deadline_seconds={f.deadline_seconds}", *switches]
