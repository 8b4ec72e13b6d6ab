"""The regression that Q is fitted with: a weighted mean over the nearest logged steps.

A mean cannot extrapolate, so backups of it never diverge (Gordon, 1995), as those of a network can.
The weights are tilted until they balance at the query, which makes the mean exact for a linear
function (Arroyo and Ortiz, 2006). What they cannot balance shows how far the logs are from it.
"""

import numpy as np
from scipy import sparse, spatial

_NEIGHBOURS, _NEWTON_STEPS, _CHUNK = 24, 8, 4096
_RIDGE = 0.02  # In squared distances of the nearest points.
_LARGEST_TILT = 3.0  # Of a weight's logarithm, in one step.
_NEGLIGIBLE = 1e-3
_SLACK = 0.5  # The search may miss a point that is nearer by this share, and is then far quicker.


def weigh(points: np.ndarray, queries: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """`[queries, points]` weights, and the `[queries, features]` gaps that are left unbalanced."""
    count = min(_NEIGHBOURS, len(points))
    _, nearest = spatial.KDTree(points).query(queries, range(1, count + 1), eps=_SLACK)
    weights, gaps = np.empty(nearest.shape, np.float32), np.empty_like(queries)
    for start in range(0, len(queries), _CHUNK):
        rows = slice(start, start + _CHUNK)
        offsets = points[nearest[rows]] - queries[rows, None]
        weights[rows] = _balanced(offsets)
        gaps[rows] = (weights[rows, None] @ offsets)[:, 0]
    ends = np.arange(len(queries) + 1) * count
    matrix = sparse.csr_array((weights.ravel(), nearest.ravel(), ends), (len(queries), len(points)))
    matrix.eliminate_zeros()
    return matrix, gaps


def _balanced(offsets: np.ndarray) -> np.ndarray:
    """`[queries, neighbours]` weights, from `[queries, neighbours, features]`."""
    squares = np.einsum("qnf,qnf->qn", offsets, offsets) + np.float32(1e-12)
    logits = -2 * np.log(squares)  # An exact match takes all the weight.
    weights = _softmax(logits)
    reach = np.sqrt(np.sum(weights * squares, 1))
    offsets = np.clip(offsets / reach[:, None, None], -30, 30)
    tilt = np.zeros_like(offsets[:, 0])
    ridge = np.eye(offsets.shape[2], dtype=np.float32) * _RIDGE
    for _ in range(_NEWTON_STEPS):
        mean = weights[:, None] @ offsets
        centred = offsets - mean
        curvature = (centred * weights[:, :, None]).swapaxes(1, 2) @ centred + ridge
        step = -np.linalg.solve(curvature, (mean[:, 0] + _RIDGE * tilt)[:, :, None])
        change = (centred @ step)[:, :, 0]
        # Only a weight that would come to matter limits the step.
        excess = change / (_LARGEST_TILT - np.log(np.maximum(weights, 1e-30)) / 2)
        size = 1 / np.maximum(excess.max(1, keepdims=True), 1)
        tilt += size * step[:, :, 0]
        logits += size * change
        weights = _softmax(logits)
    weights[weights < _NEGLIGIBLE] = 0
    return weights / weights.sum(1, keepdims=True)


def _softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -60))
    return weights / weights.sum(1, keepdims=True)
