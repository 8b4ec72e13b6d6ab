"""Summarises an archive of episodes, copies one, or imports other people's datasets.

Usage: chorus episodes ARCHIVE [--json]
       chorus episodes copy ARCHIVE DESTINATION
       chorus episodes import SOURCE... DESTINATION [--env=ID]

An archive is a folder, s3://, gs:// or bigtable://PROJECT/INSTANCE/TABLE. A SOURCE is an .npz or
.hdf5 file with D4RL's field names, a folder of those, a Minari dataset's folder, or minari:ID.
Episodes that the destination has already are skipped. An import works out how a file was saved. If
the file leaves that open, the import stops and names the flag that decides it.
"""

import dataclasses
import json
import logging
from collections.abc import Iterable, Iterator, Sequence

from absl import flags

from common.archive.archive import Archive, Damaged
from common.archive.episode import Episode
from common.assembly import command_line, layers
from common.base import uris
from common.base.errors import ChorusError, UsageError, suggest
from common.config import reading
from common.environments import probe
from common.process import logs
from common.wire import messages
from launch.episode_tools import boundaries, d4rl, importing, overlap
from launch.episode_tools.sources import Conventions
from launch.episode_tools.summary import Summary

_log = logging.getLogger(__name__)

_VERBS = {"summary": (1, 1), "copy": (2, 2), "import": (2, None)}  # How many names each takes.


def parse(arguments: Sequence[str], names: list[str]) -> flags.FlagValues:
    """Appends the words that are no flags to `names`."""
    defined = command_line.Flags(__doc__)
    defined.add(flags.DEFINE_bool, "json", False, "Print the summary as one JSON object.")
    defined.add(flags.DEFINE_string, "output", None, "Another way to give the DESTINATION.")
    doc = "For an import: take the spaces from this environment. By default the data gives them."
    defined.add(flags.DEFINE_string, "env", None, doc)
    defined.add(flags.DEFINE_multi_string, "set", [], "KEY=VALUE, like env.kwargs.size=8.")
    _add_conventions(defined)
    defined.add_imports()
    defined.add_deadline(60.0)
    return defined.parse(arguments, names)


def run(arguments: Sequence[str]) -> None:
    names: list[str] = []
    f = parse(arguments, names)
    if len(names) > 1 and names[0] not in _VERBS:
        raise UsageError(f"Unknown action {names[0]!r}. {suggest(names[0], _VERBS)}")
    verb = names.pop(0) if names and names[0] in _VERBS else "summary"
    names += [f.output] if f.output else []
    fewest, most = _VERBS[verb]
    if not fewest <= len(names) <= (most or len(names)):
        raise UsageError("It takes one of:\n" + __doc__.split("\n\n")[1].replace("Usage:", " " * 6))
    if (f.env or f.set) and not (verb == "import" and f.env):
        _log.warning("--env and --set have no effect here. They are for an import with --env.")

    damage: list[Damaged] = []
    with logs.results_only() as output:
        if verb == "summary":
            print(_summarise(_open(names[0], f), damage, as_json=f.json), file=output)
        elif verb == "copy":
            source, destination = (_open(name, f) for name in names)
            destination.open_for(source.spec.spaces, source.spec.env)
            episodes = source.episodes(on_damage=damage.append)
            print(_copy(episodes, destination, names[1]), file=output)
        else:
            print(import_sources(names[:-1], names[-1], f), file=output)
    if damage:
        raise ChorusError("\n".join(["Not all could be read.", *map(str, damage)]))


def _add_conventions(defined: command_line.Flags) -> None:
    doc = "How many copies of the environment take turns in a file's rows."
    defined.add(flags.DEFINE_integer, "num_envs", None, doc, lower_bound=1)
    doc = "Which axis is time, 0 or 1, if the arrays also have one for the copies."
    defined.add(flags.DEFINE_integer, "time_axis", None, doc, lower_bound=0, upper_bound=1)
    doc = "The time limit of a file that has no timeouts, or 0 if it had none."
    defined.add(flags.DEFINE_integer, "max_episode_steps", None, doc, lower_bound=0)
    choices = {
        "autoreset": (boundaries.AUTORESETS, "When a vector environment reset itself."),
        "at_limit": (("truncated", "terminated"), "What a terminal flag at the time limit means."),
        "repeated_flags": (("drop", "episodes"), "What to do with rows that repeat an end flag."),
        "actions": (d4rl.ACTIONS, "What kind of action a file holds."),
        "overlap": (overlap.CHOICES, "What to do with episodes that another log has too."),
    }
    for name, (values, doc) in choices.items():
        defined.add(flags.DEFINE_enum, name, None, doc, enum_values=values)


def _open(name: str, f: flags.FlagValues) -> Archive:
    return Archive(uris.check_archive(name, "An archive"), f.deadline_seconds)


def _summarise(archive: Archive, damage: list[Damaged], *, as_json: bool) -> str:
    spec, summary = archive.spec, Summary()
    for episode in archive.episodes(on_damage=damage.append):
        summary.add(episode)
    about = {
        "env": spec.env,
        "observation": str(spec.spaces.observation),
        "action": str(spec.spaces.own_action),
    }
    if as_json:
        return json.dumps(about | summary.as_data() | {"damaged": list(map(str, damage))})
    lines = (about | summary.as_lines()).items()
    return messages.printable("\n".join(f"{name:13}{text}" for name, text in lines if text))


def import_sources(names: Sequence[str], name: str, f: flags.FlagValues) -> str:
    """Checks every source before it writes anything, and says what it added."""
    fields = [field.name for field in dataclasses.fields(Conventions) if field.name in f]
    conventions, env, spaces = Conventions(**{each: f[each].value for each in fields}), "", None
    if f.env:
        command_line.load_code(f)
        settings = reading.read_env(layers.gather(env=f.env, assignments=f.set))
        task = probe.probe(settings, f.deadline_seconds)
        conventions = dataclasses.replace(conventions, env_limit=task.max_episode_steps)
        env, spaces = task.id, task.spaces.without_text()  # No file's text is read.
        spaces = spaces.without_mask() if spaces.mask_hidden else spaces
    sources, destination = importing.find(names, conventions, spaces), _open(name, f)
    if (spec := destination.spec_if_any()) and spaces:
        destination.open_for(spaces, env)  # It only checks them.
        spaces = spaces if spec.spaces.mask_in_info else spaces.without_mask()
    spaces = spaces or (spec.spaces if spec else importing.infer_spaces(sources))
    offered, added = importing.Import(sources, spaces), Summary()
    pieces = offered.compare(destination.episodes() if spec else (), name, f.overlap)
    destination.open_for(spaces, env or sources[0].env)
    destination.add(added.watching(offered.new_episodes()))
    news = added.as_news(name, len(offered))
    if replaced := destination.remove(pieces):
        news += f" Whole episodes replaced {replaced:,} that it had only in part."
    return news


def _copy(episodes: Iterable[Episode], destination: Archive, name: str) -> str:
    offered, added = Summary(), Summary()
    destination.add(added.watching(_missing(offered.watching(episodes), destination.ids())))
    return added.as_news(name, len(offered))


def _missing(episodes: Iterable[Episode], present: set[str]) -> Iterator[Episode]:
    for each in episodes:
        if each.id not in present:
            present.add(each.id)
            yield each
