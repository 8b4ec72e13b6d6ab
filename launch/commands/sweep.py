"""Trains an experiment over seeds, a grid of settings or bsuite ids, several runs at a time.

Usage: chorus sweep EXPERIMENT --root_dir=DIR [--seeds=N] [--grid KEY=A,B]... [--bsuite=IDS]

It ends with a table and a plot. The same command on the same --root_dir goes on where it stopped,
and one with more seeds, values or ids adds only the runs that are new.
"""

import functools
from collections.abc import Sequence

from absl import flags

from common.assembly import command_line
from common.base.errors import ChorusError, Stopped
from common.process import children, runtime, signals
from common.storage import locks
from launch.commands import train
from launch.sweeps import plan, pool, report


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_experiment()
    defined.add_root_dir("A local folder, which gets a folder for each run.")
    doc = "How many, counted from --seed; or which, as in 0,3,7 or 5-9."
    defined.add(flags.DEFINE_string, "seeds", "1", doc)
    doc = "KEY=A,B,...: the values of a setting to try. Repeat it for every combination."
    defined.add(flags.DEFINE_multi_string, "grid", [], doc)
    doc = "Experiments, ids or ranges, as in catch,memory_len/9,deep_sea/0-5; or all."
    defined.add(flags.DEFINE_list, "bsuite", [], doc)
    doc = "Runs at a time; by default, as many as the cores and the memory allow."
    defined.add(flags.DEFINE_integer, "parallel", None, doc, lower_bound=1)
    defined.add(flags.DEFINE_bool, "use_gpu", False, "Train on the GPUs, one run at a time.")
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)

    root = command_line.folder(f.root_dir)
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
        try:
            failures = pool.train(train.run, waiting, parallel, len(runs))
        except Stopped:
            saved = "" if signals.repeated() else " and saved"
            print(f"Stopped{saved}. Run the same command again to go on.")
            raise
    report.write(root, runs)
    if failures:
        name, cause = next(iter(failures.items()))
        raise ChorusError(
            f"{len(failures)} of {len(runs)} runs failed. The same command tries them again. "
            f"The first was {name}: {cause}"
        )
