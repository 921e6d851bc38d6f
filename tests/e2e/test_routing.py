"""The LPC set-up on real daemons: who is routed, and who gains nothing by trying."""

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.credentials import person_name
from poolgate.testbed.jobs import wait_for_polls
from poolgate.testbed.layout import SITE
from poolgate.waiting import wait_for
from tests.e2e.pools import IS_COPY, NEVER_STARTS, RUNS_LONG, token_of

FORGED = ('+PoolgateSubmitter = "alice@submit.test"', f'+PoolgateDN = "{dn_of("alice")}"')
STAMPS = ("PoolgateSubmitter", "PoolgateDN")
MALLORY = ["mallory@submit.test", dn_of("mallory")]


def test_a_listed_users_job_runs_at_the_site_with_no_channel_binding_override(pools):
    for pool in pools.bed.pools:
        assert "CHANNEL_BINDING" not in str(pools.bed.environment(pool, "alice"))
        assert not pools.bed.host(pool).knob("SEC_FS_ENFORCE_CHANNEL_BINDING")
    pools.install()
    listed, unlisted = pools.submit("alice"), pools.submit("bob")

    assert listed.wait_for_output() == "hello from sitealice"
    wait_for("the job to leave the queue", lambda: not listed.values("JobStatus"))
    pools.assert_left_alone(unlisted)
    said = pools.explain(unlisted, status=1)
    assert (said["submitter"], said["dn"]) == ("bob@submit.test", dn_of("bob"))
    assert said["routes"][0]["verdict"] == "not listed"
    assert "not on this CE's user list" in pools.ce_account("bob")


def test_only_the_exact_site_is_routed_and_an_edit_that_names_it_is_noticed(pools):
    pools.install()
    values = [
        f'"{SITE}2"',
        f'"X{SITE}"',
        f'"{SITE}.b"',
        '""',
        "undefined",
        "error",
        f'{{"{SITE}"}}',
    ]
    others = [pools.submit("alice", f"+DESIRED_Sites = {value}") for value in values]
    spaced = pools.submit("alice", f'+DESIRED_SITES = "T2_CH_CERN, {SITE}, T1_DE_KIT"')

    pools.wait_routed(spaced)
    pools.assert_left_alone(*others)
    assert {pools.verdict(job) for job in others} == {"site not asked for"}
    pools.bed.run("condor_qedit", others[0].id, "DESIRED_Sites", f'"{SITE}"', user="alice")
    pools.wait_routed(others[0])


def test_a_job_is_routed_once_its_owner_is_listed(pools):
    pools.install()
    job = pools.submit("bob")
    pools.assert_left_alone(job)

    pools.list_only("alice", "bob")
    assert job.wait_for_output() == "hello from sitebob"


def test_a_proxy_with_a_listed_dn_from_an_untrusted_ca_gains_nothing(pools):
    pools.install()
    pools.give_proxy("mallory", person_name("alice"), trusted=False)
    job = pools.submit("mallory")

    assert job.values("x509UserProxySubject") == [dn_of("alice")]  # the schedd believes it
    assert job.values(*STAMPS) == MALLORY
    pools.assert_left_alone(job)
    assert "ERROR" in pools.ce_account("mallory")


def test_forged_attributes_and_edits_gain_nothing(pools):
    pools.install()
    claims = ('+AuthTokenIssuer = "x"', f'+CRAB_UserDN = "{dn_of("alice")}"', "+TARGET = 1")
    job = pools.submit("mallory", *FORGED, *claims, '+User = "alice@submit.test"')
    assert job.values(*STAMPS) == MALLORY

    for target in (job.id, job.id.partition(".")[0]):
        for attribute in (*STAMPS, "User", "PoolgateRoutedFor"):
            pools.bed.run("condor_qedit", target, attribute, '"alice@submit.test"', user="mallory")
    assert job.values(*STAMPS, "User", "PoolgateRoutedFor") == [*MALLORY, MALLORY[0], "undefined"]
    pools.assert_left_alone(job)


def test_what_was_queued_before_install_is_restamped(pools):
    forged = pools.submit("mallory", *FORGED)
    # Right today, and Alice whenever Mallory likes.
    sleeper = pools.submit("mallory", "+PoolgateSubmitter = Mask", f'+Mask = "{MALLORY[0]}"')
    factory = pools.submit("mallory", *FORGED, "max_materialize = 1", "queue 3")
    honest = pools.submit("alice", NEVER_STARTS)
    wait_for("the factory's first job", lambda: factory.values("ProcId"))
    assert forged.values("PoolgateSubmitter") == ["alice@submit.test"]

    pools.install()
    pools.bed.run("condor_qedit", sleeper.id, "Mask", '"alice@submit.test"', user="mallory")
    pools.wait_routed(honest)
    for job in (forged, sleeper, factory):
        assert job.values(*STAMPS) == MALLORY
    assert pools.bed.host("submit").values("true", STAMPS, "-factory") == [tuple(MALLORY)]
    pools.assert_left_alone(forged, sleeper, factory)


def test_a_forged_stamp_gains_nothing_even_if_the_transform_is_dropped(pools):
    pools.install()
    pools.configure("JOB_TRANSFORM_NAMES =", name="99-zz.conf")
    job = pools.submit("mallory", *FORGED)

    assert job.values("PoolgateSubmitter") == ["alice@submit.test"]
    pools.assert_left_alone(job)
    assert "99-zz.conf" in pools.poolgate("check", status=1).stderr


def test_late_materialized_jobs_are_stamped_one_by_one(pools):
    pools.install()
    per_job = '+PoolgateSubmitter = "$(who)@submit.test"'
    claims = (per_job, '+User = "$(who)@submit.test"', '+Owner = "$(who)"')
    forged = pools.submit("mallory", *claims, "max_idle = 1", "queue who in (mallory, alice)")
    honest = pools.submit("alice", NEVER_STARTS, "max_materialize = 2", "queue 2")

    for proc in ("0", "1"):
        found = pools.wait_at("submit", forged, *STAMPS, where=f"ProcId == {proc}")
        assert found == MALLORY
        pools.assert_left_alone(forged)
        pools.bed.run("condor_rm", f"{forged.id[:-1]}{proc}", user="mallory")
    copies = f"{honest.constraint} && {IS_COPY}"
    wait_for("both copies", lambda: len(pools.bed.host("submit").values(copies, [])) == 2)


def test_a_factorys_jobs_run_at_the_site_once_each(pools):
    pools.install()
    job = pools.submit("alice", "output = made-$(Process).out", "max_materialize = 2", "queue 3")

    for number in range(3):
        job.output = job.output.with_name(f"made-{number}.out")
        assert job.wait_for_output() == "hello from sitealice"
    further = pools.bed.host("submit").past_values(
        "RoutedFromJobId isnt undefined && ProcId > 0", [], "QDate < 0"
    )
    assert not further


def test_a_shared_account_proves_no_dn_until_it_is_declared_personal(pools):
    pools.append("grid-mapfile", f'"{dn_of("erin")}" carol')
    pools.append("grid-mapfile", f'"{dn_of("frank")}" .cms')
    pools.install()
    job = pools.submit("carol")

    assert job.values(*STAMPS) == ["carol@submit.test", ""]
    pools.assert_left_alone(job)
    assert "shared account" in " ".join(pools.explain(job, status=1)["notes"])
    assert "prove no DN: .cms, carol" in pools.poolgate("check").stderr

    pools.policy["identity"]["personal_accounts"] = ["carol"]
    pools.poolgate("lists", "refresh")
    assert pools.wait_routed(job, "PoolgateDN") == [dn_of("carol")]


def test_the_same_account_name_in_another_domain_is_someone_else(pools):
    mapfile = pools.bed.pools["submit"].folder / "mapfiles.d/10-guests.conf"
    mapfile.write_text(f'SCITOKENS "{token_of("mallory")}" alice@elsewhere.test\n')
    pools.configure("ALLOW_WRITE = $(ALLOW_WRITE), *@elsewhere.test")
    pools.install()
    job = pools.submit("mallory", "x509userproxy =", "log =", env=pools.with_token("mallory"))

    assert job.values("Owner", *STAMPS) == ["alice", "alice@elsewhere.test", ""]
    pools.assert_left_alone(job)
    assert pools.verdict(job) == "not listed"


def test_only_a_trusted_service_can_state_a_dn(pools):
    pools.policy["identity"] = {"trusted_services": [{"user": "crab@submit.test"}]}
    pools.install()
    pools.give_proxy("crab", person_name("alice"))  # the proxy that Alice delegated
    for_alice = f'+CRAB_UserDN = "{dn_of("alice")}"'
    listed = pools.submit("crab", for_alice)
    unlisted = pools.submit("crab", f'+CRAB_UserDN = "{dn_of("bob")}"')
    unstated = pools.submit("crab")
    impostor = pools.submit("mallory", for_alice)

    pools.bed.run("condor_qedit", unlisted.id, "CRAB_UserDN", f'"{dn_of("alice")}"', user="crab")
    assert listed.wait_for_output() == "hello from sitealice"
    pools.poolgate("lists", "refresh")
    pools.assert_left_alone(unlisted, unstated, impostor)
    assert unlisted.values(*STAMPS) == [dn_of("bob")] * 2


def test_leaving_the_list_recalls_idle_jobs_of_dn_and_token_users_only(pools):
    pools.serve(dn_of("alice"), dn_of("carol"), token_of("dave"), token_of("bob"))
    for person in ("dave", "bob"):
        pools.append("ce-grid-mapfile", f'"{token_of(person)}" site{person}')
    pools.install()

    def by_token(person):
        lines = ("x509userproxy =", f"scitokens_file = {pools.bed.accounts.home(person)}/scitoken")
        return pools.submit(person, NEVER_STARTS, *lines, env=pools.with_token(person))

    leaving = [pools.submit("alice", NEVER_STARTS), by_token("dave")]
    staying = [pools.submit("carol", NEVER_STARTS), by_token("bob")]
    running = pools.submit("alice", *RUNS_LONG)
    owners = [pools.wait_at("site", job)[0] for job in leaving + staying]
    assert owners == ["sitealice", "sitedave", "sitecarol", "sitebob"]
    assert leaving[1].values("PoolgateSubmitter", where=f"!({IS_COPY})") == [token_of("dave")]
    pools.wait_at("submit", running, where=f"{IS_COPY} && JobStatus == 2")
    copies = [pools.copy_of(job) for job in (*staying, running)]

    pools.serve(dn_of("carol"), token_of("bob"))
    pools.poolgate("lists", "refresh")
    for job in leaving:
        pools.wait_recalled(job)
    pools.assert_left_alone(*leaving)
    assert [pools.copy_of(job) for job in (*staying, running)] == copies


def test_the_daemons_recall_by_themselves_and_a_missing_map_recalls_nobody(pools):
    pools.install()
    job = pools.submit("alice", NEVER_STARTS)
    pools.wait_at("site", job)
    (copy,) = pools.copy_of(job)
    for attribute in ("PoolgateRoute", "PoolgateRoutedFor", "RouteName"):  # to dodge the recall
        pools.bed.run("condor_qedit", f"{copy}.0", attribute, '"other"', user="alice")
    map_file = pools.bed.root / "state/maps/schedd.map"
    whole = map_file.read_text()

    map_file.unlink()
    pools.configure("")
    wait_for_polls(pools.bed, 6)
    pools.assert_left_alone(pools.submit("carol"))
    assert pools.copy_of(job) == [copy]

    map_file.write_text(whole.replace('lists "alice@', 'lists "gone@'))
    pools.configure("")
    pools.wait_recalled(job)


def test_the_admins_route_and_transform_and_another_vo_still_work(pools):
    pools.configure(
        """
        DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER
        JOB_ROUTER_ROUTE_NAMES = Mine
        JOB_ROUTER_ROUTE_Mine @=end
          REQUIREMENTS WantMine =?= true
          UNIVERSE vanilla
        @end
        JOB_TRANSFORM_NAMES = Mine
        JOB_TRANSFORM_Mine @=end
          SET Touched true
        @end
        """
    )
    other_vo = pools.bed.pools["ce"].folder / "mapfiles.d/10-scitokens.conf"
    other_vo.write_text(f'SCITOKENS "{token_of("dave")}" othervo\n')
    pools.install()
    # A broken DESIRED_Sites must not hide a job from the admin's route.
    theirs = [
        pools.submit(who, "+WantMine = true", "+DESIRED_Sites = error") for who in ("bob", "alice")
    ]
    ours = pools.submit("alice")
    guest = pools.submit("dave", *RUNS_LONG, to_ce=True, env=pools.with_token("dave"))

    for job in theirs:
        assert pools.wait_routed(job, "RouteName", "Touched") == ["Mine", "true"]
    assert pools.wait_routed(ours, "RouteName", "Touched") == ["Poolgate_lpc", "true"]
    found = pools.wait_at("site", guest, "Owner", "RouteName", where="JobStatus == 2")
    assert found == ["othervo", "Condor_Pool"]
    assert ours.wait_for_output() == "hello from sitealice"


def test_a_route_that_the_admin_adds_after_install_sees_every_job(pools):
    pools.install()
    route = "JOB_ROUTER_ROUTE_Late @=end\nREQUIREMENTS WantLate =?= true\nUNIVERSE vanilla\n@end"
    names = "JOB_ROUTER_ROUTE_NAMES = $(JOB_ROUTER_ROUTE_NAMES) Late"
    pools.configure(f"{names}\n{route}", name="99-zz.conf")

    assert pools.wait_routed(pools.submit("bob", "+WantLate = true"), "RouteName") == ["Late"]
    assert pools.wait_routed(pools.submit("alice"), "RouteName") == ["Poolgate_lpc"]


def test_uninstall_brings_jobs_home_and_restores_the_config(pools):
    def config(pool):
        folder = pools.bed.pools[pool].folder
        files = sorted(path.name for path in folder.glob("[cm]*.d/*"))
        dump = pools.bed.host(pool).live_knobs(".")
        del dump["PERIODIC_CHECKPOINT"]  # has a random part
        return {"files": files} | dump

    before = {pool: config(pool) for pool in ("submit", "ce")}
    pools.policy["low_latency"] = True
    pools.install()
    idle, running = pools.submit("alice", NEVER_STARTS), pools.submit("carol", *RUNS_LONG)
    pools.wait_at("site", idle)
    pools.wait_at("submit", running, where=f"{IS_COPY} && JobStatus == 2")
    assert config("submit") != before["submit"]

    assert "--recall-running" in pools.poolgate("uninstall", status=1).stderr
    pools.poolgate("uninstall", "--recall-running")
    for pool, as_it_was in before.items():
        assert config(pool) == as_it_was
    for job in (idle, running):
        pools.wait_recalled(job)
    assert pools.submit("alice").values("PoolgateSubmitter") == ["undefined"]
