"""The cloud backend, through libcloud: against moto's EC2, and a stand-in for OpenStack's API."""

import gzip
import json
import os
import sys
from base64 import b64decode

import boto3
import pytest

from poolgate.testbed.ports import reserve_port
from poolgate.waiting import wait_for
from tests.e2e.openstack_api import openstack_api

SECRET = "dummy-secret-of-the-test"


def use_cloud(pools, **backend):
    (pools.bed.root / "secret").write_text(f"\ufeff{SECRET}\r\n")
    for key in ("credential", "priority"):
        del pools.entry[key]
    pools.entry["backend"] = {
        "type": "cloud",
        "key": "dummy",
        "secret_file": "secret",
        "account": "sitepilot",
        **backend,
    }
    pools.entry.update(cpus=2, warm_up="1s", idle_timeout="6s")
    pools.install("schedd", "central-manager")


def entry_of(pools):
    return pools.cycle()["entries"]["tamu"]


@pytest.fixture
def ec2(one_pool, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    url = f"http://127.0.0.1:{(port := reserve_port())}"
    server = one_pool.start(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port))
    wait_for("moto", lambda: "Running on" in server.log.read_text())
    client = boto3.client(
        "ec2",
        "eu-west-1",
        endpoint_url=url,
        aws_access_key_id="dummy",
        aws_secret_access_key=SECRET,
    )
    client.log = server.log
    image = client.describe_images()["Images"][0]["ImageId"]
    use_cloud(one_pool, provider="ec2", region="eu-west-1", url=url, image=image, size="m5.large")
    client.run_instances(ImageId=image, MinCount=1, MaxCount=1)  # someone else's
    return client


def instances(ec2, state):
    found = ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": [state]}])
    ours = [i for each in found["Reservations"] for i in each["Instances"] if i.get("Tags")]
    return [instance["InstanceId"] for instance in ours]


def boot(pools, user_data):
    """As cloud-init would, but the two commands that would change this host only take notes."""
    folder = pools.bed.root / "vm"
    folder.mkdir()
    for name in ("poweroff", "ip"):
        (folder / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{folder}/commands\n')
        (folder / name).chmod(0o755)
    (folder / "user-data").write_bytes(gzip.decompress(user_data))
    environment = {"PATH": f"{folder}:{os.defpath}", "TMPDIR": str(pools.bed.root / "tmp")}
    return pools.start("sh", folder / "user-data", env=environment)


def test_a_vm_boots_a_pilot_and_is_deleted_when_that_ends(one_pool, ec2):
    pools = one_pool
    pools.entry["backend"]["setup"] = f"touch {pools.bed.root}/set-up"
    job = pools.job("bob")
    pools.gated_job("bob", "stay")  # so that a cycle sees the pilot in the pool
    assert entry_of(pools)["pilots"] == 1
    assert entry_of(pools)["pilots"] == 0  # another process has found it by its tag
    (vm,) = instances(ec2, "running")
    stored = ec2.describe_instance_attribute(InstanceId=vm, Attribute="userData")
    refused = pools.job("alice")
    process = boot(pools, b64decode(stored["UserData"]["Value"]))

    assert job.wait_for_output() == "hello from sitepilot"
    pools.assert_never_started(refused)
    pools.bed.run("condor_rm", refused.id)
    pools.wait_started("stay")
    pools.cycle()
    (pools.gates / "stay").touch()
    assert process.wait(60) == 0
    commands = (pools.bed.root / "vm/commands").read_text().splitlines()
    uid = pools.bed.accounts["sitepilot"].uid
    assert commands[0].endswith(f"uidrange {uid}-{uid} prohibit") and commands[-1] == "poweroff"
    assert (pools.bed.root / "set-up").exists()

    ec2.stop_instances(InstanceIds=[vm])
    assert entry_of(pools)["state"] == "ok"
    assert instances(ec2, "terminated") == [vm]
    assert len(ec2.describe_instances()["Reservations"]) == 2
    assert "UserData" not in ec2.log.read_text()


def test_a_vm_that_never_joins_is_deleted_and_the_entry_backs_off(one_pool, ec2):
    one_pool.policy["frontend"]["join_timeout"] = "2s"
    one_pool.job("bob")
    one_pool.cycle()
    (vm,) = instances(ec2, "running")
    wait_for("the back-off", lambda: entry_of(one_pool)["state"] == "back-off")
    assert (instances(ec2, "terminated"), instances(ec2, "running")) == ([vm], [])


def test_a_vm_that_the_cloud_ends_at_its_start_counts_as_a_failure(one_pool, ec2):
    one_pool.job("bob")
    one_pool.cycle()
    ec2.terminate_instances(InstanceIds=instances(ec2, "running"))
    entry = entry_of(one_pool)
    assert entry["state"] == "back-off" and "is terminated" in entry["detail"]
    assert one_pool.plan()["entries"]["tamu"]["present"] == 0


def test_a_cloud_that_is_down_is_unknown(one_pool):
    url = f"http://127.0.0.1:{reserve_port()}"
    use_cloud(one_pool, provider="ec2", region="eu-west-1", url=url, image="ami-1", size="m5.large")
    one_pool.job("bob")
    entry = entry_of(one_pool)
    assert (entry["state"], entry["pilots"]) == ("unknown", 0)
    assert entry["detail"] == f"{url} does not answer: ConnectionError"


def test_openstack_is_read_page_by_page_and_its_states_are_told_apart(one_pool):
    pools = one_pool
    with openstack_api(SECRET) as cloud:
        use_cloud(
            pools, provider="openstack", url=f"{cloud.url}/v3", image="i", size="4", network="n-1"
        )
        pools.job("bob", "request_cpus = 2", "queue 5")
        assert entry_of(pools)["pilots"] == 5
        assert entry_of(pools)["pilots"] == 0
        servers = list(cloud.servers.values())
        assert servers[0]["networks"] == [{"uuid": "n-1"}]
        assert gzip.decompress(b64decode(servers[0]["user_data"])).startswith(b"#!/bin/sh")

        for server, status in zip(
            servers, ("ERROR", "SUSPENDED", "ACTIVE", "SHUTOFF"), strict=False
        ):
            server["status"] = status
        entry = entry_of(pools)
        assert entry["state"] == "back-off"
        assert "No valid host" in entry["detail"]
        assert [s["status"] for s in cloud.servers.values()] == ["SUSPENDED", "ACTIVE", "BUILD"]

        pools.poolgate("frontend", "drain", "tamu")
        pools.cycle()
        assert [s["status"] for s in cloud.servers.values()] == ["SUSPENDED", "ACTIVE"]

        (pools.bed.root / "secret").write_text("wrong-secret")
        pools.poolgate("frontend", "drain", "tamu", "--end")
        entry = entry_of(pools)
        assert entry["state"] == "unknown"
        assert "wrong-secret" not in json.dumps(entry)
