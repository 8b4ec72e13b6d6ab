"""The processes that an environment starts, which must not outlive it."""

import contextlib
from collections.abc import Iterable, Iterator

import psutil


def of(pid: int | None = None) -> set[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return set(psutil.Process(pid).children(recursive=True))
    return set()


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
        kill((before | of()) - spared)
