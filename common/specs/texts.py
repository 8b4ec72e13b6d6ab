"""Short text as numbers that a network can learn from: which runs of four bytes it has, and where.

The network's first layer then learns an embedding of each run, and so needs no vocabulary.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from common.spaces import Box

# A stored run's weights depend on these. Every sum stays exact in float32.
_FACTORS, _PRIMES = (1.0, 37.0, 601.0, 2819.0), (13, 17)
FEATURES = Box((math.prod(_PRIMES),), "float32")


class Operations(NamedTuple):
    """Those of NumPy, or of TensorFlow."""

    reshape: Callable
    concatenate: Callable
    floats: Callable
    matmul: Callable


NUMPY = Operations(np.reshape, np.concatenate, np.float32, np.matmul)


def features(padded: Any, operations: Operations) -> Any:
    """`[batch, bytes]` text as `[batch, FEATURES.size]`. A later run counts for a little more."""
    values = operations.floats(padded)
    size = values.shape[1]
    longer = operations.concatenate([values, 0 * values[:, : len(_FACTORS)]], 1)
    hashes = sum(factor * longer[:, n : n + size] for n, factor in enumerate(_FACTORS))
    weights = (1 - _is_zero(values)) * (1 + np.arange(size, dtype=np.float32) / 32) ** 0.5
    # A run's place is a pair of remainders, so a product of two narrow tables counts them all.
    first, second = (np.arange(prime, dtype=np.float32) for prime in _PRIMES)
    rows = _is_zero((hashes % len(first))[:, None, :] - first[:, None]) * weights[:, None, :]
    columns = _is_zero((hashes % len(second))[:, :, None] - second)
    return operations.reshape(operations.matmul(rows, columns), [-1, FEATURES.size])


def _is_zero(whole_numbers: Any) -> Any:
    nearness = 1 - abs(whole_numbers)
    return (nearness + abs(nearness)) / 2
