import os
from contextlib import ExitStack

import pytest

from poolgate.testbed.layout import temporary_testbed
from tests.e2e.gateway_pools import GatewayPools
from tests.e2e.hpc_pools import HpcPools
from tests.e2e.monitor_pools import MonitorPools
from tests.e2e.pilot_pools import PilotPools
from tests.e2e.pools import Pools
from tests.e2e.web_server import web_server


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.fail("this test needs several accounts: see 'Without root' in docs/development.md")


@pytest.fixture
def pools(root):
    """Fresh pools with nothing installed. Alice and Carol are on the served list."""
    with temporary_testbed() as bed:
        bed.start("submit", "ce", "site")
        yield Pools(bed)


def started(kind, policy, *pools):
    with temporary_testbed() as bed, ExitStack() as stack:
        bed.policy.write_text((bed.root / policy).read_text())
        bed.start(*pools)
        yield kind(bed, stack)


@pytest.fixture
def pilots(root):
    """Fresh pools with the testbed's pilots.yaml as their policy, and nothing installed."""
    yield from started(PilotPools, "pilots.yaml", "submit", "ce", "site")


@pytest.fixture
def one_pool(root):
    """The same with the submit side alone, for local pilots."""
    yield from started(PilotPools, "pilots.yaml", "submit")


@pytest.fixture
def hpc(root):
    """The submit side, and a Slurm cluster for its entry."""
    yield from started(HpcPools, "pilots.yaml", "submit", "slurm")


@pytest.fixture
def monitored(root):
    """A route to the CE, and an entry."""
    yield from started(MonitorPools, "poolgate.yaml", "submit", "ce", "site")


@pytest.fixture
def gateway(root):
    """An institute, a gateway and the site behind it. Only Alice is on the gateway's list."""
    yield from started(GatewayPools, "overflow.yaml", "submit", "gateway", "site")


@pytest.fixture
def web():
    with web_server() as server:
        yield server
