"""Decides which of a log's episodes an archive has already, from a log that overlaps this one.

Equal episodes are not enough, since a task with few states repeats itself. There are three signs:

- An id stands for an episode and all before it in its lane, so a log that grew keeps its ids.
- Where observations never recur, the same steps are the same episode, or a piece of it.
- Elsewhere, a stretch of episodes in the same order may be too long to be chance.
"""

import collections
import dataclasses
import hashlib
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from common.archive.episode import Episode
from launch.episode_tools import fingerprints
from launch.episode_tools.sources import Ambiguous

CHOICES = ("skip", "keep")
_HALF = 16  # Of an id: its first half names the episodes before it, and its second includes it.
# As minus the log of a chance. Two logs' beginnings are compared once, and stretches everywhere.
_UNLIKELY_BEGINNING, _UNLIKELY_STRETCH = math.log(20), math.log(1000)
_LONGEST_WINDOW, _MOST_CANDIDATES = 64, 64
_SAMPLED_STEPS, _MANY_VALUES = 20_000, 64


class Conflict(Exception):
    """The archive has some of these steps, as other episodes."""


@dataclasses.dataclass(eq=False, slots=True)
class Trace:
    """What is kept in memory of an episode."""

    id: str
    steps: np.ndarray  # A hash of each observation, action and reward.
    terminated: bool
    key: bytes  # The same for equal episodes.
    detailed: bool  # It has fractions or many values, so that no other need be like it.
    # What becomes of an offered one. These of its steps are new, and none if the archive has it.
    start: int = 0
    stop: int = 0

    @classmethod
    def of(cls, episode: Episode) -> "Trace":
        names = [name for name in episode.steps if name.startswith("observation")]
        columns = [episode.steps[name][:-1] for name in (*names, "action", "reward")]
        steps, terminated = fingerprints.of_rows(columns), bool(episode.steps["is_terminal"][-1])
        key = hashlib.blake2b(steps.tobytes() + bytes([terminated]), digest_size=16).digest()
        detailed = sum(each.size for each in columns) >= _MANY_VALUES or any(
            each.dtype.kind == "f" and (each % 1).any() for each in columns[:-1]
        )
        return cls(episode.id, steps, terminated, key, detailed, 0, len(steps))

    @property
    def is_new(self) -> bool:
        return self.start < self.stop


class Holdings:
    """An archive's episodes, and then those that each source adds to it."""

    def __init__(self, stored: Iterable[Episode], overlap: str | None) -> None:
        self._overlap = overlap
        self._traces: list[Trace] = []
        self._by_id: dict[str, Trace] = {}
        self._by_key: dict[bytes, list[Trace]] = collections.defaultdict(list)
        self._by_parent: dict[str, list[Trace]] = collections.defaultdict(list)
        self._by_end: dict[int, list[tuple[Trace, int]]] = collections.defaultdict(list)
        self._windows: dict[int, tuple[int, dict[int, int]]] = {}
        self._lanes: collections.Counter[bytes] = collections.Counter()
        self._distinctive = False
        self.superseded: set[str] = set()  # Ids of stored pieces of episodes that are now whole.
        self._hold(map(Trace.of, stored))

    def study(self, offered: Iterable[Trace]) -> None:
        """Sees whether the task repeats its steps, in episodes that differ."""
        unequal = list({each.key: each.steps for each in offered}.values())
        sizes = np.cumsum([0, *map(len, unequal)])
        steps = np.concatenate(
            [np.empty(0, np.uint64), *unequal[: sizes.searchsorted(_SAMPLED_STEPS)]]
        )
        # Up to half may recur in a piece of an episode and in the whole of it.
        counts = np.unique(steps, return_counts=True)[1]
        self._distinctive = bool(counts[counts > 2].sum() <= 0.05 * len(steps))

    def admit(self, lanes: Sequence[list[Trace]], false_ids: Iterable[str]) -> None:
        """Gives one source's episodes their ids, and marks what is not new.

        They come with the ids that earlier releases gave them, who misread it if they left any of
        the `false_ids`.
        """
        offered = list(itertools.chain(*lanes))
        if self._by_id and any(each in self._by_id for each in false_ids):
            raise Conflict
        counts = collections.Counter(each.key for each in offered)
        surprises = {
            each.key: math.inf
            if self._distinctive and each.detailed and counts[each.key] == 1
            else math.log(len(offered) / counts[each.key])
            for each in offered
        }
        matched: set[Trace] = set()
        for each in offered:
            if (stored := self._by_id.get(each.id)) is not None:
                if stored.key != each.key:
                    raise Conflict
                _match(each, stored, matched)
        for number, lane in enumerate(lanes):
            self._name(lane, number, surprises)
            self._match_ids(lane, surprises, matched)
        if self._traces and self._overlap != "keep":
            for lane in lanes:
                self._match_stretches(lane, surprises, matched)
            self._match_distinctive(lanes, surprises, matched)
        self._hold(each for each in offered if each.is_new)

    def _name(self, lane: list[Trace], number: int, surprises: dict[bytes, float]) -> None:
        """Two logs may begin alike by chance. Where they part, this one takes another seed."""
        whole = _digest(b"%d" % number, *(each.key for each in lane))
        self._lanes[whole] += 1
        seed = whole + b"%d" % self._lanes[whole] if self._overlap == "keep" else b"%d" % number
        while True:
            links = itertools.accumulate(
                (each.key for each in lane), _digest, initial=_digest(seed)
            )
            names = [link.hex()[:_HALF] for link in links]
            ids = [before + after for before, after in itertools.pairwise(names)]
            shared = sum(1 for _ in itertools.takewhile(self._by_id.__contains__, ids))
            others = self._by_parent.get(names[shared], []) if shared else []
            if shared == len(lane) or not others:
                break
            if any(_goes_on(other, lane[shared], shared == len(lane) - 1) for other in others):
                break
            seed = ids[shared].encode()
        known = shared == len(lane) and not others and self._lanes[whole] == 1
        doubtful = shared and _surprise(lane[:shared], surprises) < _UNLIKELY_BEGINNING
        if doubtful and not (known or self._overlap):
            raise Ambiguous(
                f"it begins with the same {shared:,} episode{'s' * (shared > 1)} as another log, "
                "which could be chance. Add --overlap=skip if they are copies, or --overlap=keep "
                "if the logs were played apart"
            )
        for at, (each, name) in enumerate(zip(lane, ids, strict=True)):
            each.id = name
            for other in self._by_parent.get(names[at], ()) if at else ():
                if other.id != name and _goes_on(other, each, at == len(lane) - 1):
                    self._align(each, other, 0)

    def _match_ids(
        self, lane: list[Trace], surprises: dict[bytes, float], matched: set[Trace]
    ) -> None:
        """A lane is written in order, so what is absent before a stored id was there already."""
        present = [at for at, each in enumerate(lane) if each.id in self._by_id]
        if not present:
            return
        matched.update(self._by_id[lane[at].id] for at in present)
        for each in lane[: present[-1] + 1]:
            each.stop = 0
        # Its unfinished end may have been replaced, from a log that began elsewhere.
        tail = lane[-1]
        if present[-1] == len(lane) - 2 and surprises[tail.key] < math.inf and not tail.terminated:
            longer = (each for each in self._traces if len(each.steps) > len(tail.steps))
            if any(_agree(tail, each, 0) for each in longer):
                tail.stop = 0

    def _match_distinctive(
        self, lanes: Sequence[list[Trace]], surprises: dict[bytes, float], matched: set[Trace]
    ) -> None:
        offered = list(itertools.chain(*lanes))
        if not any(surprises[e.key] == math.inf and e.key in self._by_key for e in offered):
            offered = []  # Equal episodes count as copies only beside one that must be a copy.
        spare = {
            key: [each for each in self._by_key.get(key, ()) if each not in matched]
            for key in {each.key for each in offered}
        }
        for each in offered:
            if each.is_new and spare[each.key]:
                _match(each, spare[each.key].pop(), matched)
        for lane in lanes:
            for each in lane:
                if surprises[each.key] == math.inf:
                    self._match_pieces(each, each is lane[0], each is lane[-1], matched)

    def _match_pieces(self, offered: Trace, first: bool, last: bool, matched: set[Trace]) -> None:
        """Only a lane's first episode may lack its beginning, and only its last its end."""
        steps = offered.steps
        ends = {step: at for at, step in enumerate(steps.tolist()) if step in self._by_end}
        for step, place in ends.items():
            for stored, at in self._by_end[step][:_MOST_CANDIDATES]:
                offset = place - at
                if stored in matched or stored.key == offered.key:
                    continue
                if stored.id in self.superseded or not _agree(offered, stored, offset):
                    continue
                beyond = offset + len(stored.steps) - len(steps)
                if beyond == 0:
                    misfit = stored.terminated != offered.terminated
                elif beyond > 0:  # A log without next observations lacks a truncated last step.
                    misfit = offered.terminated or (beyond > 1 and not last)
                else:
                    misfit = stored.terminated
                if misfit or (offset < 0 and not first):
                    raise Conflict
                self._align(offered, stored, offset)

    def _match_stretches(
        self, lane: list[Trace], surprises: dict[bytes, float], matched: set[Trace]
    ) -> None:
        keys, needed = [each.key for each in lane], math.log(len(self._traces) * len(lane))
        needed += _UNLIKELY_STRETCH
        typical = _surprise(lane, surprises) / len(lane)
        if not 0 < typical < math.inf:
            return
        width = min(_LONGEST_WINDOW, 1 << max(0, int(math.log2(needed / typical))))
        windows, stop = self._windows_of(width), 0
        for start in range(len(lane) - width + 1):
            if start < stop or not lane[start].is_new:
                continue
            if (place := windows.get(hash(tuple(keys[start : start + width])))) is None:
                continue
            shift, stop = place - start, start

            def same(at: int, shift: int = shift) -> bool:
                inside = 0 <= at < len(lane) and 0 <= at + shift < len(self._traces)
                stored = self._traces[at + shift] if inside and lane[at].is_new else None
                return stored is not None and stored.key == keys[at] and stored not in matched

            first = start
            while same(stop):
                stop += 1
            while same(first - 1) and start - first < _LONGEST_WINDOW:
                first -= 1
            if _surprise(lane[first:stop], surprises) < needed:
                continue
            for at in range(first, stop):
                _match(lane[at], self._traces[at + shift], matched)
            self._match_edges(lane, first - 1, stop, shift)

    def _match_edges(self, lane: list[Trace], before: int, after: int, shift: int) -> None:
        """On either side of a shared stretch, one log may have only a piece of an episode."""
        if before >= 0 and before + shift >= 0:
            offered, stored = lane[before], self._traces[before + shift]
            offset = len(offered.steps) - len(stored.steps)
            possible = (offset > 0 or before == 0) and offered.terminated == stored.terminated
            if possible and _agree(offered, stored, offset):
                self._align(offered, stored, offset)
        if after < len(lane) and after + shift < len(self._traces):
            stored = self._traces[after + shift]
            if _goes_on(stored, lane[after], after == len(lane) - 1):
                self._align(lane[after], stored, 0)

    def _align(self, offered: Trace, stored: Trace, offset: int) -> None:
        """Keeps their shared steps once. `stored` begins at step `offset` of `offered`."""
        end = offset + len(stored.steps)
        if offset >= 0 and end <= len(offered.steps) and stored.key != offered.key:
            self.superseded.add(stored.id)
            stored.stop = 0
        elif offset <= 0:
            offered.start = max(offered.start, end)
        else:
            offered.stop = min(offered.stop, offset)

    def _windows_of(self, width: int) -> dict[int, int]:
        """Where each run of this many held episodes begins."""
        done, windows = self._windows.get(width, (0, {}))
        keys = [each.key for each in self._traces[done:]]
        for at in range(len(keys) - width + 1):
            windows[hash(tuple(keys[at : at + width]))] = done + at
        self._windows[width] = max(done, len(self._traces) - width + 1), windows
        return windows

    def _hold(self, traces: Iterable[Trace]) -> None:
        for each in traces:
            self._traces.append(each)
            self._by_id[each.id] = each
            self._by_key[each.key].append(each)
            self._by_parent[each.id[:_HALF]].append(each)
            for at in {0, len(each.steps) - 1} if each.detailed else ():
                self._by_end[int(each.steps[at])].append((each, at))


def _match(offered: Trace, stored: Trace, matched: set[Trace]) -> None:
    offered.stop = 0
    matched.add(stored)


def _agree(offered: Trace, stored: Trace, offset: int) -> bool:
    ours, theirs = offered.steps[max(offset, 0) :], stored.steps[max(-offset, 0) :]
    return np.array_equal(ours[: len(theirs)], theirs[: len(ours)])


def _goes_on(stored: Trace, offered: Trace, last: bool) -> bool:
    """Whether one is the other, cut short by the end of its log."""
    extra = len(offered.steps) - len(stored.steps)
    unfinished = not stored.terminated if extra > 0 else last and not offered.terminated
    return extra != 0 and unfinished and _agree(offered, stored, 0)


def _surprise(stretch: Sequence[Trace], surprises: dict[bytes, float]) -> float:
    """Minus the log of its chance. A policy that repeats one episode is no surprise."""
    return sum(surprises[key] for key, _ in itertools.groupby(each.key for each in stretch))


def _digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=16).digest()
