"""Lists at work on real daemons: DN spellings, bans, expiry and local groups."""

import json
import shutil
import subprocess
import sys
import threading

from cryptography import x509
from cryptography.x509.oid import NameOID

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.credentials import ISSUER
from poolgate.testbed.layout import SITE
from poolgate.waiting import wait_for
from tests.e2e.pools import IS_COPY, NEVER_STARTS, RUNS_LONG, token_of
from tests.e2e.web_server import trickle

REFUSAL = "not on this CE's user list"
BY_NAME = {"CN": NameOID.COMMON_NAME, "UID": NameOID.USER_ID, "E": NameOID.EMAIL_ADDRESS}


def subject(*rdns):
    """/DC=test and then these: each a CN, or a dict for other attributes."""
    rdns = [{"CN": rdn} if isinstance(rdn, str) else rdn for rdn in rdns]
    parts = [[x509.NameAttribute(BY_NAME[k], v) for k, v in rdn.items()] for rdn in rdns]
    root = [x509.NameAttribute(NameOID.DOMAIN_COMPONENT, "test")]
    return x509.Name(map(x509.RelativeDistinguishedName, [root, *parts]))


# The certificate, its line on the list in a spelling that is not HTCondor's, and a near miss.
CASES = [
    (subject("Smith, Jo"), r"CN=Smith\, Jo,DC=test", subject("Smith Jo")),
    (subject("dmwm/host.test"), "/DC=test/CN=dmwm/host.test", subject("dmwm")),
    (subject("a/CN=b"), "CN=a/CN=b,DC=test", subject("a", "b")),
    (subject("x", "y"), "cn=y, cn=x, dc=test", subject("x/CN=y")),
    (subject("C++ Fan"), "/DC=test/CN=C++ Fan", subject("C Fan")),
    (subject('Jo "J" Lee'), r'"/DC=test/CN=Jo \"J\" Lee"', subject("Jo J Lee")),
    (subject("dom\\jo"), r"CN=dom\\jo,DC=test", subject("domjo")),
    (subject("Jürgen"), "/DC=test/CN=Jürgen", subject("Jurgen")),
    (subject("Jörg"), r"CN=J\C3\B6rg,DC=test", subject("jörg")),
    (subject("Al $(X) B."), "CN=Al $(X) B.,DC=test", subject("Al  B.")),
    (subject("Jo", {"E": "jo@x.test"}), "/DC=test/CN=Jo/Email=jo@x.test", subject("Jo")),
    (subject({"UID": "k", "CN": "Kim"}), "CN=Kim+USERID=k,DC=test", subject("Kim+UID=k")),
    (subject("Pat"), "/DC=test/CN=Pat/CN=proxy", subject("Pat", "12345")),
]


def test_a_real_ce_admits_each_spelling_and_no_near_miss(pools):
    pools.policy["ce"] = {"allow": "lpc-users", "shared_account": "siteusers", "exclusive": True}
    pools.serve(*(line for _, line, _ in CASES))
    pools.install("ce")

    for certificate, line, near_miss in CASES:
        pools.give_proxy("alice", certificate)
        assert pools.ce_account("alice") == "siteusers", line
        pools.give_proxy("alice", near_miss)
        assert REFUSAL in pools.ce_account("alice"), line


def test_awkward_dns_survive_stamping_and_restamping(pools):
    stamps = {"bob": '/DC=test/CN=Jo "J" Lü, a\\b $(X) d/e+f', "dave": "/DC=test/CN=a\\x5C0\\x5C"}
    early = {user: pools.submit(user) for user in stamps}
    (pools.bed.root / "grid-mapfile").write_text(
        '"/DC=test/CN=Jo \\"J\\" L\\xC3\\xBC, a\\\\b $(X) d\\/e\\+f" bob\n'
        '"/DC=test/CN=a\\\\0\\\\" dave\n'
    )
    pools.serve('CN=Jo \\"J\\" Lü\\, a\\\\b $(X) d/e\\+f,DC=test', "/DC=test/CN=A\\0\\")
    pools.install("schedd")

    for user, dn in stamps.items():
        assert early[user].values("PoolgateDN") == pools.submit(user).values("PoolgateDN") == [dn]
    pools.wait_routed(early["bob"])
    assert "upper and lower case" in " ".join(pools.explain(early["dave"], status=1)["notes"])


def with_ban_list(pools):
    pools.policy["lists"]["banned"] = {"source": "banned.txt"}
    pools.policy["identity"]["ban"] = ["banned"]
    pools.append("banned.txt", "")
    return pools.bed.root / "banned.txt"


def test_a_ban_applies_in_one_refresh_while_the_source_is_down(pools):
    banned = with_ban_list(pools)
    pools.append("grid-mapfile", '"/DC=test/CN=Alice Other" alice')
    pools.policy["identity"]["personal_accounts"] = ["alice"]
    pools.install()
    routed = [pools.submit("alice", *RUNS_LONG), pools.submit("alice", NEVER_STARTS)]
    direct = pools.submit("alice", *RUNS_LONG, to_ce=True)
    bystander = pools.submit("carol", *RUNS_LONG)
    for job in (routed[0], direct, bystander):
        pools.wait_at("site", job, where="JobStatus == 2")
    pools.wait_at("submit", routed[0], where=f"{IS_COPY} && JobStatus == 2")

    (pools.bed.www / "users.txt").unlink()
    banned.write_text("CN=Alice Other,DC=test\n")  # not the DN that she is listed under
    assert "HTTP 404" in pools.poolgate("lists", "refresh", status=1).stderr
    assert REFUSAL in pools.ce_account("alice")
    for job in routed:
        pools.wait_recalled(job)
    wait_for("the direct job to stop", lambda: not direct.values("Owner", pool="site"))
    pools.assert_left_alone(*routed)
    assert pools.verdict(routed[0]) == "banned"
    assert bystander.values("JobStatus", pool="site") == ["2"]

    banned.unlink()
    assert "No such file" in pools.poolgate("lists", "refresh", status=1).stderr
    assert REFUSAL in pools.ce_account("alice")


def test_a_ban_stops_jobs_under_a_shared_ce_account(pools):
    banned = with_ban_list(pools)
    pools.policy["ce"] = {"allow": "lpc-users", "shared_account": "siteusers"}
    pools.serve(dn_of("alice"), dn_of("carol"), token_of("dave"))
    pools.install("ce")
    by_proxy, other = (pools.submit(who, *RUNS_LONG, to_ce=True) for who in ("alice", "carol"))
    by_token = pools.submit(
        "dave", *RUNS_LONG, "x509userproxy =", to_ce=True, env=pools.with_token("dave")
    )
    for job in (by_proxy, by_token, other):
        pools.wait_at("site", job, where="JobStatus == 2")

    banned.write_text(f"alice\n{token_of('dave')}\n")
    pools.poolgate("lists", "refresh")
    for job in (by_proxy, by_token):
        wait_for("the job to stop", lambda job=job: not job.values("Owner", pool="site"))
    assert other.values("JobStatus", pool="site") == ["2"]


def test_a_ban_holds_after_two_rewrites_in_one_second(pools):
    with_ban_list(pools)
    pools.install()
    job = pools.submit("carol", NEVER_STARTS)
    pools.wait_routed(job)
    # The clock stands still, so both rewrites fall in one second however slow this machine is.
    script = f"""
import time
from poolgate.cli import main
now = time.time()
time.time = lambda: now
for dn in {[dn_of("mallory"), dn_of("carol")]}:
    open("banned.txt", "a").write(dn + "\\n")
    try:
        main(["lists", "refresh", "banned"])
    except SystemExit as exit:
        assert exit.code == 0
"""
    done = pools.bed.run(sys.executable, "-c", script)
    assert done.stdout.count("published to: schedd, ce") == 2, done.stderr
    assert REFUSAL in pools.ce_account("carol")
    pools.wait_recalled(job)
    pools.assert_left_alone(job)


def test_a_ban_does_not_wait_for_a_source_that_hangs(pools, web):
    banned = with_ban_list(pools)
    web.pages["/users"] = dn_of("alice") + "\n"
    pools.policy["lists"]["lpc-users"] = {"source": f"{web.url}/users", "timeout": "10m"}
    pools.install("ce")
    web.pages["/users"] = trickle(b"HTTP/1.1 200 OK\r\n\r\n")
    banned.write_text(dn_of("alice"))

    with subprocess.Popen(pools.refresh_command, env=pools.bed.environment("submit")) as refresh:
        try:
            wait_for("the ban", lambda: REFUSAL in pools.ce_account("alice"), 60)
            assert refresh.poll() is None
        finally:
            refresh.kill()


def test_a_slow_refresh_does_not_undo_a_ban_list_that_was_added_meanwhile(pools, web):
    web.pages["/users"] = dn_of("alice") + "\n"
    pools.policy["lists"]["lpc-users"] = {"source": f"{web.url}/users"}
    pools.install("ce")
    release, asked = threading.Event(), len(web.requests)
    web.pages["/users"] = lambda request: release.wait(60) and request.reply(dn_of("alice"))

    with subprocess.Popen(pools.refresh_command, env=pools.bed.environment("submit")):
        try:
            wait_for("the slow refresh to start", lambda: len(web.requests) > asked)
            with_ban_list(pools).write_text(dn_of("alice"))
            pools.poolgate("lists", "refresh", "banned")
        finally:
            release.set()
    assert REFUSAL in pools.ce_account("alice")


def test_a_ban_list_that_was_never_read_blocks_publishing(pools):
    pools.install()
    with_ban_list(pools).unlink()
    pools.serve(dn_of("alice"), dn_of("bob"))

    assert "until banned has been read" in pools.poolgate("lists", "refresh", status=1).stderr
    assert REFUSAL in pools.ce_account("bob")
    pools.assert_left_alone(pools.submit("bob"))


def test_a_list_expires_with_no_help_from_cron_and_recalls_nothing(pools):
    pools.install()
    routed = pools.submit("alice", NEVER_STARTS)
    pools.wait_at("site", routed)
    copy = pools.copy_of(routed)
    pools.policy["lists"]["lpc-users"] |= {"refresh": "1s", "max_age": "12s"}
    pools.poolgate("lists", "refresh")

    wait_for("a warning", lambda: "admitting new jobs at" in pools.poolgate("check").stderr)
    wait_for("the list to expire", lambda: "list has expired" in pools.ce_account("carol"))
    late = pools.submit("alice")
    pools.assert_left_alone(late)
    assert pools.verdict(late) == "list expired"
    assert pools.copy_of(routed) == copy

    pools.poolgate("lists", "refresh", "--due")
    pools.wait_routed(late)


def test_daemons_are_reconfigured_only_when_their_map_changes(pools):
    def reconfigured():
        return json.loads(pools.poolgate("lists", "refresh", "--json").stdout)["reconfigured"]

    pools.policy["lists"] = {k: v | {"max_age": "never"} for k, v in pools.policy["lists"].items()}
    pools.install()
    assert reconfigured() == []
    pools.serve(dn_of("carol"), dn_of("alice"), dn_of("someone with no account here"))
    assert reconfigured() == ["ce"]
    pools.serve(dn_of("carol"), dn_of("someone with no account here"))
    assert reconfigured() == ["schedd", "ce"]
    entry = json.loads((pools.bed.root / "state/changes.log").read_text().splitlines()[-1])
    assert (entry["list"], entry["added"], entry["removed"]) == ("lpc-users", [], [dn_of("alice")])


def test_local_groups_are_stamped_follow_their_lists_and_cannot_be_forged(pools):
    banned = with_ban_list(pools)
    users = pools.bed.root / f"SITECONF/{SITE}/GlideinConfig/local-users.txt"
    shutil.rmtree(pools.bed.root / "SITECONF")
    users.parent.mkdir(parents=True)
    users.write_text("alice\n")
    certificates = [{"subjectString": dn_of("alice"), "suspended": False}]
    member = {"id": 1, "suspended": False, "fqans": ["/cms/uscms"], "certificates": certificates}
    pools.append("voms.json", json.dumps({"count": 1, "result": [member]}))
    pools.policy["lists"]["voms"] = {"source": "voms.json", "format": "voms-admin"}
    pools.policy["local_groups"] = {
        "siteconf": "SITECONF",
        "lists": "voms",
        "token_issuers": ISSUER,
    }
    nowhere, forged = '+DESIRED_Sites = ""', f'+CMSGroups = "{SITE}"'
    early = pools.submit("mallory", nowhere, forged)
    pools.install("schedd")

    alice, bob = (pools.submit(who, nowhere, forged) for who in ("alice", "bob"))
    # HTCondor 23 records the token only in a job that has no proxy.
    dave = pools.submit("dave", nowhere, "x509userproxy =", env=pools.with_token("dave"))
    pools.bed.run("condor_qedit", bob.id, "CMSGroups", f'"{SITE}"', user="bob")

    def groups():
        return [job.values("CMSGroups")[0] for job in (alice, bob, early, dave)]

    assert groups() == [f"{SITE},/cms/uscms", "", "", "/testbed,/testbed/dave"]
    users.write_text("bob\n")
    banned.write_text(dn_of("dave"))
    pools.poolgate("lists", "refresh")
    assert groups() == ["/cms/uscms", SITE, "", ""]


def test_the_installed_cron_line_and_service_run_quietly(pools):
    pools.poolgate("install", "--role", "schedd", "--schedule", "cron")
    etc = pools.bed.root / "etc"
    cron_command = (etc / "cron.d/poolgate").read_text().splitlines()[-1].split(None, 6)[6]
    pools.poolgate("install", "--role", "schedd", "--schedule", "systemd")
    service = (etc / "systemd/system/poolgate-refresh.service").read_text()
    assert f"ExecStart={cron_command}\n" in service
    assert not (etc / "cron.d/poolgate").exists()

    job = pools.submit("bob")
    (pools.bed.root / "grid-mapfile").write_text(f'"{dn_of("alice")}" bob\n')
    done = pools.bed.run("env", "-i", f"HOME={pools.bed.root}", "/bin/sh", "-c", cron_command)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    pools.wait_routed(job)

    pools.poolgate("uninstall")
    assert not [path for path in etc.rglob("*") if path.is_file()]
