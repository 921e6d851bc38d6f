"""`poolgate serve` on a real pool, asked as pyglidein's client asks."""

import select
import socket
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import requests

from poolgate.testbed.ports import reserve_port
from poolgate.waiting import wait_for

SECRETS = {"a": "a" * 32, "b": "b" * 32}


def test_two_clients_ask_for_no_more_than_is_needed(pilots):
    clients = {name: {"secret_file": f"{name}.secret"} for name in SECRETS}
    pilots.policy = {"pyglidein": {"clients": clients}}
    for name, secret in SECRETS.items():
        (pilots.bed.root / f"{name}.secret").write_text(f"\ufeff{secret}\r\n")
        (pilots.bed.root / f"{name}.secret").chmod(0o644)
    assert "everyone can read it" in pilots.poolgate("serve", status=2).stderr
    for name in SECRETS:
        (pilots.bed.root / f"{name}.secret").chmod(0o600)
    pilots.submit("alice", "request_memory = 3000", "queue 7")
    pilots.submit("bob", "request_cpus = 64")

    def start():
        address = f"127.0.0.1:{reserve_port()}"
        places = ("--listen", address, "--page-listen", f"127.0.0.1:{reserve_port()}")
        server = pilots.start(sys.executable, "-m", "poolgate", "serve", *places)
        wait_for("the server", lambda: "Serving" in server.log.read_text())
        return server, f"http://{address}/jsonrpc"

    def call(key, method, params=None, status=200):
        body = {"jsonrpc": "2.0", "method": method, "params": params or {}, "id": 0}
        reply = requests.post(url, params={"key": key}, json=body, timeout=60)
        assert reply.status_code == status, reply.text
        return reply.json()["result"] if status == 200 else reply.json()["error"]["code"]

    def counts(name):
        return [row["count"] for row in call(SECRETS[name], "get_state")]

    first, url = start()
    row = {"cpus": 1, "memory": 3000, "disk": 10000, "gpus": 0, "os": None, "count": 4}
    assert call(SECRETS["a"], "get_state") == [row]
    metrics = {"glideins_launched": {"Cluster": 2}, "glideins_idle": {"Cluster": 0}}
    assert call(SECRETS["a"], "monitoring", {"uuid": "a", "timestamp": 1, "metrics": metrics}) == ""
    assert counts("b") == [5]
    assert call(SECRETS["b"], "monitoring", {"uuid": "b", "glideins_launched": 5}) == ""
    assert counts("a") == counts("b") == [0]

    assert call("c" * 32, "get_state", status=403) == call("", "get_state", status=403)
    assert call(SECRETS["a"], "_private", status=400) == -32601
    assert call(SECRETS["a"], "monitoring", {"glideins_idle": "many"}, status=400) == -32602
    assert call(SECRETS["a"], "monitoring", {"glideins_idle": 10**7 + 1}, status=400) == -32602
    nested = requests.post(url, params={"key": SECRETS["a"]}, data="[" * 10**5, timeout=60)
    assert nested.json()["error"]["code"] == -32700
    for size, status in ((2**20 - 1, 200), (2**20 + 1, 413)):
        body = '{"jsonrpc": "2.0", "method": "get_state"}'.ljust(size) if status == 200 else ""
        with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
            path = f"/jsonrpc?key={SECRETS['a']}"
            connection.request("POST", path, body, {"Content-Length": size})
            assert connection.getresponse().status == status
    assert "is running here" in pilots.poolgate("serve", status=1).stderr

    first.kill()
    first.wait()
    second, url = start()
    assert counts("a") == counts("b") == [0]
    pilots.policy["pyglidein"] |= {
        "collector": f"127.0.0.1:{(port := reserve_port())}",
        "interval": "1h",
    }
    pilots.save_policy()
    second.kill()
    second.wait()
    third, url = start()
    assert call(SECRETS["a"], "get_state", status=503) == -32000
    with socket.create_server(("127.0.0.1", port)) as hung:  # the next client is not made to wait
        assert call(SECRETS["b"], "get_state", status=503) == -32000
        assert select.select([hung], [], [], 0)[0] == []
    for server in (first, second, third):
        assert not any(letter * 32 in server.log.read_text() for letter in "abc")
