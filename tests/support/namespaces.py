"""Another host on this machine: a network namespace at the far end of a virtual cable."""

import contextlib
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

    def run(self, *command):
        subprocess.run([*self.prefix, *command], check=True)

    def reaches(self, other, port):
        script = f"exec 3<>/dev/tcp/{other.address}/{port}"
        return not subprocess.run(
            [*self.prefix, "timeout", "5", "bash", "-c", script], capture_output=True
        ).returncode


@contextlib.contextmanager
def two_hosts():
    """Each has `eth0`, joined to the other's, and no way out."""
    hosts = [Host(f"chorus-{os.getpid()}-{n}", f"192.0.2.{n}") for n in (1, 2)]
    if (
        not shutil.which("ip")
        or subprocess.run(["ip", "netns", "add", hosts[0].name], capture_output=True).returncode
    ):
        pytest.skip("making network namespaces needs root and iproute2")
    try:
        subprocess.run(["ip", "netns", "add", hosts[1].name], check=True)
        hosts[0].run(
            "ip",
            "link",
            "add",
            "eth0",
            "type",
            "veth",
            "peer",
            "name",
            "eth0",
            "netns",
            hosts[1].name,
        )
        for host in hosts:
            host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
            host.run("ip", "link", "set", "eth0", "up")
            host.run("ip", "link", "set", "lo", "up")
        yield hosts
    finally:
        for host in hosts:
            subprocess.run(["ip", "netns", "delete", host.name], capture_output=True)
