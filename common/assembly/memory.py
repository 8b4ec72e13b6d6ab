"""What a full replay table and the learner's calls take of memory, and whether they fit."""

import contextlib
from collections.abc import Mapping
from typing import Any

from common import algorithms
from common.base import limits
from common.base.errors import UsageError
from common.config import Config, reading, toml_text
from common.config.experiment import Experiment
from common.process import machine
from common.spaces import Spaces, leaves, stored_bytes
from common.wire import tables

_PROCESS_BYTES = 500 << 20  # TensorFlow, loaded.
_NEIGHBOUR_BYTES = 150 << 20  # What a forked process does not share.
_CALLS_IN_MEMORY = 4  # Being sampled, waiting, being trained on, and rearranged.
_LARGEST_CALL_BYTES = 256 << 20  # The same on every machine, since a config moves between them.
# What is halved to make a call smaller, in order, and how far.
_FROM_REPLAY = (("learner", "updates_per_call", 1), ("algorithm", "batch_size", 8))
_FROM_ROLLOUTS = (
    ("algorithm", "rollout_steps", 16),
    ("algorithm", "batch_size", 16),
    ("actor", "num_envs", 1),
)
_OTHER_COLUMNS = 5
_SCALAR_COLUMN_BYTES = 16  # Two step types, the reward and the discount.
_ITEM_BYTES = 2000
_CHUNK_BYTES = 900
_REFERENCE_BYTES = 100  # From a long item to each further chunk.


def row_bytes(experiment: Experiment) -> int:
    own, spaces = experiment.config.algorithm, experiment.spaces
    arrays = stored_bytes(experiment.stored_observation) + stored_bytes(spaces.action)
    return _SCALAR_COLUMN_BYTES + arrays + algorithms.get(own.name).info_bytes(own, spaces)


def table_bytes(experiment: Experiment) -> int:
    """A full table, if Reverb compresses only as much as replay.compression says."""
    replay, row = experiment.config.replay, row_bytes(experiment)
    pack = replay.sequences_per_item
    seen = [pack * stored_bytes(leaf) for _, leaf in leaves(experiment.stored_observation)]
    small = [0] * (_OTHER_COLUMNS + len(experiment.policy_info))
    item = _ITEM_BYTES + sum(
        experiment.item_rows // length * _REFERENCE_BYTES + _CHUNK_BYTES // length
        for length in map(tables.chunk_rows, seen + small)
    )
    own, goals = experiment.config.algorithm, replay.hindsight_goals
    rows = replay.capacity * (own.stride + goals * own.sequence_length) / (1 + goals)
    return int(rows * row / replay.compression) + replay.capacity // pack * item


def estimate_bytes(experiment: Experiment) -> int:
    """The server's memory with a full table."""
    return _PROCESS_BYTES + table_bytes(experiment)


def call_bytes(experiment: Experiment) -> int:
    return experiment.config.sequences_per_call * experiment.item_rows * row_bytes(experiment)


def learner_bytes(experiment: Experiment) -> int:
    """Beyond those of any process."""
    call = call_bytes(experiment)
    pool = max(limits.POOL_BYTES, call) if experiment.config.replay.reuse > 1 else 0
    return _CALLS_IN_MEMORY * call + pool


def with_bounded_call(
    merged: Mapping[str, Any], given: Mapping[str, Any], spaces: Spaces
) -> Config:
    """The config that `merged` makes, with defaults lowered until a call is of a modest size."""
    config = reading.from_data(merged)
    for section, key, least in _FROM_ROLLOUTS if config.algorithm.on_policy else _FROM_REPLAY:
        with contextlib.suppress(UsageError):  # A setting that was given may need it as it is.
            while (
                key not in reading.section_data(given, section)
                and (value := getattr(getattr(config, section), key) // 2) >= least
                and call_bytes(Experiment(config, spaces, {})) > _LARGEST_CALL_BYTES
            ):
                smaller = toml_text.merge(merged, {section: {key: value}})
                config, merged = reading.from_data(smaller), smaller
    return config


def needed_bytes(experiment: Experiment, neighbours: int) -> int:
    """`neighbours` are the run's other processes on this machine. The learner is one, if any is."""
    others = neighbours * _NEIGHBOUR_BYTES + bool(neighbours) * learner_bytes(experiment)
    return estimate_bytes(experiment) + others


def check(experiment: Experiment, neighbours: int = 0) -> None:
    """For the server, and any neighbours."""
    config, table = experiment.config, table_bytes(experiment)
    needed, available = needed_bytes(experiment, neighbours), machine.memory_bytes()
    if not config.replay.check_memory or needed <= available:
        return
    if config.algorithm.on_policy or (neighbours and learner_bytes(experiment) > table):
        raise _call_refusal(experiment, needed)
    fits = max(0, available - needed + table) * config.replay.capacity // table
    raise UsageError(
        f"replay.capacity={config.replay.capacity} needs an estimated {needed / 2**30:.1f} GiB of "
        f"memory, and there is {available / 2**30:.1f} GiB here. Keep it well under {fits}. "
        "If the observations compress well, as drawn images do, set replay.compression, "
        "or replay.check_memory=false."
    )


def check_learner(experiment: Experiment) -> None:
    needed = _PROCESS_BYTES + learner_bytes(experiment)
    if experiment.config.replay.check_memory and needed > machine.memory_bytes():
        raise _call_refusal(experiment, needed)


def _call_refusal(experiment: Experiment, needed: int) -> UsageError:
    return UsageError(
        f"Each of the learner's calls holds {call_bytes(experiment) / 2**30:.1f} GiB, so the run "
        f"needs an estimated {needed / 2**30:.1f} GiB of memory, and there is "
        f"{machine.memory_bytes() / 2**30:.1f} GiB here. Lower {experiment.config.call_settings}, "
        "or set replay.check_memory=false."
    )
