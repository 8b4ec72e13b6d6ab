"""Records episodes of a saved policy, a rule or random play in an archive.

Usage: chorus collect --root_dir=DIR [--policy=best|latest|STEP|RULE] --episodes=N --output=URI
       chorus collect --env=ID --policy=RULE --episodes=N --output=URI

RULE is `random`, or a name that the --imports give to chorus.register_rule.
The same command again adds only the episodes that are missing. Another --seed adds new ones.
"""

import contextlib
import json
import sys
from collections.abc import Sequence

from absl import flags

from actor import players
from common.archive.archive import Archive
from common.assembly import command_line, datasets
from common.base import uris
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.process import logs, runtime
from launch.episode_tools import summary
from launch.episode_tools.recording import Recording
from launch.results import playing, stored_run


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_root_dir("The run's folder.", required=False)
    doc = "best, latest, a train step or a rule. By default the best, if any has been scored."
    defined.add(flags.DEFINE_string, "policy", None, doc)
    defined.add(flags.DEFINE_integer, "episodes", None, "How many.", lower_bound=1, required=True)
    doc = "A folder, s3://, gs:// or bigtable://PROJECT/INSTANCE/TABLE."
    defined.add(flags.DEFINE_string, "output", None, doc, required=True)
    defined.add(flags.DEFINE_string, "env", None, "The environment, if there is no run with one.")
    doc = "KEY=VALUE, like env.kwargs.size=8. With a run, only eval.max_episode_steps."
    defined.add(flags.DEFINE_multi_string, "set", [], doc)
    defined.add(flags.DEFINE_bool, "explore", False, "Act as the actors do, and not greedily.")
    doc = "Episode i is reset with this plus i."
    defined.add(flags.DEFINE_integer, "seed", 2_000_000, doc, lower_bound=0, upper_bound=2**31)
    defined.add(flags.DEFINE_bool, "json", False, "Sum up the new episodes as one JSON object.")
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)
    uri = uris.check_archive(f.output, "--output")

    with logs.results_only() as output:
        chosen, policy = _player(f)
        datasets.check_recordable(chosen.spaces)
        with contextlib.closing(
            Recording(chosen, policy, f.episodes, f.seed, explore=f.explore)
        ) as recording:
            archive = Archive(uri, f.deadline_seconds)
            archive.open_for(chosen.spaces, chosen.config.env.id)
            added = summary.Summary()
            archive.add(added.watching(recording.play(archive.ids())))
        news = json.dumps(added.as_data()) if f.json else added.as_news(f.output, f.episodes)
        print(news, file=output)
        if recording.cut:
            print(
                f"{recording.cut} had not ended after {recording.plan.limit.steps:,} steps, and "
                "are stored as truncated there; eval.max_episode_steps sets that.",
                file=sys.stderr if f.json else output,
            )


def _player(f: flags.FlagValues) -> tuple[Experiment, players.Policy]:
    command_line.load_code(f)
    if not f.root_dir:
        if not (f.env and f.policy):
            raise UsageError("Give the --root_dir of a run, or --env=ID with --policy=random|RULE.")
        rule = _rule(f)
        return players.fitted(playing.without_run(f.env, f.set, f.deadline_seconds), rule), rule
    if any(not each.startswith("eval.max_episode_steps=") for each in f.set):
        raise UsageError("A run's own settings apply, but eval.max_episode_steps. Leave out --set.")
    with stored_run.opened(command_line.run_folder(f.root_dir)) as stored:
        chosen = playing.with_limit(playing.playable(stored, f.env, f.deadline_seconds), f.set)
        if players.is_rule(f.policy):
            rule = _rule(f)
            return players.fitted(chosen, rule), rule
        runtime.load()
        runtime.use_cpu(threads=1)
        return chosen, stored.choose(f.policy).weights


def _rule(f: flags.FlagValues) -> players.Rule | None:
    if (rule := players.rule(f.policy)) and f.explore:
        raise UsageError("--explore is for a run's policy. A rule can draw noise of its own.")
    return rule
