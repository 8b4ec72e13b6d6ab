"""Plays runs, folders of seeds and rules on the same episodes, and says which is better.

Usage: chorus compare RUN|FOLDER|RULE ... [--env=ID] [--episodes=N] [--output=PICTURE] [--json]

Runs in one FOLDER that differ only in their seed count as one entry. RULE is `random`, or a name
that the --imports give to chorus.register_rule.
"""

import contextlib
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags

from actor import players
from common.assembly import command_line
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.process import children, logs, runtime, signals
from launch.results import comparing, entrants, scoring
from launch.results.entrants import Entrant
from launch.results.stored_run import StoredRun

_log = logging.getLogger(__name__)

_FORMATS = (".png", ".svg", ".pdf")

Score = dict[str, Any]


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add(flags.DEFINE_string, "env", None, "The environment. By default, that of the runs.")
    doc = "KEY=VALUE: changes the environment, like env.kwargs.size=8. Repeatable."
    defined.add(flags.DEFINE_multi_string, "set", [], doc)
    defined.add(flags.DEFINE_integer, "episodes", 100, "How many each plays.", lower_bound=1)
    doc = "Episode i is reset with this plus i."
    defined.add(flags.DEFINE_integer, "seed", 1_000_000, doc, lower_bound=0, upper_bound=2**31)
    doc = "Each run's best or latest. By default the best, if any has been scored."
    defined.add(flags.DEFINE_enum, "policy", None, doc, enum_values=["best", "latest"])
    doc = "What to call an entry. Give it once for each, in their order."
    defined.add(flags.DEFINE_multi_string, "name", [], doc)
    doc = "The picture: a .png, .svg or .pdf, or nothing for none."
    defined.add(flags.DEFINE_string, "output", "comparison.png", doc)
    defined.add(flags.DEFINE_bool, "json", False, "Print one JSON object.")
    defined.add_imports()
    defined.add_deadline()
    named: list[str] = []
    f = defined.parse(arguments, named)
    picture = command_line.output_file(f.output, "output") if f.output else None
    if picture and picture.suffix.lower() not in _FORMATS:
        raise UsageError(f"--output must end in one of {', '.join(_FORMATS)}, not {f.output!r}.")
    if not named:
        raise UsageError("Name the runs, folders or rules: chorus compare runs/sac runs/ppo random")
    if len(f.name) not in (0, len(named)):
        raise UsageError(f"Give --name once for each of the {len(named)} entries, or not at all.")

    with logs.results_only() as output, contextlib.ExitStack() as stack:
        command_line.load_code(f)
        labels = f.name or [text.rstrip("/") or text for text in named]
        pairs = zip(named, labels, strict=True)
        field = [each for text, name in pairs for each in entrants.find(text, name, stack)]
        comparison = _compared(field, f)
        text = json.dumps(comparison) if f.json else comparing.as_text(comparison)
        print(text, file=output, flush=True)
        if picture:
            from launch.results import figure

            figure.save_comparison(comparison, picture)
            if not f.json:
                print(f"The picture is in {picture}.", file=output)


def _compared(field: Sequence[Entrant], f: flags.FlagValues) -> dict[str, Any]:
    names, runs = [each.name for each in field], [run for each in field for run in each.runs]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"{twice} is named twice. Name each entry once.")
    if empty := next((run for run in runs if not run.folder.policy_checkpoints.numbers()), None):
        raise UsageError(f"{empty.folder} holds no policy yet. Train it, or move it away.")
    for_rules, of_run = entrants.experiments(runs, f.env, f.set, f.deadline_seconds)
    if runs:
        runtime.load()
    scored = []
    for entrant in field:
        folders = [str(run.folder) for run in entrant.runs]
        scores = [
            _in_child(str(run.folder), _score_run, of_run[run], run, f) for run in entrant.runs
        ] or [_in_child(entrant.name, _score_rule, for_rules, entrant.rule, f)]
        scored.append(comparing.Scored(entrant.name, entrant.kind, folders, scores))
    played = {"env": for_rules.config.env.id, "episodes": f.episodes, "seed": f.seed}
    return played | comparing.compare(scored)


def _in_child(name: str, score: Callable[..., Score], *arguments: Any) -> Score:
    """So that nothing that one policy changes in its process reaches the next."""
    _log.info("Playing %s.", name)
    return children.call_in_child("chorus-compare", lambda: score(*arguments), signals.check)


def _score_run(experiment: Experiment, run: StoredRun, f: flags.FlagValues) -> Score:
    runtime.use_cpu(threads=1)
    with contextlib.closing(scoring.Scorer(experiment, f.episodes, f.seed)) as scorer:
        return scorer.score(run.choose(f.policy).weights)


def _score_rule(experiment: Experiment, rule: players.Rule | None, f: flags.FlagValues) -> Score:
    experiment = players.fitted(experiment, rule)
    with contextlib.closing(scoring.Scorer(experiment, f.episodes, f.seed)) as scorer:
        return scorer.score(rule)
