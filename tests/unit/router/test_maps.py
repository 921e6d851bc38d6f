"""The maps and the expressions over them, evaluated by HTCondor's own library."""

import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolgate.condor.expressions import Job, load_maps
from poolgate.policy.schema import Policy
from poolgate.router import identity, routes
from poolgate.router.ce import build_ce_map
from poolgate.router.schedd_map import build_schedd_map
from poolgate.site_lists.listing import Listing

FAR = 2**40
LISTS = {name: {"source": name, "domain": "d"} for name in "ab"}


def policy_of(**sections):
    return Policy.model_validate({"lists": LISTS, **sections}, context={"folder": "/"})


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load_map(file):
        path = tmp_path_factory.getbasetemp() / uuid.uuid4().hex
        file.write(path)
        load_maps({identity.MAP: path})

    return load_map


def job_of(user, sites="S"):
    job = Job("JobUniverse = 5")
    job["User"] = job[identity.SUBMITTER] = f"{user}@d"
    job["DESIRED_Sites"] = sites
    return job


def takes(policy, route, job):
    return all(job.evaluate(c.expression) is True for c in routes.clauses(policy, route))


sites = st.sampled_from(["T", "T1", "T1_A", "T1_AB", "T1.A", "T1-A", "T1xA", "U"])
allowed = st.lists(st.sampled_from("ab"), min_size=1, unique=True)


@given(st.lists(st.tuples(sites, allowed), min_size=1, max_size=4), allowed, st.lists(sites))
def test_routes_take_the_right_jobs_and_the_scan_misses_none(load, targets, on_lists, asked):
    specs = [{"site": site, "allow": allow, "schedd": "local"} for site, allow in targets]
    policy = policy_of(routes={f"r{n}": spec for n, spec in enumerate(specs)})
    listings = {name: Listing(["other", *["jo"] * (name in on_lists)]) for name in "ab"}
    load(build_schedd_map(policy, listings, dict.fromkeys("ab", FAR), "d"))
    job = job_of("jo", ", ".join(asked))

    expected = [site in asked and bool({*allow} & {*on_lists}) for site, allow in targets]
    assert [takes(policy, route, job) for route in policy.routes.values()] == expected
    assert job.evaluate(routes.may_be_wanted(policy)) or not any(expected)
    assert job_of("stranger", ",".join(asked)).evaluate(routes.may_be_wanted(policy)) is False


@pytest.fixture
def two_lists():
    return policy_of(routes={"r": {"site": "S", "allow": ["a", "b"], "schedd": "local"}})


def test_each_list_expires_by_itself(load, two_lists):
    listings = {"a": Listing(["jo", "both"]), "b": Listing(["al", "both"])}
    load(build_schedd_map(two_lists, listings, {"a": 1, "b": FAR}, "d"))
    taken = [takes(two_lists, two_lists.routes["r"], job_of(who)) for who in ("jo", "al", "both")]
    assert taken == [False, True, True]


@pytest.mark.parametrize(("read", "recalled"), [("ab", True), ("a", False)])
def test_nobody_is_recalled_while_one_of_the_routes_lists_is_unread(
    load, two_lists, read, recalled
):
    listings = {name: Listing(["other"]) for name in read}
    load(build_schedd_map(two_lists, listings, dict.fromkeys(read, FAR), "d"))
    copy = Job('JobStatus = 1\nUser = "jo@d"\nPoolgateRoute = "r"\nPoolgateRoutedFor = "jo@d"')
    assert copy.evaluate(" || ".join(routes.is_recalled(two_lists))) is recalled


def test_a_ce_that_reads_voms_attributes_maps_by_the_whole_dn(load):
    policy = policy_of(ce={"allow": "a", "shared_account": "users"})
    listings = {"a": Listing(["/O=Acme, Inc./CN=Jo"])}
    load(build_ce_map(policy, listings, {"a": FAR}, names_carry_fqans=True)[0])

    def account(name):
        return Job(f'Name = "{name}"').evaluate(f'userMap("{identity.MAP}.SSL", Name)')

    assert account("/O=Acme, Inc./CN=Jo") == "users"
    assert account("/O=Acme&comma; Inc./CN=Jo,/cms/Role=NULL") == "users"
    assert account("/O=Acme&comma; Inc./CN=Joe,/cms/Role=NULL") is None
    assert account("/CN=Al,/O=Acme&comma; Inc./CN=Jo,/cms") is None


def test_no_list_gives_anyone_an_account_with_powers(load):
    priority = {"allow": "b", "account": "fast", "accounting_group": "g"}
    lists = LISTS | {"a": {"source": "a", "format": "grid-mapfile"}}
    policy = policy_of(lists=lists, ce={"allow": "a", "accounts": "a", "priority": priority})
    names = ["jo", "root", "Condor", "condor@elsewhere", "fast", "operator"]
    accounts = {f"/CN={number}": [name] for number, name in enumerate(names)}
    listings = {"a": Listing(members=list(accounts), accounts=accounts)}
    load(build_ce_map(policy, listings, {"a": FAR}, super_users=["operator@d"])[0])

    mapped = [Job("A = 1").evaluate(f'userMap("{identity.MAP}.SSL", "{dn}")') for dn in accounts]
    assert mapped == ["jo", *["nobody"] * 5]
