"""Hosts in network namespaces, joined by a router that can delay packets and cut a host off.

The router is a thread, because many kernels have no netem.
"""

import collections
import concurrent.futures
import contextlib
import fcntl
import http.client
import os
import select
import socket
import struct
import threading
import time

import pytest

from tests.support import namespaces

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_MTU = 65000


def inside(host, function):
    """Calls `function` in a thread that lives on `host`."""

    def call():
        host.enter()
        return function()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def get(port, path, address="127.0.0.1"):
    """An HTTP status and page; the status is None if nothing listens."""
    try:
        with contextlib.closing(http.client.HTTPConnection(address, port, timeout=30)) as client:
            client.request("GET", path)
            response = client.getresponse()
            return response.status, response.read().decode()
    except OSError:
        return None, ""


class Network:
    def __init__(self, hosts):
        self.hosts = hosts
        self.delay_seconds = 0.0  # Each way.
        self.cut_off = set()
        self._cables = {socket.inet_aton(host.address): self._plug(host) for host in hosts}
        self._closed = False
        self._router = threading.Thread(target=self._route, daemon=True)
        self._router.start()

    def _plug(self, host):
        def make():
            cable = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(cable, _TUNSETIFF, struct.pack("16sH22x", b"eth0", _TUN_WITHOUT_HEADER))
            return cable

        cable = inside(host, make)
        host.bring_up("mtu", str(_MTU))
        return cable

    def _route(self):
        flying = collections.deque()
        while not self._closed:
            rest = max(0, flying[0][0] - time.monotonic()) if flying else 0.1
            for cable in select.select(self._cables.values(), [], [], rest)[0]:
                packet = os.read(cable, _MTU)
                ends = {socket.inet_ntoa(packet[at : at + 4]) for at in (12, 16)}
                if packet[0] >> 4 == 4 and not ends & self.cut_off:
                    flying.append((time.monotonic() + self.delay_seconds, packet))
            while flying and flying[0][0] <= time.monotonic():
                packet = flying.popleft()[1]
                if packet[16:20] in self._cables:
                    os.write(self._cables[packet[16:20]], packet)

    def close(self):
        self._closed = True
        self._router.join()
        for cable in self._cables.values():
            os.close(cable)


@contextlib.contextmanager
def routed(count):
    if not os.access("/dev/net/tun", os.W_OK):
        pytest.skip("routing between network namespaces needs /dev/net/tun")
    with namespaces.hosts(count) as hosts, contextlib.closing(Network(hosts)) as network:
        yield network
