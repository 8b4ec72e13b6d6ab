"""Fitted Q evaluation (Le et al., 2019) of the undiscounted return, with a backup for each step."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from common.spaces import Spaces
from learner.estimation import neighbours
from learner.estimation.logs import Logs

LEAST_COVERAGE = 0.6
_FOLDS = 5
_MOST_BACKED_UP_STEPS = 10**9
_USUAL_GAPS, _PROBES = 0.99, 4000  # The share of logged steps whose gaps are usual.
# In deviations of the state and of the action. These are usual however dense the logs are.
_SMALL_GAPS = (0.03, 0.06)
_LOST = 4.0  # A step whose gap is this many times the largest usual one has surely left the logs.
# Without a time limit, episodes are followed for this many times the longest logged one, and all
# but this share of them must have ended by then.
_BEYOND_LOGS, _UNENDED = 5, 0.05


@dataclasses.dataclass(frozen=True)
class Estimate:
    logged_return: float  # The mean of the episodes from whose starts the policy is judged.
    estimated_return: float | None = None
    interval: list[float] | None = None
    # The share of the policy's steps that come before its episode leaves what the logs hold.
    coverage: float | None = None
    horizon: int | None = None  # The steps that an episode is cut off at, if any.
    reason: str = ""  # Why there is no estimate, and what would give one.


class _Values(NamedTuple):
    """What is expected from each of some starts."""

    returns: np.ndarray
    steps: np.ndarray
    covered_steps: np.ndarray
    unended: np.ndarray


def obstacle(described: Spaces, *, remembers: bool) -> str:
    """Why no logs could give an estimate for such a policy, if that is so."""
    if described.images:
        return "the distance between two images does not tell whether their situations are alike"
    return "the policy has a memory, and logs can judge only one that has none" * remembers


def estimate(
    logs: Logs, action: np.ndarray, *, starts: int | None = None, horizon: int | None = None
) -> Estimate:
    """Of the policy that takes `action` in each row, from the first `starts` episodes' starts."""
    first, logged_return = logs.starts[:starts], float(logs.returns[:starts].mean())
    if len(logs.starts) < _FOLDS:
        return Estimate(logged_return, reason=f"it takes at least {_FOLDS} logged episodes")
    longest = int(logs.lengths.max())
    if horizon is None and not logs.terminated[logs.lengths == longest].all():
        horizon = longest
    if not (np.isfinite(logs.reward).all() and np.isfinite([action, logs.action]).all()):
        return Estimate(logged_return, reason="a reward or an action is not a finite number")
    if len(logs.steps) * (horizon or longest) > _MOST_BACKED_UP_STEPS:
        reason = "episodes this long take too many backups. Give `chorus eval` a shorter --horizon"
        return Estimate(logged_return, horizon=horizon, reason=reason)
    backups = horizon or _BEYOND_LOGS * longest
    logged, wanted = logs.points(logs.action), logs.points(action)
    fold = logs.episode[logs.steps] % _FOLDS
    limits = _usual_gaps(logs, logged[logs.steps[fold > 0]], logged[logs.steps[fold == 0]])

    def fit(steps: np.ndarray) -> _Values:
        return _fit(logs, logged, wanted, steps, first, limits, backups)

    values = fit(logs.steps)
    coverage = float(np.clip(values.covered_steps.sum() / values.steps.sum(), 0, 1))
    unknown = Estimate(logged_return, coverage=coverage, horizon=horizon)
    if coverage < LEAST_COVERAGE:
        reason = (
            f"the logs cover under {LEAST_COVERAGE:.0%} of what the policy does. Record episodes "
            "that are more like its own, or more varied"
        )
        return dataclasses.replace(unknown, reason=reason)
    if horizon is None and values.unended.mean() > _UNENDED:
        reason = (
            "the policy's episodes would far outlast the logged ones, which show no time limit. "
            "Give `chorus eval` one with --horizon"
        )
        return dataclasses.replace(unknown, reason=reason)

    possible = backups * float(logs.reward.min()), backups * float(logs.reward.max())
    value = float(np.clip(values.returns.mean(), *possible))  # Rounding may pass either.
    # A fit to a fifth of the episodes has about five times the variance. Its bias is larger too,
    # as the squared distance to a neighbour is, which grows more slowly in more dimensions.
    parts = np.array([fit(logs.steps[fold == each]).returns.mean() for each in range(_FOLDS)])
    variance = parts.var(ddof=1) / _FOLDS + values.returns.var() / max(len(first) - 1, 1)
    noise = special.stdtrit(_FOLDS - 1, 0.975) * np.sqrt(variance)
    unseen = (1 - coverage) * max(float(np.ptp(logs.returns)), abs(value))
    bias = abs(parts.mean() - value) / np.clip(_FOLDS ** (2 / logged.shape[1]) - 1, 1 / 3, 1)
    margin = float(noise + bias + unseen)
    interval = np.clip([value - margin, value + margin], *possible).tolist()
    return dataclasses.replace(unknown, estimated_return=value, interval=interval)


def _usual_gaps(logs: Logs, points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How far the steps of `others` lie from those of other episodes, in state and in action."""
    probes = others[:: max(1, len(others) // _PROBES)]
    gaps = neighbours.weigh(_distinct(points)[0], probes)[1]
    return np.maximum(np.quantile(_sizes(logs, gaps, probes), _USUAL_GAPS, axis=0), _SMALL_GAPS)


def _sizes(logs: Logs, gaps: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """`[queries, 2]`. Logs thin out far from their mean, so a gap counts for less there."""
    parts = np.split(gaps, [logs.state_size], axis=1)
    remoteness = np.sqrt(np.mean(queries[:, : logs.state_size] ** 2, 1, keepdims=True))
    return np.stack([np.linalg.norm(part, axis=1) for part in parts], 1) / np.maximum(remoteness, 1)


def _fit(
    logs: Logs,
    logged: np.ndarray,
    wanted: np.ndarray,
    steps: np.ndarray,
    first: np.ndarray,
    limits: np.ndarray,
    backups: int,
) -> _Values:
    """Q(s, a) <- the mean of r + Q(s', policy(s')) over the logged `steps` near (s, a)."""
    points, point_of_step = _distinct(logged[steps])
    queries, query_of_row = _distinct(wanted[np.concatenate([steps + 1, first])])
    after, at_start = np.split(query_of_row, [len(steps)])
    weights, gaps = neighbours.weigh(points, queries)
    share = 1 / np.bincount(point_of_step)[point_of_step]
    onward = (share * logs.discount[steps], (point_of_step, after))
    transitions = weights @ sparse.csr_array(onward, (len(points), len(queries)))
    reward = weights @ np.bincount(point_of_step, share * logs.reward[steps])
    # Once a policy does what the logs never did, they do not show where it goes from there.
    excess = (_sizes(logs, gaps, queries) / limits).max(1) - 1
    stays = 1 - np.clip(excess / (_LOST - 1), 0, 1) ** 2
    gains = np.stack(np.broadcast_arrays(reward, 1, 1, 0), 1)  # A column for each of `_Values`.
    values = np.tile([0.0, 0, 0, 1], (len(queries), 1))
    for _ in range(backups):
        values = gains + transitions @ values
        values[:, 2] *= stays
        if values[at_start, -1].max() < 1e-6:  # Every episode has ended.
            break
    return _Values(*values[at_start].T)


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row once, and where each went. So all the visits to one state count as neighbours."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, kept, places = np.unique(whole, return_index=True, return_inverse=True)
    return rows[kept], places
