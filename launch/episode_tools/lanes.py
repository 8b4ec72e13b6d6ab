"""Sorts a log's rows into lanes: the steps of one copy of the environment, in order."""

import math

import numpy as np

from launch.episode_tools.arrays import Steps
from launch.episode_tools.sources import Ambiguous, Conventions

_MOST_COPIES, _SAMPLED_ROWS = 4096, 512
_LONG_PADDING, _SEVERAL_TIMEOUTS = 16, 5
_CLEARLY_CLOSER, _STANDARD_ERRORS = 0.75, 5.0


def sort(steps: Steps, conventions: Conventions) -> list[np.ndarray]:
    """Each lane's row numbers, without the zeros of a buffer that was not filled."""
    rows = np.arange(len(steps.rewards))
    if len(steps.axes) == 2:
        grid = rows.reshape(steps.axes)
        axis = _time_axis(steps, grid) if conventions.time_axis is None else conventions.time_axis
        return _filled(steps, list(grid if axis else grid.T))
    (rows,) = _filled(steps, [rows])
    copies = conventions.num_envs or _copies(steps, len(rows))
    return [rows[lane::copies] for lane in range(min(copies, len(rows)))]


def _filled(steps: Steps, lanes: list[np.ndarray]) -> list[np.ndarray]:
    """Zeros at a lane's end are real steps if the task has such states, and they are few."""
    empty = steps.hashes[0] == 0
    blank = empty & (steps.rewards == 0)
    for part in [*steps.actions.values(), *(steps.next_observations or {}).values()]:
        blank[blank] = ~part.reshape(len(part), -1)[blank].any(axis=1)
    if blank.all() or not blank.any():
        return lanes
    kept = _trimmed(lanes, blank)
    if empty[rows := np.concatenate(kept)].any():
        longest = np.diff(np.flatnonzero(~blank[rows]), prepend=-1).max()  # Among real steps.
        kept = _trimmed(lanes, blank & ~steps.ended)
        if max(map(len, lanes)) - min(map(len, kept)) < _LONG_PADDING + 2 * longest:
            return lanes
    return [lane for lane in kept if len(lane)]


def _trimmed(lanes: list[np.ndarray], blank: np.ndarray) -> list[np.ndarray]:
    return [lane[: np.flatnonzero(~blank[lane]).max(initial=-1) + 1] for lane in lanes]


def _time_axis(steps: Steps, grid: np.ndarray) -> int:
    pairs = [(lanes[:-1].ravel(), lanes[1:].ravel()) for lanes in (grid, grid.T)]
    before, after = steps.hashes
    if after is not None:
        breaks = [((after[a] != before[b]) & ~steps.ended[a]).mean() for a, b in pairs]
        if 2 * min(breaks) < max(breaks):
            return int(np.argmin(breaks))
    else:  # Three weaker signs must agree: time is the longer axis, the smoother, and ends less.
        axis = int(np.argmax(grid.shape))
        repeats = [(steps.ended[a] & steps.ended[b]).sum() for a, b in pairs]
        rows = sample((grid.T if axis == 0 else grid)[:-1, :-1].ravel())
        strides = (grid.shape[1], 1)
        along, across = _distances(steps, rows, [strides[axis], strides[1 - axis]])
        if repeats[axis] <= repeats[1 - axis] and _is_closer(along, across):
            return axis
    raise Ambiguous(
        f"its steps have two axes, {grid.shape}, and either could be time. Add --time_axis=0 if "
        "each column is one copy of the environment, or --time_axis=1 if each row is"
    )


def _copies(steps: Steps, count: int) -> int:
    """How many copies of the environment take turns in the first `count` rows."""
    before, after = steps.hashes
    going = np.flatnonzero(~steps.ended[: count - 1])
    if after is not None and (after[going] == before[going + 1]).all():
        return 1
    lags = np.arange(1, min(_MOST_COPIES, count // 2) + 1)
    if len(rows := sample(going[going < count - len(lags)])) < 2:
        return 1
    if after is None:
        if copies := next((n for n in lags[:256].tolist() if _has_one_limit(steps, n)), None):
            return copies
        _check_not_interleaved(steps, rows, lags)
        return 1
    breaks = np.array([(after[rows] != before[rows + lag]).mean() for lag in lags])
    by_chance = (after[rows, None] != before[sample(np.arange(count))]).mean()
    if breaks.min() > 0.6 * by_chance:
        raise Ambiguous(
            "its next_observations are seldom the observations of a later row. If the rows are "
            "shuffled, add --num_envs=1, and each becomes an episode of one step. If they are in "
            "order, leave out next_observations"
        )
    return int(lags[breaks.argmin()])


def _has_one_limit(steps: Steps, copies: int) -> bool:
    """Whether, with this many copies, the episodes that timed out all have one length."""
    if steps.timeouts is None:
        return False
    ends = steps.end_rows[: _SAMPLED_ROWS + copies]
    ends = ends[np.argsort(ends % copies, kind="stable")]
    whole = (np.diff(ends % copies) == 0) & steps.timeouts[ends[1:]]
    lengths = np.diff(ends)[whole] // copies
    return len(lengths) >= _SEVERAL_TIMEOUTS and lengths.min() == lengths.max() > 1


def _check_not_interleaved(steps: Steps, rows: np.ndarray, lags: np.ndarray) -> None:
    """Episodes of one length also resemble each other at a distance, but their ends line up."""
    ends = sample(steps.end_rows[steps.end_rows < len(steps.rewards) - len(lags)])
    likely = [lag for lag in lags[1:] if 2 * steps.ended[ends + lag].sum() <= len(ends)]
    if not likely:
        return
    rough = _distances(steps, rows[:: math.ceil(len(rows) / 32)], likely).mean(axis=1)
    suspects = sorted(likely[at] for at in np.argsort(rough)[:16])
    adjacent, *distant = _distances(steps, rows, [1, *suspects])
    best = int(np.argmin(np.mean(distant, axis=1)))
    if distant[best].any() and _is_closer(distant[best], adjacent):
        raise Ambiguous(
            f"its observations are more alike {suspects[best]} rows apart than side by side. Add "
            f"--num_envs={suspects[best]} if that many copies of the environment take turns in "
            "its rows, or else --num_envs=1"
        )


def _distances(steps: Steps, rows: np.ndarray, lags: list[int]) -> np.ndarray:
    """`[lags, rows]`: how far each observation is from the one that many rows later."""
    spread = steps.features(sample(np.arange(len(steps.rewards)))).std(axis=0)
    here, weights = steps.features(rows), 1 / np.where(spread > 0, spread, np.inf)
    return np.array([np.abs(steps.features(rows + lag) - here) @ weights for lag in lags])


def _is_closer(near: np.ndarray, far: np.ndarray) -> bool:
    gain = far - near
    certain = gain.mean() * math.sqrt(len(gain) - 1) > _STANDARD_ERRORS * gain.std()
    return bool(certain and near.mean() < _CLEARLY_CLOSER * far.mean())


def sample(rows: np.ndarray) -> np.ndarray:
    """A bounded number of them, so that a guess costs no more in a larger file."""
    if len(rows) <= _SAMPLED_ROWS:
        return rows
    return np.random.default_rng(0).choice(rows, _SAMPLED_ROWS, replace=False)
