import threading

import pytest

from common.base.errors import UsageError
from common.storage import atomic, episode_log


def publish(folder, text):
    with atomic.publishing(folder) as staging:
        (staging / "sub").mkdir()
        (staging / "sub" / "data").write_text(text)


def series_of(tmp_path, count):
    series = atomic.Series(tmp_path, "step_")
    for number in range(1, count + 1):
        publish(series.next_path(), f"data {number}")
    return series


def test_a_reader_always_finds_a_whole_folder(tmp_path):
    folder, seen, done = tmp_path / "policy", set(), threading.Event()
    publish(folder, "old")

    def watch():
        while not done.is_set():
            seen.add(folder.is_dir())

    watcher = threading.Thread(target=watch)
    watcher.start()
    for _ in range(50):
        publish(folder, "new")
    done.set()
    watcher.join()
    assert seen == {True}
    assert [path.name for path in tmp_path.iterdir()] == ["policy"]


def test_a_failed_write_leaves_the_old_folder(tmp_path):
    publish(tmp_path / "policy", "old")
    with pytest.raises(OSError), atomic.publishing(tmp_path / "policy") as staging:
        (staging / "half").write_text("new")
        raise OSError
    atomic.verify(tmp_path / "policy")
    assert [path.name for path in tmp_path.iterdir()] == ["policy"]
    assert (tmp_path / "policy" / "sub" / "data").read_text() == "old"


def test_a_users_files_survive_replacing_and_pruning(tmp_path):
    series = series_of(tmp_path, 4)
    (series.path(1) / "notes.txt").write_text("in an old one")
    (series.path(4) / "notes.txt").write_text("in a replaced one")
    (tmp_path / "notes.txt").write_text("beside them")
    (tmp_path / "step_0000000000").mkdir()
    (tmp_path / "step_0000000000" / "notes.txt").write_text("in a look-alike")
    publish(series.path(4), "again")
    series.prune(keep=2)
    atomic.clear_staging(tmp_path)
    assert series.numbers() == [0, 3, 4]
    assert len({path.read_text() for path in tmp_path.rglob("notes.txt")}) == 4
    assert sorted(path.read_text() for path in tmp_path.rglob("data")) == ["again", "data 3"]


@pytest.mark.parametrize("file", ["sub/data", atomic.MANIFEST])
@pytest.mark.parametrize("damage", ["empty", "truncate", "flip", "delete"])
def test_damage_falls_back_to_the_one_before(tmp_path, file, damage):
    series = series_of(tmp_path, 3)
    victim = series.path(3) / file
    whole = victim.read_bytes()
    victim.unlink()
    if damage != "delete":
        victim.write_bytes({"empty": b"", "truncate": whole[:3], "flip": b"x" + whole[1:]}[damage])
    assert series.newest_whole() == series.path(2)
    assert series.numbers() == [1, 2]
    assert len(list(tmp_path.glob("damaged-*"))) == 1


def test_a_users_file_in_a_folders_place_is_not_replaced(tmp_path):
    (tmp_path / "policy").write_text("mine")
    with pytest.raises(FileExistsError):
        publish(tmp_path / "policy", "new")
    assert (tmp_path / "policy").read_text() == "mine"


def test_a_newer_format_is_not_taken_for_damage_whatever_its_layout(tmp_path):
    newer = b'{"format": 2, "files": []}'
    (tmp_path / "episodes").write_bytes(newer)
    with pytest.raises(UsageError, match="Upgrade Chorus"):
        atomic.decode_manifest(newer, tmp_path)
    with pytest.raises(UsageError, match="Upgrade Chorus"):
        episode_log.read(tmp_path / "episodes")
