import os
from contextlib import ExitStack

import pytest

from poolgate.testbed.layout import temporary_testbed
from tests.e2e.gateway_pools import GatewayPools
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


@pytest.fixture
def pilots(root):
    """Fresh pools with the testbed's pilots.yaml as their policy, and nothing installed."""
    with temporary_testbed() as bed:
        bed.policy.write_text((bed.root / "pilots.yaml").read_text())
        bed.start("submit", "ce", "site")
        with ExitStack() as stack:
            yield PilotPools(bed, stack)


@pytest.fixture
def gateway(root):
    """An institute, a gateway and the site behind it. Only Alice is on the gateway's list."""
    with temporary_testbed() as bed:
        bed.policy.write_text((bed.root / "overflow.yaml").read_text())
        bed.start("submit", "gateway", "site")
        with ExitStack() as stack:
            yield GatewayPools(bed, stack)


@pytest.fixture
def web():
    with web_server() as server:
        yield server
