"""One number for each row of some arrays, so that rows can be compared and looked up quickly."""

import functools
from collections.abc import Sequence

import numpy as np

_BLOCK_BYTES = 1 << 20


def of_rows(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """`[rows]` hashes of 64 bits, from `[rows, ...]` arrays. Ids depend on them, so keep them."""
    rows = len(arrays[0])
    block = max(1, _BLOCK_BYTES * rows // sum(each.nbytes for each in arrays))
    hashes = np.empty(rows, np.uint64)
    for start in range(0, rows, block):
        parts = [np.ascontiguousarray(each[start : start + block]) for each in arrays]
        raw = [part.reshape(len(part), -1).view(np.uint8) for part in parts]
        filler = np.zeros((len(raw[0]), -sum(part.shape[1] for part in raw) % 4), np.uint8)
        words = np.concatenate([*raw, filler], axis=1).view(np.uint32)
        hashes[start : start + block] = words @ _weights(words.shape[1])
    return hashes


@functools.lru_cache(8)
def _weights(count: int) -> np.ndarray:
    return np.random.PCG64(0).random_raw(count) | np.uint64(1)
