"""The cloud backend by itself, with no pool: what the clouds' APIs may do to a listing."""

import json
import socket
from base64 import b64encode
from random import Random
from types import SimpleNamespace

import pytest
from moto.server import ThreadedMotoServer

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError
from poolgate.frontend.backends import cloud_apis
from poolgate.frontend.backends.cloud import CloudBackend
from poolgate.frontend.backends.interface import Batch, Context
from poolgate.policy.backends import stored_backend
from tests.e2e.openstack_api import openstack_api

SECRET = "dummy-secret-of-the-test"


def noise(size):
    """A comment that no compression brings under `size` bytes."""
    return f"# {b64encode(Random(0).randbytes(size)).decode()}"


@pytest.fixture
def connect(tmp_path):
    (tmp_path / "secret").write_text(SECRET)

    def backend(timeout=60, **more):
        settings = {"type": "cloud", "key": "k", "secret_file": "secret", "size": "m5.large"}
        written = {"folder": str(tmp_path), "settings": settings | {"image": "ami-1"} | more}
        context = Context("f", "e", Host(timeout=timeout), tmp_path)
        return CloudBackend(stored_backend(written), context)

    return backend


@pytest.fixture
def batch(tmp_path):
    (tmp_path / "spec").write_text(json.dumps({"collector": "127.0.0.1:1"}))
    (tmp_path / "token").write_text("token")
    entry, command = SimpleNamespace(htcondor_dir=None), ("pilot.pyz", "spec", "token")
    return lambda count, user=None: Batch(
        [f"b-{n}" for n in range(count)], user, entry, None, tmp_path, command, command
    )


@pytest.fixture
def nova():
    with openstack_api(SECRET) as cloud:
        cloud.settings = {"provider": "openstack", "url": f"{cloud.url}/identity/v3"}
        yield cloud


def test_ec2_takes_16_kb_and_is_read_page_by_page(connect, batch, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(cloud_apis, "EC2_PAGE", 5)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        settings = {"provider": "ec2", "region": "eu-west-1", "url": url}
        with pytest.raises(PoolgateError, match="this cloud takes 16384"):
            connect(**settings, setup=noise(16_384)).submit(batch(1))
        backend = connect(**settings, setup=noise(14_500))
        backend.submit(batch(7))
        assert sorted(pilot.name for pilot in backend.pilots()) == batch(7).names
    finally:
        server.stop()


def test_a_vm_that_cannot_be_deleted_keeps_no_other_running(connect, batch, nova):
    backend = connect(**nova.settings)
    backend.submit(batch(3))
    first = next(iter(nova.servers.values()))
    first["locked"] = True
    with pytest.raises(PoolgateError, match="is locked"):
        backend.remove(batch(3).names)
    assert list(nova.servers.values()) == [first]


def test_a_vm_that_has_booted_is_never_withdrawn(connect, batch, nova):
    backend = connect(**nova.settings)
    backend.submit(batch(3))
    states = {"BUILD": "building", "PASSWORD": "active", "RESCUE": "rescued"}
    for server, (status, vm_state) in zip(nova.servers.values(), states.items(), strict=True):
        server |= {"status": status, "OS-EXT-STS:vm_state": vm_state}
    backend.withdraw(batch(3).names)
    assert [server["status"] for server in nova.servers.values()] == ["PASSWORD", "RESCUE"]


def test_a_long_name_comes_back_from_its_tags(connect, batch, nova):
    user = "/CN=" + " ".join(f"Jörg {number}" for number in range(200))
    connect(**nova.settings).submit(batch(1, user))
    (server,) = nova.servers.values()
    assert max(map(len, server["metadata"].values())) == 255
    assert [pilot.user for pilot in connect(**nova.settings).pilots()] == [user]


def test_user_data_past_the_limit_is_refused_before_any_vm_is_made(connect, batch, nova):
    with pytest.raises(PoolgateError, match="this cloud takes 49149"):
        connect(**nova.settings, setup=noise(49_149)).submit(batch(1))
    assert not nova.servers
    connect(**nova.settings, setup=noise(47_000)).submit(batch(1))
    (server,) = nova.servers.values()
    assert 63_000 < len(server["user_data"]) <= 65_535


@pytest.mark.parametrize("provider", ["ec2", "openstack"])
def test_a_cloud_that_hangs_is_given_up_on(connect, provider):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(PoolgateError, match="does not answer: ReadTimeout"):
            connect(timeout=1, provider=provider, region="r", url=url).pilots()
