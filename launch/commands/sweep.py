"""Trains an experiment over seeds, a grid of settings or bsuite ids, or searches for settings.

Usage: chorus sweep EXPERIMENT --root_dir=DIR [--seeds=N] [--grid KEY=A,B]... [--bsuite=IDS]
       chorus sweep EXPERIMENT --root_dir=DIR --search KEY=RANGE... [--trials=N] [--seeds=N]

A sweep ends with a table and a plot. A search also writes the best settings to best.toml, and
compares them with the starting ones on new seeds. The same command on the same --root_dir goes on
where it stopped, and one with more seeds, values, ids or trials adds only the runs that are new.
"""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from absl import flags

from common.assembly import command_line
from common.base.errors import ChorusError, Stopped, UsageError
from common.process import children, runtime, signals
from common.storage import locks
from launch.commands import train
from launch.sweeps import plan, pool, report
from launch.sweeps.search import comparison, leftovers, trials
from launch.sweeps.search import plan as search_plan
from launch.sweeps.search import report as search_report


def run(arguments: Sequence[str]) -> None:
    f = parse(arguments)
    root = command_line.folder(f.root_dir)
    if f.trials is not None and not f.search:
        raise UsageError("--trials counts the trials of a search. Add --search KEY=RANGE.")
    (_search if f.search else _sweep)(root, f)


def parse(arguments: Sequence[str]) -> flags.FlagValues:
    defined = command_line.Flags(__doc__)
    defined.add_experiment()
    defined.add_root_dir("A local folder, which gets a folder for each run.")
    doc = (
        "How many, counted from --seed; or which, as in 0,3,7 or 5-9. By default 1. For a search, "
        f"the new seeds of its last comparison; by default the {search_plan.SEEDS} after --seed."
    )
    defined.add(flags.DEFINE_string, "seeds", None, doc)
    doc = "KEY=A,B,...: the values of a setting to try. Repeat it for every combination."
    defined.add(flags.DEFINE_multi_string, "grid", [], doc)
    doc = "Experiments, ids or ranges, as in catch,memory_len/9,deep_sea/0-5; or all."
    defined.add(flags.DEFINE_list, "bsuite", [], doc)
    doc = (
        "KEY=RANGE: a setting to tune. RANGE is LOW..HIGH, log:LOW..HIGH or the choices A,B,... "
        "Repeat it for more settings."
    )
    defined.add(flags.DEFINE_multi_string, "search", [], doc)
    doc = f"How many sets of values a search tries; by default {search_plan.TRIALS}."
    defined.add(flags.DEFINE_integer, "trials", None, doc, lower_bound=1, upper_bound=10_000)
    doc = "Runs at a time; by default, as many as the cores and the memory allow."
    defined.add(flags.DEFINE_integer, "parallel", None, doc, lower_bound=1)
    defined.add(flags.DEFINE_bool, "use_gpu", False, "Train on the GPUs, one run at a time.")
    defined.add_imports()
    defined.add_deadline()
    return defined.parse(arguments)


def _search(root: Path, f: flags.FlagValues) -> None:
    chosen = children.call_in_child(
        "chorus-plan", functools.partial(search_plan.make, root, f), signals.check
    )
    locks.take(root, "sweep")
    record = chosen.open_record()
    search_report.opening(chosen, record)
    leftovers.wait_for(root, f.deadline_seconds)
    runtime.load()
    with _saying_how_to_go_on():
        trials.train(train.run, chosen, record)
        best = search_report.trials(chosen, record)
        sides = comparison.sides(chosen, best)
        failures = comparison.train(train.run, chosen, record, sides)
    search_report.closing(chosen, best, sides, command_line.code_flags(f.imports, f.env_python))
    _raise_for(failures, sum(map(len, sides)))


def _sweep(root: Path, f: flags.FlagValues) -> None:
    # In a child, because each run loads the --imports afresh.
    runs, room = children.call_in_child(
        "chorus-plan", functools.partial(plan.make, root, f), signals.check
    )
    locks.take(root, "sweep")
    waiting = [each for each in runs if not each.is_done()]
    parallel = min(f.parallel or room, len(waiting))
    done = f", of which {len(runs) - len(waiting)} are done" if len(waiting) < len(runs) else ""
    pace = f", {parallel} at a time" if len(waiting) > 1 else ""
    print(f"Sweeping {len(runs)} run{'s' * (len(runs) > 1)} in {root}{done}{pace}", flush=True)
    failures = {}
    if waiting:
        runtime.load()
        with _saying_how_to_go_on():
            failures = pool.train(train.run, waiting, parallel, len(runs))
    report.write(root, runs)
    _raise_for(failures, len(runs))


@contextlib.contextmanager
def _saying_how_to_go_on() -> Iterator[None]:
    try:
        yield
    except Stopped:
        saved = "" if signals.repeated() else " and saved"
        print(f"Stopped{saved}. Run the same command again to go on.")
        raise


def _raise_for(failures: Mapping[str, str], total: int) -> None:
    if failures:
        name, cause = next(iter(failures.items()))
        raise ChorusError(
            f"{len(failures)} of {total} runs failed. The same command tries them again. "
            f"The first was {name}: {cause}"
        )
