"""Finds where a log's episodes begin and end, and which of its rows are no steps at all."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from launch.episode_tools import lanes
from launch.episode_tools.arrays import Steps
from launch.episode_tools.sources import Ambiguous, Conventions

NEXT_STEP, SAME_STEP, DISABLED = AUTORESETS = ("next_step", "same_step", "disabled")  # Gymnasium's.
_SHORTEST_LIKELY_LIMIT = 50  # Episodes that are all shorter are taken to end by the task's rules.
_SEVERAL = 3


class Cut(NamedTuple):
    lane: int
    rows: np.ndarray  # Its steps.
    terminated: bool
    final_row: int | None  # Whose observation is its last. None: its last step's next observation.


@dataclasses.dataclass
class _Log:
    """Rows of `steps`, one lane after another. The other arrays are in the order of `rows`."""

    steps: Steps
    rows: np.ndarray
    lane: np.ndarray

    def __post_init__(self) -> None:
        steps, rows = self.steps, self.rows
        self.terminal, self.flagged = steps.terminals[rows], steps.ended[rows]
        self.timeout = np.zeros(len(rows), bool) if steps.timeouts is None else steps.timeouts[rows]
        self.quiet = (steps.rewards[rows] == 0) & ~self.flagged
        self.last = np.append(np.diff(self.lane) != 0, True)  # Of its lane.
        before, after = steps.hashes
        self.before, self.after = before[rows], None if after is None else after[rows]
        self.follows = ~self.last  # The next row goes on from where this one led, for all we know.
        if self.after is not None:
            self.follows[:-1] &= self.after[:-1] == self.before[1:]
        self.jumps = ~self.follows & ~self.last


def cut(steps: Steps, conventions: Conventions) -> list[Cut]:
    ordered = lanes.sort(steps, conventions)
    numbers = np.repeat(np.arange(len(ordered)), [len(lane) for lane in ordered])
    log = _Log(steps, np.concatenate(ordered), numbers)
    _check_flags_are_on_time(log)
    if (stays := _stays(log, conventions.repeated_flags)).any():
        log, autoreset = _Log(steps, log.rows[~stays], log.lane[~stays]), DISABLED
    else:
        autoreset = conventions.autoreset or _autoreset(log, conventions)
    timeout = _timeouts(log, autoreset, conventions)
    ends = log.terminal | timeout
    terminal = _terminals(log, timeout, conventions.at_limit)
    resets = _reset_rows(log, ends, autoreset)
    # Where a next observation is that of the reset, it does not say where the step led.
    unknown = ends & ~log.jumps & (autoreset == SAME_STEP and log.follows[ends].any())
    cuts, stops = [], np.flatnonzero(ends | ~log.follows) + 1
    for start, stop in itertools.pairwise([0, *stops.tolist()]):
        last, final_row = stop - 1, None
        if log.after is None and stop < len(resets) and resets[stop] and log.follows[last]:
            final_row = int(log.rows[stop])
        elif log.after is None or unknown[last]:
            final_row = int(log.rows[last])
            stop -= not terminal[last]  # No target uses a terminated episode's last observation.
        if len(rows := log.rows[start + resets[start] : stop]):
            cuts.append(Cut(int(log.lane[last]), rows, bool(terminal[last]), final_row))
    return cuts


def _check_flags_are_on_time(log: _Log) -> None:
    late = log.flagged & log.follows & _previous(log.jumps & ~log.flagged)
    if late.sum() >= max(_SEVERAL, 0.9 * (log.flagged & ~log.last).sum()):
        raise ValueError(
            "its flags mark the row after each reset, and belong on the last step before it"
        )


def _stays(log: _Log, repeated_flags: str | None) -> np.ndarray:
    """The rows that only repeat the flag of an episode that has ended."""
    repeats = log.terminal & _previous(log.terminal & ~log.timeout & ~log.last)
    repeats |= log.timeout & _previous(log.timeout & ~log.last)
    stays = repeats & _previous(log.follows)
    if log.after is not None:
        stays[1:] |= repeats[1:] & (np.diff(log.before) == 0) & (np.diff(log.after) == 0)
    if repeated_flags == "drop":
        return stays
    if repeated_flags == "episodes" or log.flagged.all() or not stays.any():
        return np.zeros_like(stays)
    if log.after is not None:
        by_chance = np.isin(log.before[stays], log.before[~stays])
        if stays.sum() < 0.2 * repeats.sum() and by_chance.all():
            return np.zeros_like(stays)
        starts = ~_previous(log.follows) & ~stays
        then_reset = not (stays & ~np.roll(stays, -1) & log.follows).any()
        then_reset &= (log.jumps & log.flagged).any() or stays.sum() >= _SEVERAL
        could_start = np.isin(log.before[stays], log.before[starts]).any()
        if then_reset and not could_start and 2 * stays.sum() >= repeats.sum():
            return stays
    raise Ambiguous(
        f"{stays.sum():,} of its rows repeat the end flag of the row before, first row "
        f"{log.rows[stays.argmax()]}. Add --repeated_flags=drop if they only go on after an "
        "episode has ended, or --repeated_flags=episodes if each is an episode of one step. If "
        "several copies of the environment take turns in the rows, add --num_envs instead"
    )


def _autoreset(log: _Log, conventions: Conventions) -> str:
    """An environment that resets itself leaves no jump between a row and the next.

    With NEXT_STEP, the row after each end has no reward and no flag. A real first step may have
    neither too, so that decides it only where all other rows have one.
    """
    ends = np.flatnonzero(log.flagged & ~log.last)
    if not len(ends) and (limit := _limit(log, conventions)):
        ends = np.flatnonzero(_at_limit(log, limit, NEXT_STEP) & log.follows)
    chained = ends[log.follows[ends]]
    if 2 * len(chained) <= len(ends):
        return DISABLED
    if len(chained) < 0.9 * len(ends):  # In a task with few states, that happens by chance.
        elsewhere = np.delete(log.before, chained + 1)
        if np.isin(log.before[chained + 1], elsewhere).any():
            return DISABLED
    plain = DISABLED if log.after is None else SAME_STEP
    reset, after_ends = _Motion(log, chained).reset(), chained + 1
    rewards = log.steps.rewards[log.rows[after_ends]]
    if not log.quiet[after_ends].all():
        # A wrapper may have shifted the reward of 0 that a reset's row has.
        if reset != NEXT_STEP or log.flagged[after_ends].any() or np.ptp(rewards * 1.0):
            return DISABLED if reset == DISABLED else plain
    else:
        rewards_tell = not np.delete(log.quiet, after_ends)[1:].any()
        rewards_tell &= log.after is not None or len(chained) >= _SEVERAL
        if reset == NEXT_STEP or (rewards_tell and reset is None):
            return NEXT_STEP
        if reset is not None and not rewards_tell:
            return plain if reset == SAME_STEP else DISABLED
    raise Ambiguous(
        "the row after each episode's end may be a step, or only a vector environment's reset. "
        "Add --autoreset=next_step if it is the reset, which is Gymnasium's default. Add "
        "--autoreset=same_step if the environment reset itself in the step that ended the "
        "episode, or --autoreset=disabled if your loop reset it"
    )


class _Motion:
    """How observations change around these ends, beside how they change in ordinary steps."""

    def __init__(self, log: _Log, ends: np.ndarray) -> None:
        self._log, self._ends = log, lanes.sample(ends[log.follows[ends + 1]])
        ordinary = log.follows & ~log.flagged & _previous(log.follows)
        ordinary[ends] = ordinary[ends + 1] = False
        rows = lanes.sample(np.flatnonzero(ordinary))
        self._usual = self._changes(rows)
        if len(rows):
            self._spread = np.ptp(log.steps.features(log.rows[rows]), axis=0)
            unit = np.abs(self._usual).mean(axis=0) + 0.003 * self._spread
            self._weights = 1 / np.where(unit > 0, unit, np.inf)

    def reset(self) -> str | None:
        """When the environment jumps back: with the end, a row later, never, or None if unclear."""
        log, ends = self._log, self._ends
        if not (len(ends) and len(self._usual)):
            return None
        at_start = [(log.before[ends + later] == log.before[0]).mean() for later in (1, 2)]
        shares = sorted(at_start)
        certain = shares[1] == 1 and (1 - shares[0]) * len(ends) >= _SEVERAL
        if certain or (shares[0] == 0 and shares[1] * len(ends) >= 3 * _SEVERAL):
            return (SAME_STEP, NEXT_STEP)[int(np.argmax(at_start))]
        both = [self._changes(ends + later) for later in (0, 1)]
        sizes = [np.median(self._sizes(changes)) for changes in both]
        if max(sizes) > max(2 * min(sizes), np.quantile(self._sizes(self._usual), 0.99)):
            return (SAME_STEP, NEXT_STEP)[int(np.argmax(sizes))]
        low, high = self._usual.min(axis=0), self._usual.max(axis=0)
        slack = 0.1 * (high - low) + 1e-4 * self._spread
        usual = ((low - slack <= both) & (both <= high + slack)).all()
        smooth = (high - low < 0.1 * self._spread).any() or not np.ptp(log.before)
        return DISABLED if usual and smooth else None

    def are_jumps(self, rows: np.ndarray) -> np.ndarray:
        if not len(self._usual):
            return np.zeros(len(rows), bool)
        return self._sizes(self._changes(rows)) > 2 * self._sizes(self._usual).max()

    def _changes(self, at: np.ndarray) -> np.ndarray:
        steps, rows = self._log.steps, self._log.rows
        return steps.features(rows[at + 1]) - steps.features(rows[at])

    def _sizes(self, changes: np.ndarray) -> np.ndarray:
        return np.abs(changes) @ self._weights


def _reset_rows(log: _Log, ends: np.ndarray, autoreset: str) -> np.ndarray:
    """The rows in which a vector environment only reset itself. A lane may begin with one."""
    if autoreset != NEXT_STEP:
        return np.zeros(len(ends), bool)
    resets, firsts = _previous(ends & log.follows), ~_previous(log.follows)
    if (log.quiet & ~resets & ~firsts).any():
        doubtful = np.flatnonzero(firsts & log.follows)
        firsts = np.zeros_like(firsts)
        firsts[doubtful] = _Motion(log, np.flatnonzero(ends & log.follows)).are_jumps(doubtful)
    return resets | (firsts & log.quiet)


def _limit(log: _Log, conventions: Conventions) -> int | None:
    """The time limit that the file leaves out: 0 for none, and None if it is not known."""
    if log.timeout.any():
        return 0
    if conventions.max_episode_steps is not None:
        return conventions.max_episode_steps
    return conventions.env_limit if log.steps.timeouts is None else 0


def _timeouts(log: _Log, autoreset: str, conventions: Conventions) -> np.ndarray:
    """Where a time limit ended an episode, whether or not the file says so."""
    limit, told = _limit(log, conventions), conventions.max_episode_steps is not None
    stops = np.flatnonzero(log.flagged | ~log.follows)
    lengths = np.diff(stops, prepend=-1) - _reset_rows(log, log.flagged, autoreset)[_starts(stops)]
    whole = len(stops) == log.last.sum() and log.terminal[stops].all()  # One episode in each lane.
    resets_show = log.after is not None and autoreset == DISABLED and (log.jumps.any() or whole)
    if resets_show and log.steps.timeouts is None:  # A reset to the same state leaves no jump.
        inside = _previous(log.follows & ~log.flagged)
        resets_show = not np.isin(log.before[inside], log.before[_starts(stops)]).any()
    if limit is None and not resets_show and lengths.max() > 1:
        raise Ambiguous(
            "it has no timeouts, and does not show where a time limit ended an episode. Add "
            "--max_episode_steps=N, or an --env that has a limit. If there was no limit, add "
            "--max_episode_steps=0"
        )
    trusted = not (told or log.timeout.any()) and (resets_show or not limit)
    if trusted and conventions.env_limit and lengths.max() > conventions.env_limit:
        raise Ambiguous(
            f"it has an episode of {lengths.max():,} steps, and --env has a limit of "
            f"{conventions.env_limit:,}. Add --max_episode_steps=N with the limit that it was "
            "logged under, or --max_episode_steps=0 if there was none"
        )
    if limit is None and lengths.max() >= _SHORTEST_LIKELY_LIMIT:
        longest = stops[(lengths == lengths.max()) & (log.flagged | ~log.last)[stops]]
        limit = int(lengths.max()) if len(longest) >= _SEVERAL else None
    return _at_limit(log, limit, autoreset) if limit else log.timeout


def _at_limit(log: _Log, limit: int, autoreset: str) -> np.ndarray:
    stops = np.flatnonzero(log.flagged | ~log.follows)
    starts = _starts(stops)
    starts += _reset_rows(log, log.flagged, autoreset)[starts]
    age = np.arange(len(log.rows)) - np.repeat(starts, np.diff(stops, prepend=-1))
    return age % (limit + (autoreset == NEXT_STEP)) == limit - 1


def _terminals(log: _Log, timeout: np.ndarray, at_limit: str | None) -> np.ndarray:
    """Gymnasium sets both flags only for a real ending. Stable-Baselines3 does at every limit."""
    both = log.terminal & timeout
    if at_limit is None and (not both.any() or (timeout & ~both & ~log.last).any()):
        return log.terminal
    if at_limit is None and not log.timeout.any():
        raise Ambiguous(
            f"every episode of the greatest length ends with a terminal flag, first in row "
            f"{log.rows[both.argmax()]}. Add --at_limit=truncated if the flag also marks a time "
            "limit, as Gym's `done` did, or --at_limit=terminated if those episodes really ended"
        )
    return log.terminal if at_limit == "terminated" else log.terminal & ~both


def _starts(stops: np.ndarray) -> np.ndarray:
    return np.append(0, stops[:-1] + 1)


def _previous(flags: np.ndarray) -> np.ndarray:
    """For each row, the flag of the row before."""
    return np.append(False, flags[:-1])
