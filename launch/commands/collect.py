"""Records episodes of a saved or a random policy in an archive.

Usage: chorus collect --root_dir=DIR [--policy=best|latest|STEP|random] --episodes=N --output=URI
       chorus collect --env=ID --policy=random --episodes=N --output=URI

The same command again adds only the episodes that are missing. Another --seed adds new ones.
"""

import contextlib
from collections.abc import Sequence

from absl import flags

from common.archive.archive import Archive
from common.assembly import command_line, datasets, layers, resolving
from common.base import uris
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.process import logs, runtime
from common.wire.weights import Weights
from launch.episode_tools import summary
from launch.episode_tools.recording import Recording
from launch.results import playing, stored_run


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_root_dir("The run's folder.", required=False)
    doc = "best, latest, a train step or random. By default the best, if any has been scored."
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
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)
    uri = uris.check_archive(f.output, "--output")

    with logs.results_only() as output:
        chosen, weights = _player(f)
        datasets.check_recordable(chosen.spaces)
        with contextlib.closing(
            Recording(chosen, weights, f.episodes, f.seed, explore=f.explore)
        ) as recording:
            archive = Archive(uri, f.deadline_seconds)
            archive.open_for(chosen.spaces, chosen.config.env.id)
            added = summary.Summary()
            archive.add(added.watching(recording.play(archive.ids())))
        print(added.as_news(f.output, f.episodes), file=output)
        if recording.cut:
            print(
                f"{recording.cut} had not ended after {recording.plan.limit.steps:,} steps, and "
                "are stored as truncated there; eval.max_episode_steps sets that.",
                file=output,
            )


def _player(f: flags.FlagValues) -> tuple[Experiment, Weights | None]:
    """The experiment, and the policy's weights unless it is random."""
    digests, at_random = command_line.load_code(f), (f.policy or "").strip().lower() == "random"
    if not f.root_dir:
        if not (f.env and at_random):
            raise UsageError("Give the --root_dir of a run, or --env=ID with --policy=random.")
        given = layers.read(env=f.env, algorithm="random", assignments=f.set)
        return resolving.resolve(given, digests, f.deadline_seconds), None
    if any(not each.startswith("eval.max_episode_steps=") for each in f.set):
        raise UsageError("A run's own settings apply, but eval.max_episode_steps. Leave out --set.")
    with stored_run.opened(command_line.run_folder(f.root_dir)) as stored:
        chosen = playing.with_limit(playing.playable(stored, f.env, f.deadline_seconds), f.set)
        if at_random:
            return chosen, None
        runtime.load()
        runtime.use_cpu(threads=1)
        return chosen, stored.choose(f.policy).weights
