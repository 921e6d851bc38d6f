"""The CE decides for itself, whatever a schedd sends it."""

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.credentials import person_name
from poolgate.testbed.layout import write_secret
from tests.e2e.pools import NEVER_STARTS, token_of

REFUSAL = "not on this CE's user list"


def give_idtoken(pools, user, account):
    """An IDTOKEN of the CE's, where the user's tools and gridmanager look for it."""
    ce = pools.bed.host("ce")
    token = ce.run("condor_token_create", "-identity", f"{account}@{ce.knob('UID_DOMAIN')}")
    folder = pools.bed.accounts.home(user) / ".condor/tokens.d"
    folder.mkdir(parents=True)
    for each in (folder.parent, folder):
        pools.bed.accounts.give(each, user)
    write_secret(pools.bed, folder / "ce", token.encode(), user)


def test_a_routed_job_that_the_ce_refuses_is_held_with_the_reason(pools):
    pools.policy["lists"]["at-ce"] = {"source": "at-ce.txt"}
    pools.policy["ce"]["allow"] = ["at-ce"]
    pools.append("at-ce.txt", dn_of("carol"))
    pools.install()
    job = pools.submit("alice")

    where = "JobStatus == 5 && RoutedFromJobId is undefined"
    assert REFUSAL in pools.wait_at("submit", job, "HoldReason", where=where)[0]
    detail = pools.explain(job, status=0)["routes"][0]["detail"]
    assert REFUSAL in detail

    pools.append("at-ce.txt", dn_of("alice"))
    pools.poolgate("lists", "refresh")
    assert pools.bed.run(*detail.split()[-2:], user="alice").returncode == 0  # explain's remedy
    pools.wait_at("submit", job, where="JobStatus != 5 && RoutedFromJobId is undefined")
    assert job.wait_for_output() == "hello from sitealice"


def test_scitokens_are_admitted_by_issuer_and_subject(pools):
    for person in ("dave", "bob"):
        pools.append("ce-grid-mapfile", f'"{token_of(person)}" site{person}')
    pools.serve(token_of("dave"), "https://another.example.org,bob")
    pools.install("ce")

    assert pools.ce_account("dave", env=pools.with_token("dave")) == "sitedave"
    assert REFUSAL in pools.ce_account("bob", env=pools.with_token("bob"))
    assert "ERROR" in pools.ce_account("mallory", env=pools.with_token("mallory"))


def test_idtokens_carry_a_job_and_outlive_no_listing(pools):
    pools.policy["routes"]["lpc"]["credentials"] = ["idtoken"]
    pools.policy["ce"]["credentials"] = ["idtoken"]
    pools.install()
    for person in ("alice", "bob", "carol"):
        give_idtoken(pools, person, f"site{person}")

    assert pools.submit("alice", "x509userproxy =").wait_for_output() == "hello from sitealice"
    assert REFUSAL in pools.ce_account("bob")
    assert pools.ce_account("carol") == "sitecarol"

    (pools.bed.root / "ce-grid-mapfile").write_text(f'"{dn_of("alice")}" sitealice\n')
    pools.poolgate("lists", "refresh")
    assert REFUSAL in pools.ce_account("carol")

    (pools.bed.root / "state/maps/ce.map").unlink()
    pools.configure("", pool="ce")
    assert "lost its user list" in pools.ce_account("bob")


def test_a_shared_account_serves_listed_people_only(pools):
    pools.policy["ce"] = {"allow": ["lpc-users"], "shared_account": "siteusers"}
    pools.install("ce")
    assert [pools.ce_account(who) for who in ("alice", "carol")] == ["siteusers"] * 2
    assert "ERROR" in pools.ce_account("bob")

    pools.list_only("carol")
    assert "ERROR" in pools.ce_account("alice")


def test_an_exclusive_ce_refuses_other_vos_and_tells_strangers_why(pools):
    other_vo = pools.bed.pools["ce"].folder / "mapfiles.d/10-scitokens.conf"
    other_vo.write_text(f'SCITOKENS "{token_of("dave")}" othervo\n')
    pools.give_proxy("bob", person_name("stranger"))
    pools.install("ce")
    assert pools.ce_account("dave", env=pools.with_token("dave")) == "othervo"

    pools.policy["ce"]["exclusive"] = True
    pools.install("ce")
    assert REFUSAL in pools.ce_account("dave", env=pools.with_token("dave"))
    assert REFUSAL in pools.ce_account("bob")
    assert pools.ce_account("alice") == "sitealice"


def test_the_sites_own_ban_and_the_closing_knob_win(pools):
    ban = pools.bed.pools["ce"].folder / "mapfiles.d/90-ban.conf"
    ban.write_text(f'SSL "{dn_of("alice")}" alice@banned.htcondor.org\n')
    pools.install("ce")
    assert "ERROR" in pools.ce_account("alice")
    assert pools.ce_account("carol") == "sitecarol"

    pools.configure("POOLGATE_CE_ENABLED = false", pool="ce")
    assert "closed for now" in pools.ce_account("carol")


def test_a_missing_map_admits_nobody(pools):
    pools.install("ce")
    (pools.bed.root / "state/maps/ce.map").unlink()
    pools.configure("", pool="ce")
    assert "ERROR" in pools.ce_account("alice")

    pools.poolgate("lists", "refresh", "--due")
    assert pools.ce_account("alice") == "sitealice"


def test_a_ce_whose_router_has_the_schedds_routers_name_still_routes(pools):
    pools.configure("JOB_ROUTER_NAME = jobrouter", pool="ce")
    pools.install()
    job = pools.submit("alice", NEVER_STARTS, "request_memory = 3000", "+NumJobStarts = 2")
    assert pools.wait_at("site", job, "RouteName", "maxMemory") == ["PoolgateCE", "3000"]
    # HTCondor-CE would remove a job that came with its earlier starts.
    assert job.values("NumJobStarts", pool="ce") == ["0"]
    unspecified = pools.submit("alice", NEVER_STARTS, to_ce=True)
    assert pools.wait_at("site", unspecified, "maxMemory") == ["undefined"]
