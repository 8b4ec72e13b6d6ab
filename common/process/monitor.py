"""Serves /healthz, /readyz and Prometheus's /metrics for a role.

It is a process of its own, so it answers while the role holds the GIL, as Reverb does throughout
a restore, and can tell when the role has frozen.
"""

import http.server
import os
import re
import socket
import threading
from collections.abc import Iterator
from typing import Any

import prometheus_client
from prometheus_client import core

from common.base.errors import UsageError
from common.process import health, listening, signals
from common.process.children import Child

_REQUEST_SECONDS = 10.0


def start(host: str, port: int, role: str, stall_seconds: float) -> None:
    """Call it before importing TensorFlow, so that the child stays small."""
    here, there = socket.socketpair(type=socket.SOCK_DGRAM)
    with there, _listen(host, port) as listener:
        checks = _Checks(os.getpid(), role, stall_seconds)
        Child("chorus-monitor", lambda _: _serve(listener, there, checks))
    health.report_to(here)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return listening.on(host.strip("[]"), port)
    except (OSError, TypeError) as error:  # The second is for a name that cannot be encoded.
        raise UsageError(
            f"Cannot listen on --metrics_host={host} and --metrics_port={port}: "
            f"{error.args[-1]}. Pick another."
        ) from None


class _Checks(health.Listener):
    def __init__(self, pid: int, role: str, stall_seconds: float) -> None:
        super().__init__(pid)
        self._role, self._stall_seconds = role, stall_seconds

    def live(self) -> bool:
        return self.silence() < self._stall_seconds

    def ready(self) -> bool:
        return self.vitals.ready and self.live()

    def collect(self) -> Iterator[core.Metric]:
        gauges = {"live": self.live(), "ready": self.ready(), "silent_seconds": self.silence()}
        for key, value in (gauges | self.vitals.metrics).items():
            name = "chorus_" + re.sub(r"\W", "_", key, flags=re.ASCII)
            kind = core.CounterMetricFamily if key.endswith("_total") else core.GaugeMetricFamily
            family = kind(name, key.replace("_", " "), labels=["role"])
            family.add_metric([self._role], float(value))
            yield family

    def registry(self) -> prometheus_client.CollectorRegistry:
        registry = prometheus_client.CollectorRegistry()
        registry.register(self)
        prometheus_client.ProcessCollector(pid=lambda: self.pid, registry=registry)
        return registry


def _serve(listener: socket.socket, beats: socket.socket, checks: _Checks) -> None:
    signals.ignore()  # It answers while the role saves, and dies with the role.
    registry = checks.registry()

    class Handler(http.server.BaseHTTPRequestHandler):
        timeout = _REQUEST_SECONDS

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                page = prometheus_client.generate_latest(registry).decode()
                self._answer(200, page, "text/plain; version=0.0.4")
            elif path in ("/healthz", "/readyz") and not checks.live():
                self._answer(503, f"Its loop has been stuck for {checks.silence():.0f} s.\n")
            elif path == "/readyz" and not checks.ready():
                self._answer(503, "It is starting, restoring or waiting for the server.\n")
            elif path in ("/healthz", "/readyz"):
                self._answer(200, "ok\n")
            else:
                self._answer(404, "Try /healthz, /readyz or /metrics.\n")

        def _answer(self, status: int, text: str, kind: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_: Any) -> None:
            pass

    class Server(http.server.ThreadingHTTPServer):
        def handle_error(self, *_: Any) -> None:
            pass  # A prober that hung up.

    server = Server(("", 0), Handler, bind_and_activate=False)
    server.socket = listener
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while True:
        checks.hear(beats.recv(1 << 18))
