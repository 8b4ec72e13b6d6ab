"""Both real relays, in front of a server that echoes."""

import contextlib
import os
import random
import signal
import socket
import ssl
import subprocess
import tempfile
import threading

import psutil
import pytest

from common.base.errors import UsageError
from common.process import descendants, listening
from common.wire import certificate, key, private_socket, relay, tunnel
from tests.support.processes import PATIENCE, until


class Echo:
    def __init__(self, secret=None, **options):
        self.private, self.listener = private_socket.make(), listening.on(listening.LOOPBACK, 0)
        self.where = self.listener.getsockname()
        self.address = "{}:{}".format(*self.where)
        self.admitted, self.flowing = 0, threading.Event()
        self.flowing.set()
        self.private.listener.setblocking(True)
        threading.Thread(target=self._accept, daemon=True).start()
        tunnel.serve(self.listener, self.private, secret or key.load(), **options)

    def _accept(self):
        while True:
            peer = self.private.listener.accept()[0]
            self.admitted += 1
            threading.Thread(target=self._echo, args=[peer], daemon=True).start()

    def _echo(self, peer):
        with peer, contextlib.suppress(OSError):
            while self.flowing.wait() and (data := peer.recv(1 << 16)):
                peer.sendall(data)

    def relay(self):
        """The server's."""

        def listens(process):
            with contextlib.suppress(psutil.Error):
                return relay.__file__ in process.cmdline() and any(
                    each.laddr == self.where and not each.raddr
                    for each in process.net_connections()
                )

        return until(lambda: next(filter(listens, psutil.Process().children()), None))


def connect(address):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(PATIENCE)
    client.connect(tunnel.target(address, PATIENCE).removeprefix("unix:"))
    return client


def echoes(client, data=b"hello"):
    threading.Thread(target=client.sendall, args=[data], daemon=True).start()
    with client.makefile("rb") as stream:
        return stream.read(len(data)) == data


def is_closed(peer):
    peer.settimeout(PATIENCE)
    with peer, contextlib.suppress(ConnectionError, ssl.SSLError):
        while peer.recv(1 << 16):
            pass
    return True


def test_bytes_of_any_size_arrive_whole_and_in_order():
    dice = random.Random(0)
    with connect(Echo().address) as client:
        for size in (1, 16_383, 16_384, 16_385, 262_144, 262_145, 20_000_000):
            assert echoes(client, dice.randbytes(size))


def test_nothing_crosses_the_network_in_the_clear():
    server, tap, seen = Echo(), socket.create_server(("127.0.0.1", 0)), []

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                seen.append(data)
                sink.sendall(data)

    def listen():
        while True:
            ends = tap.accept()[0], socket.create_connection(server.where)
            for pair in (ends, ends[::-1]):
                threading.Thread(target=copy, args=pair, daemon=True).start()

    threading.Thread(target=listen, daemon=True).start()
    with connect(f"127.0.0.1:{tap.getsockname()[1]}") as client:
        assert echoes(client, b"weights" * 1000)
    assert len(b"".join(seen)) > 14_000 and b"weights" not in b"".join(seen)


@pytest.mark.parametrize("allow_anyone", [False, True])
def test_a_client_refuses_a_server_with_another_key(allow_anyone):
    impostor = Echo(key.new(), allow_anyone=allow_anyone)
    with pytest.raises(UsageError, match=f"has a different key from {key.path()}"):
        connect(impostor.address)
    assert not impostor.admitted


def test_without_the_key_nothing_reaches_the_server():
    server, dice = Echo(), random.Random(0)
    for garbage in (
        relay.GRPC_GREETING,
        b"\x16\x03\x01\0\x08" + dice.randbytes(99),
    ):
        stranger = socket.create_connection(server.where)
        stranger.sendall(garbage)
        assert is_closed(stranger)
    other_key = relay.tls_context(certificate.credentials(key.new()), server=False)
    for context in (other_key, ssl.create_default_context()):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        stranger = context.wrap_socket(socket.create_connection(server.where))
        with contextlib.suppress(OSError):
            stranger.sendall(b"hello")
        assert is_closed(stranger)
    assert not server.admitted


def test_allow_anyone_admits_plain_clients_beside_those_with_the_key():
    server = Echo(allow_anyone=True)
    with socket.create_connection(server.where) as plain, connect(server.address) as keyed:
        assert echoes(plain, relay.GRPC_GREETING + bytes(3_000_000)) and echoes(keyed)
    garbled = socket.create_connection(server.where)
    garbled.sendall(b"GET / HTTP/1.0\r\n\r\n")
    assert is_closed(garbled) and server.admitted <= 3  # Those two, and the client's first look.


def test_idle_and_slow_strangers_are_bounded_and_hold_nobody_up():
    server = Echo()
    with connect(server.address) as early, contextlib.ExitStack() as stack:
        assert echoes(early)
        files, strangers = server.relay().num_fds(), []
        limit = psutil.Process().rlimit(psutil.RLIMIT_NOFILE)
        stack.callback(psutil.Process().rlimit, psutil.RLIMIT_NOFILE, limit)
        psutil.Process().rlimit(psutil.RLIMIT_NOFILE, (limit[1], limit[1]))
        for number in range(relay.MOST_STRANGERS + 300):
            strangers.append(stack.enter_context(socket.create_connection(server.where)))
            strangers[-1].sendall(b"\x16\x03\x01" * (number % 2))  # A handshake's first bytes.
        with connect(server.address) as late:
            assert echoes(late) and echoes(early)
        assert server.relay().num_fds() < files + relay.MOST_STRANGERS + 30
        assert server.relay().memory_info().rss < 150 << 20
        assert all(map(is_closed, strangers))
        assert echoes(early)  # Although it has been idle for longer than they were.


def test_a_server_that_does_not_read_holds_its_writer_back():
    server = Echo()
    server.flowing.clear()
    with connect(server.address) as client:
        client.settimeout(2)
        with pytest.raises(TimeoutError):
            client.sendall(bytes(500 << 20))
        assert server.relay().memory_info().rss < 60 << 20


def test_a_killed_relay_is_replaced(said):
    server = Echo()
    client = connect(server.address)
    assert echoes(client)
    server.relay().kill()
    assert is_closed(client)
    with connect(server.address) as client:
        assert echoes(client) and "Lost the relay" in said()


def test_closing_an_environment_spares_relays_that_started_after_it():
    spared = descendants.of()
    with connect(Echo().address) as client:
        assert echoes(client)
        with descendants.ended_after(spared):
            simulator = subprocess.Popen(["sleep", str(PATIENCE)])
        assert simulator.wait() == -signal.SIGKILL and echoes(client)


def test_a_private_socket_leaves_no_file_however_long_the_temporary_path(tmp_path, monkeypatch):
    (folder := tmp_path / ("long" * 50)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with connect(Echo().address) as client:
        assert echoes(client) and not os.listdir(folder)
