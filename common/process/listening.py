"""Opening a TCP port."""

import socket

LOOPBACK, EVERYWHERE = "127.0.0.1", "::"
_BACKLOG = 1024


def on(host: str, port: int, interface: str | None = None) -> socket.socket:
    """`EVERYWHERE` takes both IPv4 and IPv6, or IPv4 alone on a machine that has no other."""
    if host == EVERYWHERE and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if host == EVERYWHERE:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        if interface is not None:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        listener.bind((host, port))
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener
