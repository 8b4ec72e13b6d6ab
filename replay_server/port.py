"""The TCP port on which a server's relay listens."""

import contextlib
import errno
import random
import socket

from common.base.errors import ChorusError, UsageError
from common.process import listening

LOOPBACK = "lo"
# Below the range that outgoing connections draw from, so none can take it during a restart.
_PICKABLE = range(20_000, 32_000)


def listen(port: int, interface: str | None = None) -> socket.socket:
    try:
        return listening.on(listening.EVERYWHERE, port, interface)
    except OSError as error:
        causes = {
            errno.EADDRINUSE: "is already in use. Stop what holds it, or pick another --port",
            errno.EACCES: "needs root. Pick a --port above 1023",
            errno.EPERM: f"cannot be kept to {interface} by this kernel. Leave out --interface",
        }
        cause = causes.get(error.errno or 0, f"cannot be opened: {error.strerror}")
        raise UsageError(f"Port {port} {cause}.") from None


def pick_free() -> int:
    for port in random.SystemRandom().sample(_PICKABLE, 200):
        with contextlib.suppress(UsageError):
            listen(port).close()
            return port
    raise ChorusError(f"Found no free port from {_PICKABLE.start} to {_PICKABLE.stop}.")


def check_interface(interface: str | None) -> None:
    names = [name for _, name in socket.if_nameindex()] if interface is not None else []
    if interface is not None and interface not in names:
        raise UsageError(
            f"This machine has no interface {interface!r}. It has: {', '.join(names)}."
        )
