"""Draws the learning curves of one or many runs, and where their time went.

Usage: chorus plot FOLDER... [--x=steps|updates|time] [--output=FILE]

Each FOLDER is a run, or has runs below it. Runs that differ only in their seed become one line,
their mean, with a band from the lowest to the highest.
"""

from collections.abc import Sequence

from absl import flags

from common.assembly import command_line
from common.base.errors import UsageError, suggest
from common.storage.run_folder import RunFolder
from launch.results import curves, stored_run

_X = {"steps": "env_steps", "updates": "train_steps", "time": "wall_seconds"}
_FORMATS = (".png", ".svg", ".pdf")


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add(flags.DEFINE_multi_string, "root_dir", [], "Another way to give a FOLDER.")
    defined.add(flags.DEFINE_enum, "x", "steps", "What to draw against.", enum_values=list(_X))
    doc = "Names in metrics.jsonl; by default, the returns that the runs have."
    defined.add(flags.DEFINE_list, "metrics", [], doc)
    defined.add(flags.DEFINE_string, "output", "plot.png", "A .png, .svg or .pdf.")
    named: list[str] = []
    f = defined.parse(arguments, named)
    output = command_line.output_file(f.output, "output")
    if output.suffix.lower() not in _FORMATS:
        raise UsageError(f"--output must end in one of {', '.join(_FORMATS)}, not {output.name!r}.")
    if not named and not f.root_dir:
        raise UsageError("Name a run's folder, or one that has runs below it: chorus plot runs")

    runs = list(
        {run.name: run for text in [*named, *f.root_dir] for run in _runs_in(text)}.values()
    )
    known = {name for run in runs for name in run.metrics}
    for name in set(f.metrics) - known:
        raise UsageError(f"No run has the metric {name!r}. {suggest(name, known)}")
    from launch.results import figure

    groups = curves.grouped(runs)
    figure.save(groups, _X[f.x], f.metrics, output)
    print(f"Drew {'; '.join(groups)} in {output}")


def _runs_in(text: str) -> list[curves.Run]:
    folder = command_line.run_folder(text)
    with stored_run.opened(folder) as stored:
        root = stored.folder.root
        runs_below = [RunFolder(path.parent.resolve()) for path in sorted(root.rglob("run.json"))]
        runs = [
            curves.read(each)
            for each in ([stored.folder] if folder.uri else runs_below)
            if each.config.exists()
        ]
    if not any(run.metrics for run in runs):
        raise UsageError(f"{text} holds no run with metrics. Give the --root_dir of a learner.")
    return [run for run in runs if run.metrics]
