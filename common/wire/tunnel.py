"""Both ends of the way to a server: where Reverb's clients connect, and the relays in between."""

import itertools
import json
import logging
import os
import select
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time

from common.base.errors import UsageError
from common.process import descendants, signals
from common.wire import certificate, key, private_socket, relay
from common.wire.private_socket import PrivateSocket

_log = logging.getLogger(__name__)

_RESTART_SECONDS = 0.5

# Descriptors belong to the process, and so does this state. None is ever closed, because an
# abandoned gRPC channel would then reconnect to whatever got its number next.
_shortcuts: dict[str, PrivateSocket] = {}
_tunnels: dict[tuple[str, bytes], PrivateSocket] = {}
_attempts = itertools.count()


def add_shortcut(address: str, reverb: PrivateSocket) -> None:
    """This process and its forks will reach the server at `address` directly."""
    _shortcuts[address] = reverb


def target(address: str, seconds: float) -> str:
    """What to give Reverb's client. Raises OSError if no server answers within `seconds`."""
    entrance = _shortcuts.get(address) or _tunnel(address, seconds)
    # gRPC shares one socket, and its back-off of up to 30 s, between all clients of one target.
    # More slashes keep the path the same and the client apart.
    return f"unix:/proc/self/fd/{'/' * (next(_attempts) % 80)}{entrance.handle}"


def serve(
    listener: socket.socket, reverb: PrivateSocket, secret: bytes, *, allow_anyone: bool = False
) -> None:
    """From now on, passes the connections to `listener` that show the key on to `reverb`."""
    credentials = certificate.credentials(secret)
    relay.tls_context(credentials, server=True)  # If TLS cannot work here, the server fails.
    listener.setblocking(False)
    settings = {"reverb": reverb.handle, "allow_anyone": allow_anyone}
    _start_relay(listener, credentials, settings, reverb.handle)


def _tunnel(address: str, seconds: float) -> PrivateSocket:
    host, port = address.rsplit(":", 1)
    host, credentials = host.strip("[]"), certificate.credentials(key.load())
    context = relay.tls_context(credentials, server=False)
    try:  # The relay checks each connection too, but cannot tell gRPC why one failed.
        relay.dial(host, int(port), context, seconds)[0].close()
    except ssl.SSLCertVerificationError:
        raise UsageError(
            f"The server at {address} has a different key from {key.path()}. If it is your "
            f"server, copy its key file there, or name a copy in ${key.VARIABLE}."
        ) from None
    except ssl.SSLError:
        raise UsageError(
            f"The server at {address} is not a Chorus one, or is from a release that had no key. "
            "Check the address, and install the same Chorus on both."
        ) from None
    if (address, credentials) not in _tunnels:
        _tunnels[address, credentials] = entrance = private_socket.make()
        _start_relay(entrance.listener, credentials, {"host": host, "port": int(port)})
    return _tunnels[address, credentials]


def _start_relay(listener: socket.socket, credentials: bytes, settings: dict, *shared: int) -> None:
    """It starts at the first connection, again if it is killed, and dies with this process."""
    settings = settings | {
        "parent": os.getpid(),
        "listener": listener.fileno(),
        "credentials": credentials.decode(),
    }

    def keep() -> None:
        # It inherits this, and so still carries what a role sends after a signal to its group.
        signal.pthread_sigmask(signal.SIG_BLOCK, signals.STOP_SIGNALS)
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll():
            try:
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", relay.__file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[listener.fileno(), *shared],
                )
                descendants.spare(process.pid)
                process.communicate(json.dumps(settings).encode() + b"\n")
                cause = f"status {process.returncode}"
            except OSError as error:
                cause = str(error)
            _log.warning("Lost the relay that encrypts the traffic (%s). Restarting it.", cause)
            time.sleep(_RESTART_SECONDS)

    threading.Thread(target=keep, name="relay", daemon=True).start()
