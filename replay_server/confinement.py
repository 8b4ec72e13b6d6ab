"""Starts Reverb on a private Unix socket, although it knows only how to listen on every interface.

Reverb is given a port on which a decoy takes every connection. Its listening descriptor is then
replaced with the Unix socket's, and the port is closed.
"""

import contextlib
import ctypes
import os
import re
import socket
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import reverb

from common.base.errors import ChorusError
from common.wire.private_socket import PrivateSocket

_SO_ATTACH_REUSEPORT_CBPF = 51
_RETURN_ZERO = struct.pack("HBBI", 0x06, 0, 0, 0)  # A BPF program that picks the first socket.
_EPOLL_CTL_ADD, _EPOLL_CTL_DEL = 1, 2


def start(
    tables: Sequence[reverb.Table],
    checkpointer: reverb.checkpointers.CheckpointerBase,
    private: PrivateSocket,
) -> reverb.Server:
    try:
        with _decoy() as decoy:
            port = decoy.getsockname()[1]
            server = reverb.Server(tables, port, checkpointer)
            # A second socket would be a connection that got past the decoy.
            descriptors = [each for each in _sockets_on(port) if each != decoy.fileno()]
            if len(descriptors) != 1:
                raise OSError(f"it has {len(descriptors)} sockets on its port")
            _replace(descriptors[0], private.listener)
    except OSError as error:
        raise ChorusError(
            f"Cannot keep Reverb off the network ({error}), so the server does not start. It needs "
            "Linux 4.6 or later with /proc, outside any sandbox that only emulates the kernel."
        ) from None
    return server


def _decoy() -> socket.socket:
    """Sockets share a port's connections only if they have the same family, so this follows gRPC,
    which uses IPv6 only where its loopback address works.
    """
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        family = socket.AF_INET6
    except OSError:
        family = socket.AF_INET
    decoy = socket.create_server(
        ("", 0), family=family, reuse_port=True, dualstack_ipv6=family == socket.AF_INET6
    )
    program = ctypes.create_string_buffer(_RETURN_ZERO)
    option = struct.pack("HP", 1, ctypes.addressof(program))
    decoy.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_REUSEPORT_CBPF, option)
    return decoy


def _descriptors(kind: str) -> Iterator[int]:
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(f"/proc/self/fd/{name}").startswith(kind):
                yield int(name)


def _sockets_on(port: int) -> Iterator[int]:
    for descriptor in _descriptors("socket:"):
        with contextlib.suppress(OSError):
            each = socket.socket(fileno=descriptor)
            try:
                on_network = each.family in (socket.AF_INET, socket.AF_INET6)
                if on_network and each.type == socket.SOCK_STREAM and each.getsockname()[1] == port:
                    yield descriptor
            finally:
                each.detach()


def _replace(descriptor: int, listener: socket.socket) -> None:
    """epoll watches a socket and not its number, so gRPC's watches have to be made again."""
    inode = os.fstat(descriptor).st_ino
    pattern = rf"tfd: +{descriptor} events: +(\w+) data: +(\w+) .*ino:{inode:x} "
    watches = [
        (poller, struct.pack("=IQ", int(events, 16), int(data, 16)))
        for poller in _descriptors("anon_inode:[eventpoll]")
        for events, data in re.findall(pattern, Path(f"/proc/self/fdinfo/{poller}").read_text())
    ]
    for poller, event in watches:
        _epoll_ctl(poller, _EPOLL_CTL_DEL, descriptor, event)
    os.dup2(listener.fileno(), descriptor, inheritable=False)
    for poller, event in watches:
        _epoll_ctl(poller, _EPOLL_CTL_ADD, descriptor, event)


def _epoll_ctl(poller: int, operation: int, descriptor: int, event: bytes) -> None:
    """Python's own cannot set an event's data."""
    if ctypes.CDLL(None, use_errno=True).epoll_ctl(poller, operation, descriptor, event):
        raise OSError(os.strerror(ctypes.get_errno()))
