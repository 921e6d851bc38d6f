"""Status, metrics, events and the page, against running pools."""

import json
import re
import shlex
import socket
import subprocess
import sys
import time
from base64 import b64decode, urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import requests
import yaml

from poolgate.monitor.metrics import METRICS
from poolgate.monitor.server import IDLE_SECONDS
from poolgate.router import warden
from poolgate.testbed.accounts import dn_of
from poolgate.testbed.ports import reserve_port
from poolgate.waiting import wait_for
from tests.e2e.monitor_pools import Page
from tests.e2e.pools import HUGE, IS_COPY, NEVER_STARTS, RUNS_LONG
from tests.e2e.programs import chromium, program

PACKAGING = Path(__file__).parents[2] / "packaging"
ROUTE, SITE = "lpc", "T3_US_FNALLPC"
PASSWORD = "0123456789abcdef0123"


def lines(pools, *command):
    return pools.bed.run(*command).stdout.splitlines()


def test_status_metrics_and_the_page_agree_with_htcondors_tools(monitored):
    pools = monitored
    pools.policy["routes"][ROUTE]["max_jobs"] = 5
    pools.entry.update(price=2, background={"mode": "always"})
    pools.monitor["speed_attribute"] = "HepScore"
    pools.entry["attributes"] = {"HepScore": 12.5}
    pools.install()
    pools.submit("alice", *RUNS_LONG, "queue 3")
    pools.submit("alice", NEVER_STARTS, "queue 2")
    pools.submit("bob", "hold = true")
    pools.job("bob", *RUNS_LONG, "request_cpus = 3", "queue 2")
    pools.job("bob", *RUNS_LONG, "+PoolgateBackground = true")
    pools.start_frontend()
    pools.start_server()

    def count(constraint):
        return len(lines(pools, "condor_q", "-allusers", "-constraint", constraint, "-af", "1"))

    def routed():
        return [count(f"{IS_COPY} && JobStatus == {status}") for status in (1, 2, 5)]

    wait_for("the routed jobs", lambda: routed() == [2, 3, 0])
    wait_for("the pilot's jobs", lambda: len(pools.slots(where='Activity == "Busy"')) == 2)
    own = lambda: [count(f"!({IS_COPY}) && JobStatus == {s}") for s in (1, 2, 5)]  # noqa: E731
    wait_for("the originals to follow", lambda: own() == [3, 5, 1])
    wait_for("their cores to be taken", lambda: not pools.slots(where="Cpus == 4"))
    slots = pools.slots("State", "Cpus", "PoolgateIsBackground")
    claimed = sum(
        int(cpus) for *rest, cpus, behind in slots if [*rest, behind] == ["Claimed", "false"]
    )
    assert (len(slots), claimed) == (4, 3)

    # A cycle that saw the slot before its job started wanted nothing.
    since = time.time()
    wait_for("two later cycles", lambda: (pools.status()["last_cycle"] or 0) > since + 2)
    status = pools.status()
    assert status["level"] == "ok", status["problems"]
    assert list(status["routes"][ROUTE]["jobs"].values()) == routed()
    assert status["routes"][ROUTE]["at_limit"] == ["max_jobs"]
    assert list(status["schedds"]["submit@localhost"].values()) == own()
    assert status["lists"]["lpc-users"]["members"] == 2
    assert sum(status["slots"].values()) == len(slots)
    pilots = status["pilots"]["tamu"]
    assert (pilots["cores"], pilots["claimed_cores"], pilots["background_cores"]) == (4, claimed, 1)
    assert pilots["jobs_by_schedd"] == {"submit@localhost": 1}
    assert pilots["speed"]["cost"] == 2 / (4 * 12.5)
    entry = status["entries"]["tamu"]
    assert (entry["wanted"], entry["granted"], entry["limit"]) == (1, 0, "max_pilots")
    assert re.search(
        rf"(?m)^{ROUTE} +{SITE} +2 +3 +0 +at max_jobs$", pools.poolgate("status").stdout
    )

    metrics = pools.fresh_metrics()
    states = ("idle", "running", "held")
    assert [metrics["route_jobs", ROUTE, SITE, state] for state in states] == routed()
    assert [metrics["schedd_jobs", "submit@localhost", state] for state in states] == own()
    assert metrics["pilot_cores", "tamu", "claimed"] == claimed
    assert metrics["pilots", "tamu", "alive"] == 1
    assert [metrics["entry_pilots", "tamu", kind] for kind in ("wanted", "granted")] == [1, 0]
    assert metrics["entry_limit", "tamu", "max_pilots"] == 1
    assert metrics["slots", "Claimed"] == len(pools.slots(where='State == "Claimed"'))

    page = Page(chromium(pools.bed.root, "--dump-dom", pools.url))
    assert "All is well" in page.text
    assert [ROUTE, SITE, *map(str, routed()), "at max_jobs"] in page.tables["Routes"]
    assert page.tables["Pilots"][1][:6] == ["tamu", "1", "0", "0", "4", str(claimed)]
    assert "polyline" in page.tags and "3 running" in page.text


def test_each_fault_turns_the_check_red_with_its_cause(monitored):
    pools = monitored
    del pools.policy["frontend"]
    assert "role schedd: is not installed" in pools.check(2)
    pools.policy["lists"]["lpc-users"].update(refresh="1s", max_age="1h")
    pools.install("ce", "schedd")
    assert pools.wait_for_check(0) == "OK: all is well\n"

    drop_in = pools.bed.pools["submit"].folder / "config.d/99-poolgate-routes.conf"
    written = drop_in.read_text()
    drop_in.write_text(written.replace("1000000", "1"))
    assert f"{drop_in} has been edited by hand" in pools.check(2)
    drop_in.unlink()
    assert f"{drop_in} is missing" in pools.check(2)
    pools.bed.host("submit").reconfig()
    wait_for("the reconfig", lambda: not pools.bed.host("submit").live_knob("POOLGATE_ROUTES"))
    drop_in.write_text(written)
    assert "the schedd has not loaded its config" in pools.check(2)
    pools.bed.host("submit").reconfig()
    pools.wait_for_check(0)

    pools.policy["routes"][ROUTE]["max_jobs"] = 7
    assert f"{drop_in} differs from the policy" in pools.check(2)
    del pools.policy["routes"][ROUTE]["max_jobs"]

    (pools.bed.www / "users.txt").unlink()
    pools.poolgate("lists", "refresh", status=1)
    assert re.search("WARNING: list lpc-users: .*404", pools.check(1))
    pools.policy["lists"]["lpc-users"]["max_age"] = "2s"
    assert re.search("CRITICAL: list lpc-users: .* stopped admitting", pools.wait_for_check(2))
    pools.policy["lists"]["lpc-users"]["max_age"] = "1h"
    pools.list_only("alice", "carol")
    pools.check(0)

    pools.bed.run("condor_off", "-fast", "-daemon", "JOB_ROUTER").check_returncode()
    assert "job router" in pools.wait_for_check(2)
    pools.bed.run("condor_on", "-daemon", "JOB_ROUTER").check_returncode()
    pools.wait_for_check(0)

    forged = ('+PoolgateRoute = "lpc"', "+GridResourceUnavailableTime = 1", "hold = true")
    pools.submit("bob", *forged)
    assert pools.status()["schedds"]["submit@localhost"]["held"] == 1
    pools.poolgate("status", "--check", user="bob")

    for daemon in ("negotiator", "collector"):
        pools.bed.run("condor_off", "-fast", f"-{daemon}").check_returncode()
        wait_for(daemon, lambda d=daemon: f"CRITICAL: {d}" in pools.wait_for_check(2))
    pools.bed.run("condor_on").check_returncode()
    pools.wait_for_check(0)

    with socket.create_server(("127.0.0.1", 0)) as hung:
        pools.monitor["timeout"], route = "3s", pools.policy["routes"][ROUTE]
        working, route["ce"] = route["ce"], f"127.0.0.1:{hung.getsockname()[1]}"
        assert f"route {ROUTE}: {route['ce']} does not answer" in pools.check(2)
        pools.monitor["timeout"], route["ce"] = "20s", working

    ce, only_tokens = pools.bed.pools["ce"], "COLLECTOR.SEC_READ_AUTHENTICATION_METHODS = IDTOKENS"
    pools.configure(
        f"SEC_READ_AUTHENTICATION = REQUIRED\n{only_tokens}",
        pool="ce",
    )
    pools.wait_for_check(0)  # it refuses us, so it is up
    (ce.folder / "config.d/50-admin.conf").unlink()
    pools.bed.host("ce").reconfig()
    pools.bed.run("condor_off", "-schedd", pool="ce")
    wait_for("the CE's schedd to go", lambda: "knows no schedd" in pools.wait_for_check(2))
    pools.bed.run("condor_off", "-fast", "-master", pool="ce")
    dead = f"route {ROUTE}: {ce.address} does not answer"
    wait_for("the CE to go", lambda: dead in pools.check(2))

    pools.policy["nonsense"] = 1
    assert pools.check(3).startswith("UNKNOWN: ")


def test_what_cannot_be_reached_is_unknown_and_not_zero(monitored):
    pools = monitored
    pools.install()
    assert "has not heard from it" in pools.wait_for_check(3)
    pools.cycle()
    pools.policy["frontend"].update(interval="1s", timeout="1s")
    pools.start_server()
    assert pools.metrics()["route_jobs", ROUTE, SITE, "idle"] == 0
    assert "frontend: its last cycle was at" in pools.wait_for_check(2)

    pools.bed.run("condor_off", "-fast", "-schedd")
    pools.bed.run("condor_off", "-fast", "-collector")
    gone = [("daemon_up", "schedd"), ("daemon_up", "collector")]
    wait_for("both to go", lambda: not any(map(pools.metrics().get, gone)))
    status, metrics = pools.status(), pools.fresh_metrics()
    assert (status["routes"][ROUTE]["jobs"], status["pilots"], status["slots"]) == (None,) * 3
    assert not {"route_jobs", "pilots", "slots", "entry_pilots"} & {key[0] for key in metrics}
    assert ["lpc", SITE, *["unknown"] * 4] in Page(pools.get("/").text).tables["Routes"]
    assert "any entry" in pools.get("/").text

    pools.bed.run("condor_on").check_returncode()
    wait_for("both to be back", lambda: all(map(pools.metrics().get, gone)))
    assert pools.fresh_metrics()["route_jobs", ROUTE, SITE, "idle"] == 0
    assert "any entry" not in pools.get("/").text


def test_the_server_reports_a_full_state_disk_and_recovers(monitored):
    pools = monitored
    pools.monitor["events"] = "state/events"
    del pools.policy["frontend"]
    pools.install("schedd")
    # The state is on a small file system that only the server has.
    small = "cp -a state saved && mount -t tmpfs -o size=4m none state && cp -a saved/. state"
    pools.start_server(before=f"{small} && ! cat /dev/zero > state/filler")
    state = Path(f"/proc/{pools.server.pid}/root{pools.bed.root}/state")
    host = pools.bed.host("submit")
    slot = 'MyType = "Machine"\nName = "s@h"\nMachine = "h"\nMyAddress = "<127.0.0.1:0>"\n'
    host.run("condor_advertise", "UPDATE_STARTD_AD", stdin=f'{slot}State = "Owner"\n')

    wait_for("the events to fail", lambda: "No space left" in pools.get("/").text)
    assert "state is full" in pools.get("/").text
    assert pools.fresh_metrics()["problems", "config", "critical"] == 1
    (state / "filler").unlink()
    wait_for("all to be well", lambda: "All is well" in pools.get("/").text)
    assert [record["slot"] for record in records(state / "events", "slot")] == ["s@h"]
    wait_for("the history", (state / "monitor/history.json").exists)
    assert "Traceback" not in pools.server.log.read_text()


def test_a_dead_second_frontend_is_critical_and_a_route_that_is_off_is_not(monitored):
    pools, route = monitored, monitored.policy["routes"][ROUTE]
    route["ce"] = f"127.0.0.1:{reserve_port()}"
    pools.install("schedd")
    pools.bed.run("cp", "-a", "state", "state2").check_returncode()
    first = pools.policy["frontend"]["entries"]
    second = pools.policy["frontend"]["entries"] = {"other": dict(first["tamu"])}
    pools.poolgate("frontend", "run", "--once", env={"POOLGATE_STATE_DIR": "state2"})
    died = time.time()
    pools.policy["frontend"]["entries"] = first
    frontend = pools.start_frontend()
    wait_for("its start", lambda: "Serving" in frontend.log.read_text())
    pools.policy["frontend"].update(entries=first | second, interval="1s", timeout="1s")

    def once_missed():
        status = pools.status()
        return (
            not status["daemons"]["frontend"]
            and status["entries"]["tamu"]["state"] == "ok"
            and status
        )

    status = wait_for("the second to be missed, and the first not", once_missed)
    assert status["entries"]["other"]["state"] == "unknown" and status["last_cycle"] <= died
    critical = {p["subject"] for p in status["problems"] if p["level"] == "critical"}
    assert critical == {"frontend", f"route {ROUTE}"}

    pools.configure(f"POOLGATE_ROUTE_{ROUTE}_ENABLED = false")
    status = pools.status()
    assert (status["routes"][ROUTE]["is_on"], status["routes"][ROUTE]["at_limit"]) == (False, [])
    assert f"route {ROUTE}" not in {problem["subject"] for problem in status["problems"]}
    assert re.search(rf"(?m)^{ROUTE} .* unreachable, off$", pools.poolgate("status").stdout)


def test_a_real_prometheus_scrapes_us_and_takes_the_rules_and_the_dashboard(monitored):
    pools, rules = monitored, PACKAGING / "prometheus-alerts.yaml"
    password = pools.bed.root / "password"
    password.touch(0o600)
    password.write_text(f"{PASSWORD}\n")
    pools.monitor["password_file"] = "password"
    pools.policy["lists"]["lpc-users"].update(refresh="1s", max_age="4s")
    pools.install()
    pools.start_server()
    promtool = program("promtool", "prometheus")
    subprocess.run([*promtool, "check", "rules", rules], check=True)
    text = pools.get("/metrics", auth=("any", PASSWORD)).text
    subprocess.run([*promtool, "check", "metrics"], input=text, text=True, check=True)

    scrape = {
        "job_name": "poolgate",
        "basic_auth": {"username": "prometheus", "password_file": str(password)},
        "static_configs": [{"targets": [pools.url.removeprefix("http://")]}],
    }
    timers = dict.fromkeys(("scrape_interval", "evaluation_interval"), "1s")
    config = {"global": timers, "rule_files": [str(rules)], "scrape_configs": [scrape]}
    (pools.bed.root / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{reserve_port()}"
    pools.start(
        *program("prometheus", "prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address={address}",
    )

    def query(expression):
        with suppress(requests.ConnectionError, requests.JSONDecodeError):
            url = f"http://{address}/api/v1/query"
            return requests.get(url, {"query": expression}, timeout=10).json()["data"]["result"]
        return None

    members = wait_for("a scrape", lambda: query('poolgate_list_members{list="lpc-users"}'))
    assert members[0]["value"][1] == "2"
    wait_for(
        "the alert", lambda: query('ALERTS{alertname="PoolgateListExpired", list="lpc-users"}')
    )
    dashboard = (PACKAGING / "grafana-dashboard.json").read_text()
    for panel in json.loads(dashboard)["panels"]:
        for target in panel["targets"]:
            assert query(target["expr"].replace("$instance", ".*")) is not None
    selectors = re.findall(r"poolgate_(\w+)({.*?})?", dashboard + rules.read_text())
    for name, selector in selectors:
        assert set(re.findall(r"(\w+)[=!]", selector)) <= {"instance", *METRICS[name][0]}


def test_markup_in_a_dn_shows_as_text(monitored):
    pools = monitored
    dn = "/DC=test/CN=<img src=x onerror=alert(1)><script>document.write(1)<b>Eve"
    mapfile = pools.bed.root / "grid-mapfile"
    mapfile.write_text(mapfile.read_text().replace(dn_of("bob"), dn))
    pools.install()
    job = pools.submit("bob")
    pools.start_server()

    page = Page(chromium(pools.bed.root, "--dump-dom", f"{pools.url}/explain?job={job.id}"))
    assert dn in page.text and "not listed" in page.text
    assert not {"img", "script"} & set(page.tags)
    refused = pools.get("/explain", params={"job": '"><img src=x>'})
    assert refused.status_code == 400 and "img" not in Page(refused.text).tags
    assert pools.get("/explain?job=999").status_code == 404


def test_a_costly_job_is_refused_and_the_page_lives_on(monitored):
    pools = monitored
    pools.install("schedd")
    router = pools.bed.host("submit")
    router.run("condor_off", "-fast", "-daemon", "job_router")  # it would evaluate the job too
    wait_for("the router to go", lambda: router.daemon_states().get("JOB_ROUTER") != "Alive")
    lines = [f"+{line}" for line in HUGE]
    costly, plain = (pools.submit("alice", "hold = true", *lines) for _ in range(2))
    edit = pools.bed.run("condor_qedit", costly.id, "DESIRED_Sites", "Huge", user="alice")
    assert edit.returncode == 0, edit.stderr
    pools.start_server()

    assert "cost too much" in requests.get(f"{pools.url}/explain?job={costly.id}", timeout=300).text
    assert pools.get(f"/explain?job={plain.id}").status_code == 200


def test_only_this_host_or_a_password_gets_the_page(monitored):
    pools = monitored
    pools.install("schedd")
    refusal = pools.poolgate("serve", "--listen", "0.0.0.0:11001", status=2)
    assert "monitor.password_file" in refusal.stderr
    pools.start_server()
    assert pools.get("/").status_code == 200
    for headers in ({"Host": "rebound.example.org"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert pools.get("/", headers=headers).status_code == 403

    for name in ("password", "client"):
        (pools.bed.root / name).touch(0o600)
        (pools.bed.root / name).write_text(f"\ufeff{PASSWORD}{name}\r\n")
    pools.policy["pyglidein"] = {"clients": {"a": {"secret_file": "client"}}}
    pools.start_server()
    # Only the choice of address: something else on this host may have the port.
    assert "127.0.0.1:11002" in pools.server.log.read_text()
    assert pools.get("/").status_code == 404
    pools.server.kill()
    pools.server.wait()
    pools.monitor["events"], apart = "events", f"127.0.0.1:{reserve_port()}"
    pools.start_server("--page-listen", apart)
    for path in ("/", "/metrics", "/explain?job=x"):  # a proxy may stand in front of the first
        assert pools.get(path).status_code == 404
        assert requests.get(f"http://{apart}{path}", timeout=60).status_code in (200, 400)
    assert (pools.bed.root / "events").is_dir()
    call = {"jsonrpc": "2.0", "method": "get_state", "id": 0}
    for address, status in ((pools.url, 200), (f"http://{apart}", 404)):
        url = f"{address}/jsonrpc?key={PASSWORD}client"
        assert requests.post(url, json=call, timeout=60).status_code == status
    pools.server.kill()
    pools.server.wait()
    both = ("--listen", apart, "--page-listen", apart)
    assert "cannot listen" in pools.poolgate("serve", *both, status=1).stderr

    pools.monitor["password_file"] = "password"
    pools.start_server()
    for path in ("/", "/metrics", "/explain?job=1"):
        for auth in (None, ("a", ""), ("a", f"{PASSWORD}client")):
            assert pools.get(path, auth=auth).status_code == 401
        assert pools.get(path, auth=("a", f"{PASSWORD}password")).status_code in (200, 404)


def test_many_viewers_cause_no_more_queries_than_one(monitored):
    pools = monitored
    pools.monitor["interval"] = "1h"
    pools.install()
    job = pools.submit("bob")
    spies, calls = pools.bed.root / "spies", pools.bed.root / "calls"
    spies.mkdir()
    for tool in ("condor_q", "condor_status", "condor_config_val"):
        real = f"{pools.bed.installation.tools}/{tool}"
        (spies / tool).write_text(f'#!/bin/sh\necho {tool} >>{calls}\nexec {real} "$@"\n')
        (spies / tool).chmod(0o755)
    pools.start_server(env={"PATH": f"{spies}:{pools.bed.environment('submit')['PATH']}"})
    paths = ["/", "/metrics", f"/explain?job={job.id}"]
    assert {pools.get(path).status_code for path in paths} == {200}
    statuses = [pools.get(f"/explain?job={number}").status_code for number in range(100, 135)]
    assert statuses == [404] * 29 + [429] * 6
    by_one = calls.read_text()
    assert "condor_q" in by_one

    with ThreadPoolExecutor(12) as threads, ExitStack() as idle:
        for _ in range(150):
            port = int(pools.url.rpartition(":")[2])
            idle.enter_context(socket.create_connection(("127.0.0.1", port)))
        assert requests.get(pools.url, timeout=IDLE_SECONDS - 5).ok
        assert {reply.status_code for reply in threads.map(pools.get, paths * 100)} == {200}
    assert calls.read_text() == by_one


def records(folder, event):
    texts = (path.read_text() for path in folder.glob("*.jsonl"))
    found = (json.loads(line) for text in texts for line in text.split("\n")[:-1])
    return [record for record in found if record["event"] == event]


def test_the_readers_write_a_pilots_life_its_use_and_its_hosts_power(monitored):
    pools, events, port = monitored, monitored.bed.root / "events", reserve_port()
    (pools.bed.root / "bmc-password").write_text("\ufeffbmc-secret\r\n")
    rule = {"user": "monitor", "password_file": "bmc-password", "port": port}
    workers = {"folder": str(pools.gates), "interval": "1s", "interfaces": {"local": "127.*"}}
    pools.monitor.update(
        events="events", flags="PoolgateDraining", workers=workers | {"sums": {"all": "local"}}
    )
    pools.entry.update(background={"mode": "always"}, benchmark_after="1s")
    pools.install()
    spin = (
        "executable = /bin/sh",
        "transfer_executable = false",
        "arguments = \"-c 'while :; do :; done'\"",
    )
    pools.job("bob", *spin, "+PoolgateBackground = true")
    pools.gated_job("bob", "job", "request_cpus = 2")
    pools.start_frontend()
    pools.wait_started("job")
    pools.monitor["power"] = [rule | {"hosts": pools.slots("Machine")[0][0], "bmc": "127.0.0.1"}]
    pools.start(sys.executable, Path(__file__).with_name("bmc.py"), str(port))
    ipmitool = pools.bed.root / "ipmitool"
    ipmitool.write_text(f'#!/bin/sh\nexec {shlex.join(program("ipmitool", "ipmitool"))} "$@"\n')
    ipmitool.chmod(0o755)
    pools.start_server(env={"PATH": f"{pools.bed.root}:{pools.bed.environment('submit')['PATH']}"})

    def wait_for_record(folder, event, test):
        wait_for(f"a {event} record", lambda: any(map(test, records(folder, event))))

    wait_for_record(events, "power", lambda r: (r.get("watts"), r.get("max_watts")) == (213, 300))
    wait_for_record(events, "slot", lambda r: r["to"] == "Claimed/Busy")
    wait_for_record(events, "cores", lambda r: (r["group"], r["cores"]) == ("<none>", 3))
    wait_for_record(pools.gates, "cpu", lambda r: r["background"] and r["cores"] > 0)
    wait_for_record(
        pools.gates, "cpu", lambda r: (r["slot"], r["background"]) == ("slot1_1", False)
    )
    wait_for_record(pools.gates, "traffic", lambda r: r.get("sum") == "all" and r["rx_bytes"] > 0)
    speed = wait_for("the benchmark", lambda: pools.status()["pilots"]["tamu"]["speed"], 240)
    assert speed["mean"] > 100

    pools.poolgate("frontend", "drain", "tamu")
    wait_for_record(events, "flag", lambda r: (r["from"], r["to"]) == ("false", "true"))
    (pools.gates / "job").touch()
    wait_for_record(events, "phase", lambda r: r["to"] == "dead")
    assert [r["to"] for r in records(events, "phase")] == ["alive", "draining", "dead"]
    assert "bmc-secret" not in pools.server.log.read_text()


def test_a_policy_with_routes_alone_shows_no_unknown_pilots(monitored):
    pools = monitored
    pools.install()
    del pools.policy["frontend"]
    pools.save_policy()
    assert pools.status()["daemons"]["collector"]
    assert "any entry" not in pools.bed.run("poolgate", "status").stdout


def test_a_gateway_shows_its_institutions(gateway):
    shared, gateway.policy = gateway.policy, {k: gateway.policy[k] for k in ("lists", "gateway")}
    assert "role gateway: is not installed" in gateway.admin("status", "--check", status=2).stdout
    gateway.policy = shared
    gateway.install()
    wait_for("the limits' first run", lambda: warden.last_run(gateway.bed.host("gateway")))
    status = json.loads(gateway.poolgate("status", "--json", pool="gateway").stdout)
    ((_, institution),) = status["institutions"].items()
    assert institution["jobs"] == {"idle": 0, "running": 0, "held": 0}
    assert institution["max_running"] > 0
    assert status["level"] == "ok", status["problems"]
    gateway.poolgate("status", "--check")
    gateway.bed.run("condor_off", "-schedd", pool="gateway")
    said = lambda: gateway.bed.run("poolgate", "status", "--check").stdout  # noqa: E731
    wait_for("the institute to notice", lambda: "CRITICAL: gateway: " in said())


def test_a_worker_that_shares_the_policy_is_judged_as_a_worker(monitored):
    pools = monitored
    pools.poolgate("install", "--role", "startd", pool="site")
    (pools.bed.pools["site"].folder / "config.d/10.conf").write_text("DAEMON_LIST = MASTER STARTD")
    said = lambda: pools.bed.run("poolgate", "status", "--check", pool="site").stdout  # noqa: E731
    wait_for("all to be well", lambda: said() == "OK: all is well\n")
    pools.bed.run("condor_off", "-fast", "-startd", pool="site")
    wait_for("the startd to go", lambda: said().startswith("CRITICAL: startd"))


def test_entries_show_their_limits_links_and_credentials_but_tell_the_pool_no_names(pilots):
    pilots.policy["frontend"]["links"] = {"thin": {"min_io_jobs": 3}}
    pilots.entry.update(link="thin", credential={"token": "soon.token"})
    claims = json.dumps({"iat": 0, "exp": time.time() + 3600}).encode()
    (pilots.bed.root / "soon.token").write_bytes(b"a." + urlsafe_b64encode(claims) + b".b")
    pilots.install()
    pilots.poolgate("frontend", "downtime", "tamu", "--reason", "ask Alice")
    pilots.cycle()

    status = json.loads(pilots.poolgate("status", "--json").stdout)
    assert status["links"]["thin"]["limit"] == 3
    assert status["entries"]["tamu"]["detail"] == "ask Alice"
    said = pilots.poolgate("status", "--check", status=1).stdout
    assert said.startswith("WARNING: entry tamu: expires at")
    ad = pilots.bed.run("condor_status", "-subsystem", "PoolgateCycle", "-af", "Summary").stdout
    assert b"downtime" in b64decode(ad) and b"Alice" not in b64decode(ad)
