"""The processes that an environment starts, which must not outlive it."""

import contextlib
from collections.abc import Iterable, Iterator

import psutil

_helpers: set[psutil.Process] = set()


def spare(pid: int) -> None:
    """Marks a helper of ours. Neither it nor what it starts is taken for an environment's."""
    with contextlib.suppress(psutil.Error):
        _helpers.add(psutil.Process(pid))


def of(pid: int | None = None) -> set[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return set(psutil.Process(pid).children(recursive=True))
    return set()


def cpu_seconds(pid: int) -> float:
    """Those of a process and of all that it started."""
    seconds = 0.0
    for each in (psutil.Process(pid), *of(pid)):
        with contextlib.suppress(psutil.Error):
            seconds += sum(each.cpu_times()[:2])
    return seconds


def kill(processes: Iterable[psutil.Process]) -> None:
    for each in processes:
        with contextlib.suppress(psutil.Error):
            each.kill()


@contextlib.contextmanager
def ended_after(spared: set[psutil.Process]) -> Iterator[None]:
    """For closing. They are listed first too, since one whose parent ends is then nobody's."""
    before = of()
    try:
        yield
    finally:
        started = before | of()
        kill(started.difference(spared, _helpers, *(of(each.pid) for each in list(_helpers))))
