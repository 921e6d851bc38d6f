import socket

from poolgate.testbed.ports import reserve_port


def test_a_reserved_port_goes_only_to_a_server_that_asks_for_it():
    reserved = {reserve_port() for _ in range(200)}
    assert len(reserved) == 200
    # Of ports that were only found free, these would take dozens.
    for _ in range(3000):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in reserved
    socket.create_server(("127.0.0.1", reserved.pop())).close()
