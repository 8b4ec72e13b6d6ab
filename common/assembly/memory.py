"""What a full replay table and the learner's calls take of memory, and whether they fit."""

from common.base import limits
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.process import machine
from common.spaces import leaves, stored_bytes
from common.wire import tables

_PROCESS_BYTES = 500 << 20  # TensorFlow, loaded.
_NEIGHBOUR_BYTES = 150 << 20  # What a forked process does not share.
_CALLS_IN_MEMORY = 4  # Being sampled, waiting, being trained on, and rearranged.
_OTHER_COLUMNS = 5
_ITEM_BYTES = 2000
_CHUNK_BYTES = 900
_REFERENCE_BYTES = 100  # From a long item to each further chunk.


def table_bytes(experiment: Experiment) -> int:
    """A full table, if Reverb compresses only as much as replay.compression says."""
    replay, row = experiment.config.replay, experiment.row_bytes
    pack = replay.sequences_per_item
    seen = [pack * stored_bytes(leaf) for _, leaf in leaves(experiment.stored_observation)]
    small = [0] * (_OTHER_COLUMNS + len(experiment.policy_info))
    item = _ITEM_BYTES + sum(
        experiment.item_rows // length * _REFERENCE_BYTES + _CHUNK_BYTES // length
        for length in map(tables.chunk_rows, seen + small)
    )
    algorithm, goals = experiment.config.algorithm, replay.hindsight_goals
    rows = replay.capacity * (algorithm.stride + goals * algorithm.sequence_length) / (1 + goals)
    return int(rows * row / replay.compression) + replay.capacity // pack * item


def estimate_bytes(experiment: Experiment) -> int:
    """The server's memory with a full table."""
    return _PROCESS_BYTES + table_bytes(experiment)


def learner_bytes(experiment: Experiment) -> int:
    """Beyond those of any process."""
    call = experiment.call_bytes
    pool = max(limits.POOL_BYTES, call) if experiment.config.replay.reuse > 1 else 0
    return _CALLS_IN_MEMORY * call + pool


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
        f"Each of the learner's calls holds {experiment.call_bytes / 2**30:.1f} GiB, so the run "
        f"needs an estimated {needed / 2**30:.1f} GiB of memory, and there is "
        f"{machine.memory_bytes() / 2**30:.1f} GiB here. Lower {experiment.config.call_settings}, "
        "or set replay.check_memory=false."
    )
