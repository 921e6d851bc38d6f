"""Ports on loopback."""

import socket


def reserve_port() -> int:
    """A port that the kernel gives to nobody else for a minute, though a server can ask for it.

    One that was merely free could go to another process before ours has started.
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()),
    ):
        server.accept()[0].close()  # the side that closes first stays in TIME_WAIT
        port: int = server.getsockname()[1]
        return port
