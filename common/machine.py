"""The cores and memory that this process may really use, container limits included."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def cores(root: Path = _CGROUP_ROOT, membership: Path = _MEMBERSHIP) -> int:
    counts = [len(os.sched_getaffinity(0))]
    for group in _cgroups("cpu", root, membership):
        quota = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(quota) == 2:
            counts.append(math.ceil(quota[0] / quota[1]))
    return min(counts)


def memory_bytes(root: Path = _CGROUP_ROOT, membership: Path = _MEMBERSHIP) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _cgroups("memory", root, membership):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def _cgroups(controller: str, root: Path, membership: Path) -> Iterator[Path]:
    """This process's control groups and their ancestors, in either version of cgroups."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (root / controllers / level for level in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """The numbers in a control file. No limit is spelt `max` or -1, and gives none."""
    try:
        return [int(word) for word in path.read_text().split() if word.isdigit()]
    except OSError:
        return []
