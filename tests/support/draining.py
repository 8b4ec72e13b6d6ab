"""Reads a paced table through a flow's own reader, until its rate limiter allows no more."""

from common import flows
from common.flows.parts.sequence_writer import SequenceWriter
from common.wire import tables
from common.wire.connection import can_sample
from learner.progress import Progress
from tests.support import experiments
from tests.support.processes import until


def drain(chosen, folder, consumer, *, rows, fetched):
    """Returns the reader, its calls of `fetched` samples each, and the items sampled and stored."""
    calls = []
    with experiments.serving(chosen, folder) as connection:
        reader = flows.of(chosen).reader(connection, consumer, Progress())
        writer = SequenceWriter(connection.client, chosen)
        for row in experiments.rows_of(chosen, rows):
            writer.append(row)

        def all_is_read():
            calls.extend(filter(None, [reader.get(0.05)]))
            table = connection.info()[tables.EXPERIENCE]
            sampled = table.rate_limiter_info.sample_stats.completed
            done = writer.flush(0) and not can_sample(table)
            return done and len(calls) == sampled // fetched and (sampled, table.current_size)

        sampled, inserted = until(all_is_read)
        reader.close()
    return reader, calls, sampled, inserted
