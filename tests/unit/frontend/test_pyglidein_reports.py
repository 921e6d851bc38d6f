"""pyglidein's client starts each report from zeros, so "0 idle" may mean "not counted"."""

import pytest

from poolgate.frontend.pyglidein.ledger import Account, Glideins, total
from poolgate.frontend.pyglidein.protocol import read_report


def report(launched=0, idle=0, longest_wait=0):
    counts = {"glideins_launched": launched, "glideins_idle": idle, "max_idle_time": longest_wait}
    return read_report({"metrics": {name: {"Cluster": n} for name, n in counts.items()}})


@pytest.fixture
def account():
    """It has launched five glideins."""
    account = Account()
    account.offer([Glideins((1, 2000, 0, 10_000), 5, 1000)], 1000)
    account.settle(report(launched=5, longest_wait=3), 1004)
    return account


def test_the_report_after_a_failed_poll_says_nothing(account):
    account.settle(report(), 1300)
    assert total(account.queued) == 5


def test_with_no_idle_cmd_glideins_are_queued_while_one_is_seen_to_wait(account):
    for now, longest_wait, queued in ((1300, 299, 5), (1600, 0, 0)):
        account.offer([], now)
        account.settle(report(longest_wait=longest_wait), now + 1)
        assert total(account.queued) == queued


def test_a_client_that_has_counted_is_believed_though_other_jobs_wait(account):
    for now, idle in ((1300, 2), (1600, 0)):
        account.offer([], now)
        account.settle(report(idle=idle, longest_wait=9000), now + 1)
        assert total(account.queued) == idle
