import json
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolgate.condor.expressions import Expr
from poolgate.frontend.pyglidein.ledger import Account, Report, total
from poolgate.frontend.pyglidein.offers import Dealer, kind_of
from poolgate.frontend.pyglidein.protocol import answer, read_report
from poolgate.frontend.snapshot import Shape, Slot
from poolgate.policy.loading import from_options
from poolgate.policy.overflow import PyglideinClient


def jobs(count, memory=2000, **attrs):
    return Shape({"requestcpus": 1, "requestmemory": memory, "requestdisk": 10**6, **attrs}, count)


class Server:
    def __init__(self, **clients):
        settings = {
            name: from_options(PyglideinClient, {"secret_file": "-", **each})
            for name, each in clients.items()
        }
        self.accounts = defaultdict(Account)
        self.dealer, self.now = Dealer(settings, self.accounts, "DESIRED_Sites"), 10_000

    def poll(self, name, *shapes, idle=0, takes=10**6, gpus=(0, 1), slots=(), after=1):
        """As the client does: ask, launch, report."""
        self.now += after
        offer = self.dealer.offer(name, shapes, list(slots), self.now)
        launched = min(takes, total([each for each in offer.glideins if each.kind[2] in gpus]))
        self.accounts[name].settle(Report(launched, idle), self.now)
        return launched


def test_queued_glideins_are_discounted_until_they_have_booted():
    server = Server(a={})
    assert server.poll("a", jobs(10), takes=4) == 4
    assert server.poll("a", jobs(10), idle=4) == 6
    assert server.poll("a", jobs(10), idle=10, after=5000) == 0
    assert server.poll("a", jobs(10), idle=0) == 0
    assert server.poll("a", jobs(12), idle=0, after=60) == 2
    assert server.poll("a", jobs(5), idle=2, after=100) == 3


def test_clients_share_and_one_that_takes_nothing_keeps_nothing():
    server = Server(a={}, b={}, c={})
    assert [server.poll(name, jobs(10)) for name in "abc"] == [4, 3, 3]
    server = Server(a={}, full={}, dead={})
    assert server.poll("a", jobs(9)) == 3
    assert server.poll("full", jobs(9), takes=0) == 0
    assert server.poll("a", jobs(9), idle=3) == 6


def test_many_kinds_of_one_job_each_are_shared_too():
    server, shapes = Server(a={}, b={}), [jobs(1, memory=1000 + n) for n in range(10)]
    assert [server.poll(name, *shapes) for name in "ab"] == [5, 5]


def test_jobs_look_elsewhere_when_a_clients_glideins_do_not_start():
    server = Server(a={}, b={})
    assert (server.poll("a", jobs(8)), server.poll("b", jobs(8), takes=0)) == (4, 0)
    assert server.poll("b", jobs(4)) == 0
    assert server.poll("b", jobs(4), after=1801) == 4


def test_a_client_is_offered_only_what_it_can_run():
    server = Server(a={"site": "A", "memory": "4GB", "gpus": 0, "min_memory": "1GB"})
    unfit = [
        jobs(1, memory=5000),
        jobs(1, memory=500),
        jobs(1, requestgpus=1),
        jobs(1, desired_sites="B"),
        jobs(1, requirements=Expr("TARGET.HasLicence")),
    ]
    free = Slot({"cpus": 2, "memory": 4000, "start": Expr("TARGET.Fits")})
    assert server.poll("a", *unfit, jobs(5, desired_sites="B,A", fits=True), slots=[free]) == 3


def test_clients_that_take_only_gpu_jobs_or_none_need_not_say_so():
    server, launched = Server(a={}, b={}), {"a": 0, "b": 0}
    shapes = jobs(10, memory=4000), jobs(2, memory=3000, requestgpus=1)
    for name, gpus in [("a", [1]), ("b", [0])] * 4:
        launched[name] += server.poll(name, *shapes, idle=launched[name], gpus=gpus)
    assert launched == {"a": 2, "b": 10}


def test_whole_nodes_are_packed():
    server = Server(a={"whole_node": True, "cpus": 8, "memory": "16GB"})
    assert server.poll("a", jobs(10), jobs(4, memory=4000)) == 3
    assert server.poll("a", jobs(10), jobs(4, memory=4000), idle=3) == 0


def test_a_client_that_counts_no_idle_glideins_is_trusted_for_its_patience():
    server = Server(a={})
    assert [server.poll("a", jobs(3), idle=None, after=t) for t in (1, 1000, 1000)] == [3, 0, 3]


def test_htcondors_own_requests_become_the_protocols_defaults():
    guessed = {"requestmemory": Expr("1"), "requestdisk": Expr("DiskUsage"), "diskusage": 30}
    assert kind_of(Shape(guessed, 1)) == (1, 2000, 0, 10000)
    assert kind_of(jobs(1, memory=500)) == (1, 500, 0, 1000)


@pytest.mark.parametrize(
    ("params", "report"),
    [
        ({"uuid": "x", "glideins_launched": 2, "glideins_idle": 5}, Report(2, 5)),
        ({"uuid": "x", "glideins_running": 2}, Report(None, None)),
        (
            {"metrics": {"glideins_launched": {"a": 1, "b": 2}, "glideins_idle": {}}},
            Report(3, None),
        ),
        ({"metrics": {"avg_idle_time": {"a": 0}}}, Report(0, None)),
    ],
)
def test_both_shapes_of_monitoring(params, report):
    assert read_report(params) == report


words = st.sampled_from(["metrics", "glideins_idle", "glideins_launched", "2.0", "monitoring"])
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)
calls = st.fixed_dictionaries(
    {"jsonrpc": st.just("2.0") | anything, "method": st.just("monitoring") | anything},
    optional={"params": anything, "id": anything},
)


@given(st.binary(max_size=20) | (calls | anything).map(lambda value: json.dumps(value).encode()))
def test_any_request_gets_a_result_or_an_error(body):
    class Recorder:
        def monitoring(self, name, report):
            assert all(n is None or (type(n) is int and n >= 0) for n in vars(report).values())

    reply, status = answer(Recorder(), "a", body)
    assert ("error" in reply, "result" in reply) == (status == 400, status == 200)
    json.dumps(reply, allow_nan=False)
