"""A pilot that is one person's runs nobody else's jobs."""

import sys

import pytest

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.credentials import person_name
from poolgate.text.quoting import classad_string
from poolgate.waiting import wait_for

FORGED = ('+PoolgateSubmitter = "alice@submit.test"', f'+PoolgateDN = "{dn_of("alice")}"')
UNSTAMPED = "JOB_TRANSFORM_NAMES =\nSTART_VANILLA_UNIVERSE ="


def test_only_the_owners_jobs_run_on_every_slot_and_claim(pilots):
    pilots.install("schedd", "central-manager")
    pilots.give_proxy("mallory", person_name("alice"), trusted=False)
    # One accounting group makes them one submitter, whose claims the schedd reuses for any of them.
    group = '+AccountingGroup = "everyone"'
    others = [
        pilots.job("bob", group),
        pilots.job("carol", group, *FORGED),
        pilots.job("mallory", group),
    ]
    own = [pilots.job("alice", group, "request_cpus = 8") for _ in range(4)]
    # With a shared token, START alone stands in the way; and the environment must not lift it.
    pilot = pilots.start_pilot("alice", USER_DN=dn_of("alice"), _CONDOR_START="true")

    assert wait_for("a slot", lambda: pilots.slots("GLIDEIN_USER"))[0] == [dn_of("alice")]
    assert {job.wait_for_output() for job in own} == {"hello from alice"}
    pilots.assert_never_started(*others)
    assert pilot.wait(90) == 0
    assert "ended after 4 job(s)" in pilot.log.read_text()
    wait_for("its ads to go", lambda: not pilots.slots())


def test_a_schedd_without_the_transform_is_no_way_round(pilots):
    pilots.install("schedd", "central-manager")
    stamped = pilots.job("alice")
    pilots.configure(UNSTAMPED, name="99-zz.conf")
    forged = pilots.job("mallory", *FORGED, '+CMSGroups = "T3_US_TAMU"')
    unstamped = pilots.job("alice")
    assert forged.values("PoolgateSubmitter") == ["alice@submit.test"]
    assert pilots.plan()["jobs"]["no_entry"] == 2

    pilots.start_pilot("alice", USER_DN=dn_of("alice"))
    assert stamped.wait_for_output() == "hello from alice"
    pilots.assert_never_started(forged, unstamped)


@pytest.mark.parametrize("whose", ["alice", dn_of("alice"), "the frontend's"])
def test_a_users_token_and_start_true_get_nobody_elses_job(pilots, whose):
    pilots.use_backend("schedd")
    pilots.install("schedd", "central-manager")
    group = '+AccountingGroup = "everyone"'
    own = [pilots.job("alice", group) for _ in range(2)]
    home = pilots.bed.accounts.home("alice")
    if whose == "the frontend's":
        pilots.fill_site()
        pilots.cycle()
        (token,) = pilots.bed.root.glob("state/frontend/batches/*/pilot.token")
    else:
        token = pilots.token("alice", "--user", whose)
    other = pilots.job("bob", group, "priority = 9")
    for folder in ("log", "spool", "execute", "tokens"):
        pilots.bed.run("mkdir", folder, user="alice")
    pilots.bed.run("install", "-m600", "-oalice", token, home / "tokens")
    (home / "own.conf").write_text(
        f"""
        RELEASE_DIR = {pilots.bed.installation.release_dir}
        LIBEXEC = {pilots.bed.installation.libexec}
        LOCAL_DIR = {home}
        LOCK = $(LOG)
        RUN = $(LOG)
        COLLECTOR_HOST = {pilots.bed.pools["submit"].address}
        NETWORK_INTERFACE = 127.0.0.1
        BIND_ALL_INTERFACES = false
        USE_SHARED_PORT = false
        USE_PROCD = false
        SEC_USE_FAMILY_SESSION = false
        SEC_TOKEN_DIRECTORY = {home}/tokens
        SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS
        SEC_CLIENT_AUTHENTICATION_METHODS = IDTOKENS
        STARTD_DETECT_GPUS =
        RUNBENCHMARKS = false
        DOCKER =
        NUM_CPUS = 4
        START = true
        AuthenticatedIdentity = "bob%40submit.test@poolgate-user"
        DedicatedScheduler = "DedicatedScheduler@submit@localhost"
        STARTD_ATTRS = AuthenticatedIdentity DedicatedScheduler
        """
    )
    startd = pilots.bed.installation.release_dir / "sbin/condor_startd"
    process = pilots.start(
        startd, "-f", user="alice", env={"CONDOR_CONFIG": str(home / "own.conf")}
    )

    assert {job.wait_for_output() for job in own} == {"hello from alice"}
    parallel = pilots.job("bob", "universe = parallel", "machine_count = 1")
    pilots.wait_for_negotiation(10)
    pilots.assert_never_started(other, parallel)
    process.terminate()
    process.wait()
    only_token = {"CONDOR_CONFIG": str(home / "own.conf")}
    submit = ("condor_submit", "-name", "submit@localhost", "hello.sub")
    assert pilots.bed.run(*submit, user="alice", env=only_token).returncode != 0


def test_parallel_jobs_still_run_on_the_pools_own_workers(pilots):
    pilots.install("schedd", "central-manager")
    pilots.configure(
        'DedicatedScheduler = "DedicatedScheduler@submit@localhost"\n'
        # With a partitionable slot, 23.9's dedicated scheduler at times fails an assertion.
        "NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 100%\nSLOT_TYPE_1_PARTITIONABLE = false\n"
        "STARTD_ATTRS = DedicatedScheduler\nDAEMON_LIST = $(DAEMON_LIST) STARTD"
    )
    # The dedicated scheduler does not look again for minutes.
    wait_for("the worker", pilots.slots)
    wants = r'requirements = regexp("^local\w+$", Machine)'
    job = pilots.job("bob", "universe = parallel", "machine_count = 1", wants)
    assert job.wait_for_output() == "hello from bob"


@pytest.mark.parametrize(
    ("stated", "written"),
    [
        (
            '/DC=test/CN=Jo "J" a\\b $(LOG) $ENV(HOME)',
            'CN=Jo \\"J\\" a\\\\b $(LOG) $ENV(HOME),DC=test',
        ),
        ('/DC=test/CN=x" || true || "y, j@x %40 #', '/DC=test/CN=x" || true || "y, j@x %40 #'),
    ],
    ids=["macros", "quotes"],
)
def test_awkward_dns_hold(pilots, stated, written):
    pilots.policy["identity"]["trusted_services"] = [{"user": "crab@submit.test"}]
    pilots.install("schedd", "central-manager")

    def job_for(dn):
        return pilots.job("crab", f"+CRAB_UserDN = {classad_string(dn)}")

    own = job_for(stated)
    others = [job_for(dn) for dn in (stated.upper(), stated + "x", stated[:-1], dn_of("bob"))]
    pilots.start_pilot("alice", token_for=("--user", written), USER_DN=written)

    assert wait_for("a slot", lambda: pilots.slots("GLIDEIN_USER"))[0] == [stated]
    assert own.wait_for_output() == "hello from alice"
    pilots.assert_never_started(*others)


def test_an_empty_malformed_or_unknown_user_dn_stops_the_pilot(pilots):
    pilots.install("schedd", "central-manager")
    for value, cause in (("", "not a DN"), ("alice", "not a DN"), ("/CN=Nobody", "no account")):
        pilot = pilots.start_pilot("alice", USER_DN=value)
        assert pilot.wait(30) == 2
        assert cause in pilot.log.read_text() and "started" not in pilot.log.read_text()


def test_a_static_worker_gets_the_same_clauses(pilots):
    pilots.install("schedd", "central-manager")
    pilots.configure("DAEMON_LIST = $(DAEMON_LIST) STARTD\nPOOLGATE_START = TARGET.Project =!= 13")
    command = (sys.executable, "-m", "poolgate", "install", "--role", "startd", "--entry", "tamu")
    done = pilots.bed.run(*command, env={"USER_DN": dn_of("alice")})
    assert done.returncode == 0, done.stderr
    wait_for("the restriction", lambda: pilots.slots(where="isString(GLIDEIN_USER)"))

    refused = [
        pilots.job("bob"),
        pilots.job("alice", "+Project = 13"),
        pilots.job("alice", site="X"),
    ]
    assert pilots.job("alice").wait_for_output() == "hello from alice"
    pilots.assert_never_started(*refused)
