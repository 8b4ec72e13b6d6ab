import os

import pytest

from common.process import machine

V2 = {"pod/cpu.max": "50000 100000", "pod/memory.max": "1048576", "pod/box/memory.max": "max"}
V1 = {
    "cpu,cpuacct/cpu.cfs_quota_us": "50000",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "1048576",
}


def control_groups(tmp_path, membership, files):
    for name, text in {**files, "self": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    return tmp_path, tmp_path / "self"


@pytest.mark.parametrize(
    ("membership", "files"), [("0::/pod/box", V2), ("4:cpu,cpuacct:/box\n3:memory:/box", V1)]
)
def test_a_containers_limits_count(tmp_path, membership, files):
    where = control_groups(tmp_path, membership, files)
    assert (machine.cores(*where), machine.memory_bytes(*where)) == (1, 2**20)


def test_without_limits_the_machine_counts(tmp_path):
    where = control_groups(tmp_path, "0::/", {"cpu.max": "max 100000", "memory.max": "max"})
    assert machine.cores(*where) == len(os.sched_getaffinity(0))
    assert machine.memory_bytes(*where) > 2**29


@pytest.mark.parametrize(
    ("quota", "threads", "actors", "left"), [(8, 6, 1, 2), (8, 8, 1, 0), (8, 1, 9, 0), (2, 1, 1, 0)]
)
def test_a_learner_gets_its_own_cores_only_where_the_rest_have_room(
    monkeypatch, quota, threads, actors, left
):
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: set(range(10, 18)))
    monkeypatch.setattr(machine, "cores", lambda: quota)
    shared = machine.cores_beside(threads, actors)
    assert len(shared) == left and shared <= set(range(10, 18))
