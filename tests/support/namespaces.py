"""Another host on this machine: a network namespace at the far end of a virtual cable."""

import contextlib
import ctypes
import dataclasses
import os
import shutil
import subprocess

import pytest


@dataclasses.dataclass(frozen=True)
class Host:
    name: str
    address: str

    @property
    def prefix(self):
        """Put before a command to run it on this host."""
        return ["ip", "netns", "exec", self.name]

    def enter(self):
        """Moves this thread to the host. As a command's `first`, it saves a cold start."""
        with open(f"/run/netns/{self.name}") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                raise OSError(ctypes.get_errno(), f"Could not enter {self.name}")

    def run(self, *command):
        subprocess.run([*self.prefix, *command], check=True)

    def bring_up(self, *options):
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "eth0")
        self.run("ip", "link", "set", "eth0", "up", *options)
        self.run("ip", "link", "set", "lo", "up")

    def reaches(self, other, port):
        script = f"exec 3<>/dev/tcp/{other.address}/{port}"
        return not subprocess.run(
            [*self.prefix, "timeout", "5", "bash", "-c", script], capture_output=True
        ).returncode


@contextlib.contextmanager
def hosts(count):
    """They have no cables yet."""
    made = [Host(f"chorus-{os.getpid()}-{n}", f"192.0.2.{n}") for n in range(1, count + 1)]
    try:
        for host in made:
            add = ["ip", "netns", "add", host.name]
            if not shutil.which("ip") or subprocess.run(add, capture_output=True).returncode:
                pytest.skip("making network namespaces needs root and iproute2")
        yield made
    finally:
        for host in made if shutil.which("ip") else ():
            subprocess.run(["ip", "netns", "delete", host.name], capture_output=True)


@contextlib.contextmanager
def two_hosts():
    """Each has `eth0`, joined to the other's, and no way out."""
    with hosts(2) as pair:
        pair[0].run(*f"ip link add eth0 type veth peer name eth0 netns {pair[1].name}".split())
        for host in pair:
            host.bring_up()
        yield pair
