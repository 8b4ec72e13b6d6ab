"""The cores and memory that this process may really use, container limits included."""

import contextlib
import ctypes
import math
import os
import random
from collections.abc import Iterator
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_M_MXFAST, _M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = 1, -1, -2, -4  # From glibc's malloc.h.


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


def cores_beside(threads: int, actors: int) -> frozenset[int]:
    """Those left when a learner's threads get one each, or none if the actors would be crowded.

    Linux wakes a server's or a sampler's threads on the core that woke them, even if another is
    idle. Training then loses a sixth of its own.
    """
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) != cores() or len(allowed) - threads < max(1, actors):
        return frozenset()
    # At random, so that several runs on one machine do not all crowd the same cores.
    return frozenset(random.Random().sample(allowed, len(allowed) - threads))


def reuse_freed_memory() -> None:
    """glibc gives each large block back when it is freed, and the next one faults in page by page.

    That is a third of what it costs to sample frames.
    """
    libc = ctypes.CDLL(None)
    for option, value in {_M_MMAP_MAX: 0, _M_TOP_PAD: 64 << 20, _M_TRIM_THRESHOLD: 1 << 29}.items():
        libc.mallopt(option, value)


def merge_freed_memory() -> None:
    """glibc sets small freed blocks aside, and sweeps them all up at each large request.

    A sampler makes both kinds for every item, and the sweeps are a tenth of its time.
    """
    ctypes.CDLL(None).mallopt(_M_MXFAST, 0)


def confine(allowed: frozenset[int]) -> None:
    """Keeps this thread, and those that it starts from now on, to these cores, if there are any."""
    if allowed:
        with contextlib.suppress(OSError):  # It is only for speed.
            os.sched_setaffinity(0, allowed)
