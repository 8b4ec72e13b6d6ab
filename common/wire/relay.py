"""Carries Reverb's traffic between a Unix socket and the network, inside mutual TLS.

    client -- Unix socket -- relay == TLS == relay -- Unix socket -- Reverb

This file runs as a program, which `tunnel.py` starts, and imports only the standard library. A
thread would wait for its role's GIL at every packet, and asyncio costs too much for each.
"""

import contextlib
import ctypes
import json
import os
import resource
import select
import signal
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable

HANDSHAKE_SECONDS = 10.0
MOST_STRANGERS = 1024  # Connections that have yet to show the key.
_STRANGERS_SHARE = 0.25  # Of one core.
_CHUNK_BYTES = 1 << 18
_RECORD_BYTES = 1 << 14
GRPC_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_PR_SET_PDEATHSIG = 1
_TCP_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    # These drop a connection whose other machine has been gone for two minutes.
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 6),
]
# The pump's buffers. Allocating one for each packet would cost three more system calls.
_received = memoryview(bytearray(_CHUNK_BYTES))
_decrypted = memoryview(bytearray(_CHUNK_BYTES + 2 * _RECORD_BYTES))


def tls_context(credentials: bytes, *, server: bool) -> ssl.SSLContext:
    """It shows the certificate in `credentials`, and demands the same one of the other end."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    if server:
        context.num_tickets = 0  # type: ignore[attr-defined]
    with open(os.memfd_create("credentials"), "wb", buffering=0) as file:  # It reads only files.
        file.write(credentials)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        context.load_verify_locations(f"/proc/self/fd/{file.fileno()}")
    return context


class _Tls:
    """TLS in memory, so that one system call can move many records."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        server = context.protocol == ssl.PROTOCOL_TLS_SERVER
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_side=server)

    def shake_hands(self, peer: socket.socket, received: bytes) -> bool:
        """Takes the handshake one step further, and says whether it is complete."""
        self._incoming.write(received)
        try:
            self._session.do_handshake()
        except ssl.SSLWantReadError:
            return False
        finally:
            peer.sendall(self._outgoing.read())
        return True

    def encrypt(self, data: memoryview) -> bytes:
        self._session.write(data)
        return self._outgoing.read()

    def decrypt(self, data: memoryview) -> memoryview:
        """The next call overwrites the result."""
        self._incoming.write(data)
        size = 0
        try:
            while self._incoming.pending:
                # With a buffer it returns a count, whatever its type stub says.
                count: int = self._session.read(_RECORD_BYTES, _decrypted[size:])  # type: ignore
                if not count:
                    raise ConnectionResetError
                size += count
        except ssl.SSLWantReadError:
            pass
        return _decrypted[:size]


class _End:
    """One of a connection's two sockets."""

    other: "_End"

    def __init__(self, peer: socket.socket) -> None:
        self.socket = peer
        self.convert: Callable[[memoryview], bytes | memoryview] = memoryview  # For the other end.
        self.unsent = b""
        self.events = 0


class _Pump:
    """Moves the bytes of every admitted connection. It reads no more while some are unsent."""

    def __init__(self) -> None:
        self._poller, self._lock = select.epoll(), threading.Lock()
        self._ends: dict[int, _End] = {}

    def add(
        self, local: socket.socket, remote: socket.socket, tls: _Tls | None, received: bytes = b""
    ) -> None:
        """For any thread."""
        near, far = _End(local), _End(remote)
        if tls is not None:
            near.convert, far.convert = tls.encrypt, tls.decrypt
        near.other, far.other = far, near
        for option in _TCP_OPTIONS:
            remote.setsockopt(*option)
        with self._lock:
            near.unsent = bytes(far.convert(memoryview(received)))  # It came with the handshake.
            for end in (near, far):
                end.socket.setblocking(False)
                self._ends[end.socket.fileno()] = end
                self._poller.register(end.socket, 0)
            self._watch(near)

    def run(self) -> None:
        while True:
            ready = self._poller.poll()
            with self._lock:
                for descriptor, events in ready:
                    if end := self._ends.get(descriptor):
                        try:
                            self._move(end, events)
                        except OSError:
                            self._close(end)

    def _move(self, end: _End, events: int) -> None:
        if events & select.EPOLLOUT:
            self._send(end, end.unsent)
        if events & select.EPOLLIN:
            if not (size := end.socket.recv_into(_received)):
                raise ConnectionResetError
            self._send(end.other, end.convert(_received[:size]))
        elif events & (select.EPOLLHUP | select.EPOLLERR):
            raise ConnectionResetError

    def _send(self, end: _End, data: bytes | memoryview) -> None:
        try:
            sent = end.socket.send(data) if data else 0
        except BlockingIOError:
            sent = 0
        if sent < len(data) or end.unsent:
            end.unsent = bytes(data[sent:])
            self._watch(end)

    def _watch(self, end: _End) -> None:
        for each in (end, end.other):
            events = select.EPOLLOUT * bool(each.unsent) | select.EPOLLIN * (not each.other.unsent)
            if events != each.events:
                self._poller.modify(each.socket, events)
                each.events = events

    def _close(self, end: _End) -> None:
        for each in (end, end.other):
            del self._ends[each.socket.fileno()]
            each.socket.close()
        del end.other  # Frees their buffers without the garbage collector.


class _Stranger:
    def __init__(self, peer: socket.socket) -> None:
        self.socket, self.deadline = peer, time.monotonic() + HANDSHAKE_SECONDS
        self.tls: _Tls | None = None  # Made at its first byte.


class _Gate:
    """The server's side. Reverb sees nothing of a connection until it has shown the key."""

    def __init__(
        self, listener: socket.socket, context: ssl.SSLContext, pump: _Pump, settings: dict
    ) -> None:
        self._listener, self._context, self._pump = listener, context, pump
        self._reverb, self._allow_anyone = settings["reverb"], settings["allow_anyone"]
        self._room = min(MOST_STRANGERS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
        self._strangers: dict[int, _Stranger] = {}  # The oldest first.
        self._poller = select.epoll()
        self._poller.register(listener, select.EPOLLIN)

    def run(self) -> None:
        while True:
            ready = self._poller.poll(1.0 if self._strangers else None, 64)
            began = time.thread_time()
            for descriptor, _ in ready:
                if descriptor == self._listener.fileno():
                    self._accept()
                else:
                    self._hear(self._strangers[descriptor])
            self._turn_away()
            time.sleep((time.thread_time() - began) * (1 / _STRANGERS_SHARE - 1))

    def _accept(self) -> None:
        with contextlib.suppress(OSError):  # None is waiting, or there is no descriptor for it.
            for _ in range(16):
                peer = self._listener.accept()[0]
                peer.setblocking(False)
                self._poller.register(peer, select.EPOLLIN)
                self._strangers[peer.fileno()] = _Stranger(peer)

    def _turn_away(self) -> None:
        while self._strangers:
            oldest = next(iter(self._strangers.values()))
            if len(self._strangers) <= self._room and time.monotonic() < oldest.deadline:
                return
            self._forget(oldest)
            oldest.socket.close()

    def _hear(self, stranger: _Stranger) -> None:
        try:
            if not (data := stranger.socket.recv(_RECORD_BYTES)):
                raise ConnectionResetError
            if self._allow_anyone and not stranger.tls and data.startswith(GRPC_GREETING):
                self._admit(stranger, data)
                return
            stranger.tls = stranger.tls or _Tls(self._context)
            if stranger.tls.shake_hands(stranger.socket, data):
                self._admit(stranger, b"")
        except OSError:
            self._forget(stranger)
            stranger.socket.close()

    def _admit(self, stranger: _Stranger, received: bytes) -> None:
        self._forget(stranger)
        local = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        local.connect(f"/proc/self/fd/{self._reverb}")
        self._pump.add(local, stranger.socket, stranger.tls, received)

    def _forget(self, stranger: _Stranger) -> None:
        if self._strangers.pop(stranger.socket.fileno(), None):
            self._poller.unregister(stranger.socket)


def dial(
    host: str, port: int, context: ssl.SSLContext, seconds: float
) -> tuple[socket.socket, _Tls]:
    """A connection to a server that has shown the key."""
    remote, tls, data = socket.create_connection((host, port), seconds), _Tls(context), b""
    deadline = time.monotonic() + seconds
    try:
        while not tls.shake_hands(remote, data):
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            if not (data := remote.recv(_RECORD_BYTES)):
                raise ConnectionResetError("it closed the connection")
    except OSError:
        remote.close()
        raise
    return remote, tls


class _Dialler:
    """A client's side. It makes a connection to the server for each one that it accepts."""

    def __init__(
        self, listener: socket.socket, context: ssl.SSLContext, pump: _Pump, settings: dict
    ) -> None:
        self._listener, self._context, self._pump = listener, context, pump
        self._host, self._port = settings["host"], settings["port"]

    def run(self) -> None:
        self._listener.setblocking(True)
        while True:
            threading.Thread(target=self._join, args=[self._listener.accept()[0]]).start()

    def _join(self, local: socket.socket) -> None:
        try:
            self._pump.add(local, *dial(self._host, self._port, self._context, HANDSHAKE_SECONDS))
        except OSError:
            local.close()


def _main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    settings = json.loads(input())  # A command line is public.
    if os.getppid() != settings["parent"]:
        return
    # On busy cores it then lets a sender finish, and moves many small writes at once.
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    server, pump = "reverb" in settings, _Pump()
    context = tls_context(settings["credentials"].encode(), server=server)
    listener = socket.socket(fileno=settings["listener"])

    def fail(failure: threading.ExceptHookArgs) -> None:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # Its role starts another.

    threading.excepthook = fail
    threading.Thread(target=pump.run, daemon=True).start()
    if server:
        _Gate(listener, context, pump, settings).run()
    else:
        _Dialler(listener, context, pump, settings).run()


if __name__ == "__main__":
    _main()
