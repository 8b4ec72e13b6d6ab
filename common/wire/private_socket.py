"""A listening Unix socket that has no name, so that only this process and its forks can reach it.

Nobody can take its name first, a kill leaves no file behind, and no cleaner of /tmp can remove it.
"""

import dataclasses
import os
import socket
import tempfile

from common.base.errors import ChorusError

# Connections pile up here while a server restores, and it then needs a descriptor for each.
_BACKLOG = 512


@dataclasses.dataclass(frozen=True)
class PrivateSocket:
    listener: socket.socket
    handle: int  # A descriptor of its deleted file. Clients connect to /proc/self/fd/HANDLE.


def make() -> PrivateSocket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        with tempfile.TemporaryDirectory(prefix="chorus-") as folder:
            # A socket's path may have only 107 bytes, whatever the length of $TMPDIR.
            parent = os.open(folder, os.O_PATH)
            listener.bind(f"/proc/self/fd/{parent}/socket")
            handle = os.open("socket", os.O_PATH, dir_fd=parent)
            os.chmod("socket", 0o600, dir_fd=parent)
            os.close(parent)
    except OSError as error:
        raise ChorusError(
            f"Cannot make a socket in the temporary folder: {error.strerror}. "
            "Set $TMPDIR to a folder on a local disk."
        ) from None
    listener.listen(_BACKLOG)
    listener.setblocking(False)
    return PrivateSocket(listener, handle)
