"""Taking a port, and keeping it to one interface. Reverb does neither."""

import contextlib
import ipaddress
import logging
import os
import random
import socket
from collections.abc import Iterator

from common.base.errors import ChorusError, UsageError

_log = logging.getLogger(__name__)

LOOPBACK = "lo"
# Below the range that outgoing connections draw from, so none can take it during a restart.
_PICKABLE = range(20_000, 32_000)


def claim(port: int) -> None:
    """Refuses a busy port, on which Reverb would start without error and take half the clients."""
    busy = UsageError(f"Port {port} is already in use. Stop what holds it, or pick another --port.")
    # A named socket covers the seconds between this check and Reverb's own bind.
    marker = socket.socket(socket.AF_UNIX)
    try:
        marker.bind(f"\0chorus-port-{port}")
    except OSError:
        marker.close()
        raise busy from None
    try:
        _bind_once(port)
    except PermissionError:
        marker.close()
        raise UsageError(f"Port {port} needs root. Pick a --port above 1023.") from None
    except OSError:
        marker.close()
        raise busy from None
    marker.detach()  # Held until the process ends.


def pick_free() -> int:
    for port in random.SystemRandom().sample(_PICKABLE, 200):
        with contextlib.suppress(OSError):
            _bind_once(port)
            return port
    raise ChorusError(f"Found no free port from {_PICKABLE.start} to {_PICKABLE.stop}.")


def _bind_once(port: int) -> None:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    socket.create_server(("", port), family=family, dualstack_ipv6=both).close()


def check_interface(interface: str | None) -> None:
    names = [name for _, name in socket.if_nameindex()] if interface is not None else []
    if interface is not None and interface not in names:
        raise UsageError(
            f"This machine has no interface {interface!r}. It has: {', '.join(names)}."
        )


def fence(port: int, interface: str | None) -> None:
    """Ties this process's listening sockets to `interface`, or warns that anyone can connect."""
    exposed = (
        f"Port {port} has no authentication: whoever reaches it can read and change the run's "
        "experience and weights."
    )
    if interface is None:
        _log.warning("%s Keep it on a trusted network, or pass --interface.", exposed)
        return
    try:
        fenced = 0
        for each in _own_sockets(port):
            if each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                each.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
                fenced += 1
        if not fenced:
            raise OSError("its socket was not found")
    except OSError as error:
        _log.warning("%s This kernel cannot keep it to %s (%s).", exposed, interface, error)
        return
    if interface == LOOPBACK:
        _drop_strangers(port)


def _drop_strangers(port: int) -> None:
    """The port was open to all for a few milliseconds before it was fenced."""
    for each in _own_sockets(port):
        with contextlib.suppress(OSError):  # A listening socket has no peer.
            if not ipaddress.ip_address(each.getpeername()[0].removeprefix("::ffff:")).is_loopback:
                each.shutdown(socket.SHUT_RDWR)


def _own_sockets(port: int) -> Iterator[socket.socket]:
    for name in os.listdir("/proc/self/fd"):
        try:
            if not os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                continue
            each = socket.socket(fileno=os.dup(int(name)))
        except OSError:
            continue
        with each:
            if each.family in (socket.AF_INET, socket.AF_INET6) and each.getsockname()[1] == port:
                yield each
