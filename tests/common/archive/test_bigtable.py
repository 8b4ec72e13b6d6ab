import collections
import dataclasses

import pytest
from grpc import StatusCode

from common.archive import bigtable
from common.archive.archive import Archive
from common.base.errors import GaveUp, UsageError
from common.spaces import Box, Discrete, Spaces
from tests.support import archives
from tests.support.archives import NESTED, VECTORS
from tests.support.bigtable import Emulator

URI = "bigtable://project/instance/table"
PIXELS = Spaces(Box((4, 84, 84), "uint8"), Discrete(2))


@pytest.fixture
def emulator(start, monkeypatch):
    made = Emulator(start)
    monkeypatch.setenv(*next(iter(made.environment.items())))
    yield made
    made.server.stop(0)


def keys(emulator):
    return [entry.row_key for request in emulator.writes for entry in request.entries]


def test_many_episodes_spread_over_the_keys_and_come_back_in_pages(emulator, monkeypatch):
    episodes = archives.noise(NESTED, 1600)
    archives.write(URI, NESTED, episodes).add(episodes[:5])
    first_in_time = collections.Counter(key[:9] for key in keys(emulator)[1:801])
    assert len(first_in_time) == 16 and max(first_in_time.values()) < 80
    monkeypatch.setattr(bigtable, "REQUEST_BYTES", 4 * bigtable.INLINE_BYTES)
    emulator.failing_reads = set(range(len(emulator.reads) + 2, 40, 9))
    assert archives.as_bytes(archives.read(URI)) == archives.as_bytes(episodes)
    assert {request.rows_limit for request in emulator.reads} == {1, 4}


def test_a_long_pixel_episode_stays_within_the_services_limits(emulator):
    episodes = archives.noise(PIXELS, 1, steps=2400)
    assert episodes[0].size_bytes > 2 * bigtable.REQUEST_BYTES
    archives.write(URI, PIXELS, episodes)
    assert max(request.ByteSize() for request in emulator.writes) < 17e6
    assert max(e.ByteSize() for request in emulator.writes for e in request.entries) < 1.1e6
    assert len(set(keys(emulator))) == len(keys(emulator))  # One cell a row.
    assert archives.as_bytes(archives.read(URI)) == archives.as_bytes(episodes)


def test_only_the_rows_that_failed_are_sent_again(emulator):
    episodes, archive = archives.noise(VECTORS, 40), archives.write(URI, VECTORS, [])
    unlucky = {f"episode/{each.id}".encode() for each in episodes[::4]}
    emulator.writes.clear()
    emulator.refuses = lambda key: (
        key in unlucky and len(emulator.writes) < 3 and StatusCode.ABORTED
    )
    archive.add(episodes)
    assert [len(request.entries) for request in emulator.writes] == [40, 10, 10]
    assert archives.as_bytes(archives.read(URI)) == archives.as_bytes(episodes)


def test_an_episode_whose_write_broke_off_is_not_there_until_it_is_written_again(emulator):
    episodes = archives.noise(PIXELS, 1, steps=200)
    archives.write(URI, PIXELS, [])
    emulator.refuses = lambda key: key.endswith(b"00000001") and StatusCode.RESOURCE_EXHAUSTED
    with pytest.raises(GaveUp):
        Archive(URI, 0).add(episodes)
    assert archives.read(URI) == []
    emulator.refuses = lambda key: None
    Archive(URI, 0).add(episodes)
    assert archives.as_bytes(archives.read(URI)) == archives.as_bytes(episodes)

    row = bigtable.Bigtable(URI)._table.direct_row(f"piece/{episodes[0].id}/00000001")
    row.delete()
    row.commit()
    neighbour = dataclasses.replace(
        archives.noise(PIXELS, 1, 2)[0], id=episodes[0].id[:2] + "f" * 30
    )
    archive, damage = archives.write(URI, PIXELS, [neighbour]), []
    assert [each.id for each in archive.episodes(on_damage=damage.append)] == [neighbour.id]
    assert [f"{episodes[0].id} lacks a piece" in str(each) for each in damage] == [True]


def test_a_missing_table_and_a_refusal_are_not_waited_for(emulator):
    with pytest.raises(UsageError, match="holds no archive"):
        archives.read(URI)
    emulator.refuses = lambda key: StatusCode.PERMISSION_DENIED
    with pytest.raises(UsageError, match="credentials"):
        archives.write(URI, VECTORS, [])


def test_a_removed_episode_goes_with_its_pieces_and_the_others_stay(emulator):
    gone, kept = archives.noise(PIXELS, 2, steps=8)
    assert archives.write(URI, PIXELS, [gone, kept]).remove({gone.id, "absent"}) == 1
    assert archives.as_bytes(archives.read(URI)) == archives.as_bytes([kept])
    assert keys(emulator)[-2:] == [
        f"episode/{gone.id}".encode(),
        f"piece/{gone.id}/00000000".encode(),
    ]
