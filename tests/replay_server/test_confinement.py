import socket

import psutil
import pytest
import reverb

from common.base.errors import ChorusError
from common.wire import private_socket
from replay_server import confinement


@pytest.fixture
def confined(tmp_path):
    def confined():
        private = private_socket.make()
        checkpointer = reverb.checkpointers.DefaultCheckpointer(str(tmp_path))
        server = confinement.start([reverb.Table.queue("queue", 1)], checkpointer, private)
        return server, reverb.Client(f"unix:/proc/self/fd/{private.handle}")

    return confined


def test_reverb_gets_no_connection_from_its_port_even_at_its_first_instant(confined, monkeypatch):
    real, early = reverb.Server, []

    def start_and_connect(tables, port, checkpointer):
        server = real(tables, port, checkpointer)
        early.extend(socket.create_connection(("localhost", port)) for _ in range(30))
        return server

    monkeypatch.setattr(reverb, "Server", start_and_connect)
    server, client = confined()
    for each in early:
        with each, pytest.raises(ConnectionResetError):
            each.recv(1)  # gRPC greets every connection that it accepts.
    assert server.port not in [each.laddr.port for each in psutil.Process().net_connections("tcp")]
    assert list(client.server_info()) == ["queue"]
    server.stop()


def test_a_kernel_that_refuses_the_decoy_stops_the_server(confined, monkeypatch):
    monkeypatch.setattr(confinement, "_SO_ATTACH_REUSEPORT_CBPF", 9999)
    monkeypatch.setattr(reverb, "Server", lambda *_: pytest.fail("Reverb was started"))
    with pytest.raises(ChorusError, match="Cannot keep Reverb off the network"):
        confined()
