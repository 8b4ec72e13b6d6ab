"""Whether a full replay table fits in memory."""

from common import algorithms
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.process import machine
from common.spaces import leaves, stored_bytes
from common.wire import tables

_PROCESS_BYTES = 500 << 20  # TensorFlow, loaded.
_NEIGHBOUR_BYTES = 150 << 20  # What a forked process does not share.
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
    columns = (
        _OTHER_COLUMNS + len(leaves(experiment.spaces.observation)) + len(experiment.policy_info)
    )
    references = columns * (experiment.item_rows // tables.CHUNK_ROWS) * _REFERENCE_BYTES
    item = _ITEM_BYTES + references + columns * _CHUNK_BYTES // tables.CHUNK_ROWS
    rows = replay.capacity * experiment.config.algorithm.stride
    return (
        int(rows * row / replay.compression) + replay.capacity // replay.sequences_per_item * item
    )


def estimate_bytes(experiment: Experiment) -> int:
    """The server's memory with a full table."""
    return _PROCESS_BYTES + table_bytes(experiment)


def needed_bytes(experiment: Experiment, neighbours: int) -> int:
    """`neighbours` are the run's other processes on this machine."""
    return estimate_bytes(experiment) + neighbours * _NEIGHBOUR_BYTES


def check(experiment: Experiment, neighbours: int = 0) -> None:
    replay = experiment.config.replay
    needed, available = needed_bytes(experiment, neighbours), machine.memory_bytes()
    if replay.check_memory and needed > available:
        fixed = needed - table_bytes(experiment)
        fits = max(0, available - fixed) * replay.capacity // (needed - fixed)
        raise UsageError(
            f"replay.capacity={replay.capacity} needs an estimated {needed / 2**30:.1f} GiB of "
            f"memory, and there is {available / 2**30:.1f} GiB here. Keep it well under {fits}. "
            "If the observations compress well, as drawn images do, set replay.compression, "
            "or replay.check_memory=false."
        )
