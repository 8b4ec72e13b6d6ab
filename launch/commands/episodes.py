"""Summarises an archive of episodes, copies one, or imports other people's datasets.

Usage: chorus episodes ARCHIVE [--json]
       chorus episodes copy ARCHIVE DESTINATION
       chorus episodes import SOURCE... DESTINATION [--env=ID]

An archive is a folder, s3://, gs:// or bigtable://PROJECT/INSTANCE/TABLE. A SOURCE is an .npz or
.hdf5 file with D4RL's field names, a folder of those, a Minari dataset's folder, or minari:ID.
Episodes that the destination has already are skipped.
"""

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
from launch.episode_tools import importing
from launch.episode_tools.summary import Summary

_log = logging.getLogger(__name__)

_VERBS = {"summary": (1, 1), "copy": (2, 2), "import": (2, None)}  # How many names each takes.


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add(flags.DEFINE_bool, "json", False, "Print the summary as one JSON object.")
    defined.add(flags.DEFINE_string, "output", None, "Another way to give the DESTINATION.")
    doc = "For an import: take the spaces from this environment. By default the data gives them."
    defined.add(flags.DEFINE_string, "env", None, doc)
    defined.add(flags.DEFINE_multi_string, "set", [], "KEY=VALUE, like env.kwargs.size=8.")
    defined.add_imports()
    defined.add_deadline(60.0)
    names: list[str] = []
    f = defined.parse(arguments, names)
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
            print(_add(episodes, destination, names[1], destination.ids()), file=output)
        else:
            print(_import(names[:-1], names[-1], f), file=output)
    if damage:
        raise ChorusError("\n".join(["Not all could be read.", *map(str, damage)]))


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


def _import(names: Sequence[str], name: str, f: flags.FlagValues) -> str:
    sources, env, spaces = importing.find(names), "", None
    if f.env:
        command_line.load_code(f)
        settings = reading.read_env(layers.gather(env=f.env, assignments=f.set))
        found = probe.probe(settings, f.deadline_seconds)
        env, sources = found.id, importing.find(names, found.max_episode_steps)
        spaces = found.spaces.without_mask() if found.spaces.mask_hidden else found.spaces
    destination = _open(name, f)
    if spaces is None and (spec := destination.spec_if_any()):
        spaces = spec.spaces
    spaces = spaces or importing.infer_spaces(sources)
    # All is checked before anything is written.
    offered = {each.id: each.rows for each in importing.episodes(sources, spaces)}
    destination.open_for(spaces, env or sources[0].env)
    present = {each.id: each.rows for each in destination.episodes()}
    if any(offered.get(key, rows) != rows for key, rows in present.items()):
        raise UsageError(
            f"{name} has these steps already, cut into other episodes. Import into a new archive."
        )
    return _add(importing.episodes(sources, spaces), destination, name, set(present))


def _add(episodes: Iterable[Episode], destination: Archive, name: str, present: set[str]) -> str:
    offered, added = Summary(), Summary()
    destination.add(added.watching(_missing(offered.watching(episodes), present)))
    return added.as_news(name, len(offered))


def _missing(episodes: Iterable[Episode], present: set[str]) -> Iterator[Episode]:
    for each in episodes:
        if each.id not in present:
            present.add(each.id)
            yield each
