import gzip
import json
import re
import tarfile

import numpy as np
import pytest
import tensorflow as tf

from common.archive.archive import Archive, Damaged
from common.archive.episode import Layout
from common.base.errors import GaveUp, UsageError
from tests.support import archives
from tests.support.archives import NESTED, VECTORS
from tests.support.processes import ROOT


@pytest.mark.parametrize("described", [VECTORS, NESTED])
def test_what_is_read_is_what_was_written_byte_for_byte_and_once(tmp_path, described):
    episodes = archives.noise(described, 30, steps=200)
    archive = archives.write(tmp_path / "a [b]", described, episodes[:20])
    for _ in range(2):  # As after a write whose answer was lost.
        archive.add(episodes[20:])
    assert archives.as_bytes(archives.read(tmp_path / "a [b]")) == archives.as_bytes(episodes)


def test_the_manuals_tf_data_pipeline_reads_the_shards(tmp_path, monkeypatch):
    episodes = archives.noise(NESTED, 3)
    archives.write(tmp_path / "data" / "episodes", NESTED, episodes)
    monkeypatch.chdir(tmp_path)
    names = {}
    page = (ROOT / "docs" / "reference" / "files.md").read_text()
    exec(re.search("```python\n(.*?)```", page, re.S)[1], names)
    for read, written in zip(names["episodes"].as_numpy_iterator(), episodes, strict=True):
        assert {k: v.tobytes() for k, v in read.items()} == {
            k: v.tobytes() for k, v in written.steps.items()
        }
        assert read["observation/a%2Fb"].shape == (written.rows, 8, 8, 3)
        assert read["is_first"].nonzero()[0].tolist() == [0]
        assert read["is_last"].nonzero()[0].tolist() == [written.rows - 1]


def test_a_shard_that_tensorflow_wrote_is_read(tmp_path):
    archives.write(tmp_path, VECTORS, [])
    (episode,) = archives.noise(VECTORS, 1, steps=300)
    example = tf.train.Example.FromString(Layout(VECTORS).encode(episode))
    example.features.feature["theirs"].int64_list.value.append(7)
    with tf.io.TFRecordWriter(str(tmp_path / "theirs.tfrecord.gz"), "GZIP") as writer:
        writer.write(example.SerializeToString())
    assert archives.as_bytes(archives.read(tmp_path)) == archives.as_bytes([episode])


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-20],
        lambda data: flip(data, 100),
        lambda data: b"not gzip",
        lambda data: gzip.compress(flip(gzip.decompress(data), 3)),
        lambda data: gzip.compress(flip(gzip.decompress(data), 100)),
        lambda data: gzip.compress(gzip.decompress(data)[:-2]),
    ],
)
def test_a_damaged_shard_is_named_and_the_others_are_still_read(tmp_path, damage):
    bad, good = archives.noise(VECTORS, 2)
    archive = archives.write(tmp_path, VECTORS, [bad])
    (shard,) = tmp_path.glob("*.gz")
    shard.write_bytes(damage(shard.read_bytes()))
    archive.add([good])
    with pytest.raises(Damaged, match=f"{shard} is damaged"):
        list(archive.episodes())
    found = []
    assert [each.id for each in archive.episodes(on_damage=found.append)] == [good.id]
    assert len(found) == 1


def test_a_shard_of_other_shapes_is_named(tmp_path):
    archives.write(tmp_path / "other", NESTED, archives.noise(NESTED, 1))
    archives.write(tmp_path / "own", VECTORS, [])
    next((tmp_path / "other").glob("*.gz")).rename(tmp_path / "own" / "stray.tfrecord.gz")
    with pytest.raises(Damaged, match=r"stray\.tfrecord\.gz .*lacks steps/observation"):
        archives.read(tmp_path / "own")


def test_other_spaces_other_files_and_newer_formats_are_refused(tmp_path):
    archives.write(tmp_path / "a", VECTORS, [])
    with pytest.raises(UsageError, match="Pick another archive"):
        archives.write(tmp_path / "a", NESTED, [])
    with pytest.raises(UsageError, match="holds other files"):
        archives.write(tmp_path, VECTORS, [])
    (tmp_path / "a" / "spec.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UsageError, match="newer Chorus"):
        archives.read(tmp_path / "a")


def test_a_store_that_stays_down_is_an_error_and_says_so_first(tmp_path, caplog):
    archives.write(tmp_path / "a", VECTORS, [])
    archive = Archive(str(tmp_path / "a"), 0.3)
    archive.open_for(VECTORS, "")
    (tmp_path / "a").rename(tmp_path / "away")
    (tmp_path / "a").touch()
    with pytest.raises(GaveUp, match="Gave up on"):
        archive.add(archives.noise(VECTORS, 1))
    assert "trying again" in caplog.text


def test_an_archive_of_format_1_is_read_whole(tmp_path):
    """Add an archive for each new format. Never remake one."""
    with tarfile.open(ROOT / "tests" / "data" / "archive_format_1.tar.xz") as stored:
        stored.extractall(tmp_path)
    episodes = archives.read(tmp_path / "numbered")
    archives.assert_numbered_whole(episodes)
    assert len(episodes) == 20 and np.all(episodes[0].steps["train_step"] == -1)


def test_episodes_that_two_commands_stored_at_once_are_read_once(tmp_path):
    episodes = archives.noise(VECTORS, 6)
    archives.write(tmp_path, VECTORS, episodes[:4]).add(episodes[2:])
    assert archives.as_bytes(archives.read(tmp_path)) == archives.as_bytes(episodes)
