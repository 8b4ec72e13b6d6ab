"""Sets, graphs and text as arrays of a fixed size, and back again."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from common import spaces
from common.base.errors import UsageError
from common.spaces import Box, Items, Padded, Space, Text


class TooLarge(UsageError):
    """It ends the run. Leaving out such episodes would skew training and scores alike."""


def pad(value: Any, leaf: Padded, name: str) -> np.ndarray:
    """It raises a LookupError, TypeError or ValueError if `value` is not of the leaf's kind."""
    if isinstance(leaf, Text):
        return _of_text(value, leaf, name)
    assert isinstance(leaf, Items)
    nodes, edges, links = value if leaf.graph else (value, None, None)
    rows = _features(nodes, leaf.item, stacked=leaf.stacked)
    if len(rows) > leaf.room:
        raise TooLarge(
            f"The {name} has {len(rows)} items, and there is room for {leaf.room}. Set "
            f"env.max_items, to at most {leaf.most_room}. A run needs a new --root_dir for that, "
            "and --init_from keeps its weights."
        )
    padded = np.zeros(leaf.shape, np.float32)
    padded[: len(rows), 0], padded[: len(rows), 1 : leaf.item_columns] = 1, rows
    if links is not None and len(links):
        links = np.asarray(links).reshape(-1, 2)
        if links.min() < 0 or links.max() >= len(rows):
            raise ValueError("an edge joins nodes that are not there")
        table = np.zeros((leaf.room, leaf.room, leaf.edge_columns), np.float32)
        table[links[:, 0], links[:, 1], 0] = 1
        if leaf.edge is not None:
            table[links[:, 0], links[:, 1], 1:] = _features(edges, leaf.edge, stacked=True)
        padded[:, leaf.item_columns :] = table.reshape(leaf.room, -1)
    return padded


def unpad(padded: np.ndarray, leaf: Padded) -> Any:
    if isinstance(leaf, Text):
        return padded.tobytes().rstrip(b"\0").decode()
    assert isinstance(leaf, Items)
    rows = padded[padded[:, 0] > 0, 1 : leaf.item_columns]
    if leaf.graph:
        table = padded[:, leaf.item_columns :].reshape(leaf.room, leaf.room, -1)
        linked = table[:, :, 0] > 0
        edges: Any = leaf.edge and spaces.pack(leaf.edge, _columns(table[linked, 1:], leaf.edge))
        nodes = spaces.pack(leaf.item, _columns(rows, leaf.item))
        return gymnasium.spaces.GraphInstance(nodes, edges, np.argwhere(linked))
    columns = _columns(rows, leaf.item)
    if leaf.stacked:
        return spaces.pack(leaf.item, columns)
    return tuple(spaces.pack(leaf.item, each) for each in zip(*columns, strict=True))


def _of_text(text: Any, leaf: Text, name: str) -> np.ndarray:
    text = text.item() if isinstance(text, np.ndarray) else text
    content = text if isinstance(text, bytes) else str.encode(text)
    if len(content) > leaf.size:
        raise TooLarge(
            f"The {name} has {len(content)} bytes of text, and the limit is {leaf.size}. Shorten "
            "it or leave it out, in a wrapper."
        )
    return np.frombuffer(content.ljust(leaf.size, b"\0"), np.uint8)


def _features(items: Any, space: Space, *, stacked: bool) -> np.ndarray:
    """`[count, features]`, in which each choice is a flag."""
    stacked = isinstance(items, Mapping) or (stacked and isinstance(items, tuple))
    blocks = []
    for path, leaf in spaces.leaves(space):
        column = items
        for key in path:
            column = column[key] if stacked else [each[key] for each in column]
        values = np.asarray(column, float).reshape(len(column), math.prod(leaf.shape))
        if not isinstance(leaf, Box):
            ranges = zip(leaf.starts, leaf.counts, strict=True)
            choices = np.concatenate([start + np.arange(count) for start, count in ranges])
            flags = values.repeat(leaf.counts, axis=1) == choices
            if flags.sum() != values.size:
                raise ValueError(f"an item is not in {leaf}")
            values = flags
        blocks.append(values)
    return np.hstack(blocks)


def _columns(rows: np.ndarray, space: Space) -> list[np.ndarray]:
    """The reverse of `_features`, as `[count, ...]` values for each leaf."""
    columns, start = [], 0
    for _, leaf in spaces.leaves(space):
        values = rows[:, start : (start := start + spaces.feature_count(leaf))]
        if not isinstance(leaf, Box):
            parts = np.split(values, np.cumsum(leaf.counts)[:-1], axis=1)
            values = np.stack([each.argmax(axis=1) for each in parts], 1) + leaf.starts
        columns.append(values.reshape(len(rows), *leaf.shape).astype(leaf.dtype))
    return columns
