"""Puts a dataset's episodes into replay: once, or on and on if they do not all fit."""

import contextlib
import itertools
import logging
import math
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import reverb
import tensorflow as tf

from common import spaces
from common.archive import sampling
from common.archive.archive import Archive, in_groups
from common.archive.episode import Episode, Layout
from common.base import seeds
from common.base.errors import ChorusError, UsageError
from common.config.experiment import Experiment
from common.flows.flow import Fill
from common.flows.parts.sequence_writer import SequenceWriter
from common.process.threads import Background
from common.specs.rows import Row
from common.specs.step_types import FIRST, LAST, MID

_log = logging.getLogger(__name__)

_GROUP_BYTES = 8 << 20
_WAIT_SECONDS = 0.5


class DatasetLoader:
    def __init__(
        self, experiment: Experiment, deadline_seconds: float, starts: int, *, alone: bool
    ) -> None:
        """Reads as much as replay holds, to size the first fill and to meet damage early.

        It is `alone` if no actor will insert anything.
        """
        self._experiment, config = experiment, experiment.config
        self._archive = Archive(str(config.dataset.uri), deadline_seconds)
        self._seed = seeds.derive(config.seed, "dataset", starts)
        self._held_out: set[str] = set()
        if config.dataset.held_out:
            episodes, count = sampling.for_a_run(self._archive, config.dataset.held_out)
            self._held_out = {each.id for each in episodes[:count]}
        self._thread: Background | None = None
        self._lanes = config.actor.num_envs
        self._turn_items = self._lanes // config.replay.sequences_per_item
        room, turns = config.capacity_items // self._turn_items, 0
        for group in self._groups(0):
            if (turns := turns + self._turns(group)) > room:
                break
        if not turns:
            raise UsageError(f"{self._archive.uri} holds no episodes. Collect or import some.")
        self._first_turns = min(turns, room)
        self._streams = alone and turns > room
        self.fill = Fill(self._first_turns * self._turn_items, self._streams or not alone)

    def load(self, client: reverb.Client, check: Callable[[], None]) -> None:
        """The first fill. Sampling waits for it."""
        self._insert(client, self._groups(0), self._first_turns, check)
        count = self._first_turns * self._lanes
        rest = ", and the rest will stream through" if self._streams else ""
        _log.info("Filled replay with %d sequences of %s%s.", count, self._archive.uri, rest)

    def start(self, client: reverb.Client) -> None:
        """Goes on in a thread, at the pace that the rate limiter sets, if more is to come."""
        if self._streams:
            groups = itertools.chain.from_iterable(map(self._groups, itertools.count(1)))
            self._thread = Background(
                "dataset", lambda: self._insert(client, groups, math.inf, lambda: None)
            )

    def check(self) -> None:
        if self._thread is not None:
            self._thread.check()

    def _groups(self, epoch: int) -> Iterator[list[Episode]]:
        random = np.random.default_rng([self._seed, epoch])
        episodes = (e for e in self._archive.episodes(random) if e.id not in self._held_out)
        return in_groups(episodes, _GROUP_BYTES)

    def _turns(self, group: Sequence[Episode]) -> int:
        return math.ceil(sum(each.rows for each in group) / self._lanes)

    def _insert(
        self,
        client: reverb.Client,
        groups: Iterator[list[Episode]],
        most_turns: float,
        check: Callable[[], None],
    ) -> None:
        """A group's rows are dealt to the lanes in equal runs, as if each were an environment.

        The runs overlap by a sequence and wrap around, so every row starts one.
        """
        overlap = self._experiment.config.algorithm.sequence_length - 1
        for group in groups:
            rows, turns = rows_of(group, self._archive, self._experiment), self._turns(group)
            starts, used = np.arange(self._lanes) * turns, int(min(turns, most_turns))
            with contextlib.closing(SequenceWriter(client, self._experiment)) as writer:
                for turn in range(used + overlap):
                    take = operator.itemgetter((starts + turn) % len(rows.reward))
                    writer.append(tf.nest.map_structure(take, rows))
                    while not writer.has_room(_WAIT_SECONDS):
                        check()
                while not writer.flush(_WAIT_SECONDS):
                    check()
            check()
            if not (most_turns := most_turns - used):
                return
        raise ChorusError(f"{self._archive.uri} changed while it was being read. Start again.")


def rows_of(group: Sequence[Episode], archive: Archive, experiment: Experiment) -> Row:
    """The episodes end to end, as `[rows, ...]` in the types that this run stores."""
    described = experiment.spaces
    lacks_mask = described.mask_in_info and not archive.spec.spaces.mask_in_info
    lacks_mask &= described.mask_optional
    recorded = Layout(described.without_mask() if lacks_mask else described)

    def joined(name: str) -> np.ndarray:
        return np.concatenate([e.steps[name] for e in group], dtype=recorded.fields[name].dtype)

    last = joined("is_last")
    step_type = np.select([last, joined("is_first")], [LAST, FIRST], MID).astype(np.int32)
    info = {
        name: np.broadcast_to(np.float32(0), (len(last), *shape))
        for name, shape in experiment.policy_info.items()
    }
    leaves = list(map(joined, recorded.observation_names))
    if lacks_mask:  # It comes first.
        leaves.insert(0, np.ones((len(last), *described.mask.shape), described.mask.stored_dtype))
    observation = spaces.pack(described.observation, leaves)
    after = np.roll(step_type, -1), joined("reward"), joined("discount") + last
    return Row(step_type, observation, joined("action"), info, *after)
