"""The how-to pages, followed on real pools. A walk fails if it leaves out an example."""

import configparser
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import requests

from poolgate.testbed.accounts import dn_of
from poolgate.testbed.ports import reserve_port
from poolgate.testbed.testbed import DESCRIPTION, Testbed
from poolgate.waiting import wait_for
from tests.e2e.programs import program
from tests.e2e.reader import POLICY, Reader
from tests.manual import CHECKOUT, examples

WALKED = []


def follows(*places):
    def mark(test):
        WALKED.extend(places)
        test.places = places
        return test

    return mark


@pytest.fixture
def places(request):
    return request.function.places


def assert_all_followed(reader):
    assert not reader.left, f"no step follows {', '.join(map(str, reader.left))}"


def reader_of(pools, places):
    bed = pools.bed
    reader, ce = Reader(bed.root, bed.run, places), bed.pools["ce"]
    reader.stand_ins = {
        '"ce.example.org:9619"': f'"{ce.address}", schedd: {ce.schedd}',
        "https://users.example.org/lpc.txt": f"http://127.0.0.1:{bed.web_port}/users.txt",
        "/DC=org/DC=example/CN=Jo Smith": dn_of("alice"),
        "CN=Jo Smith,DC=example,DC=org": "CN=Alice,OU=People,DC=poolgate,DC=test",
        "jo": "alice",
    }
    reader.env["POOLGATE_CONFIG"] = str(reader.path(POLICY))
    return reader


def exec_start(unit):
    return re.search(r"(?m)^ExecStart=(.+)", unit.read_text())[1]


def serve(pools, reader, command, options=""):
    """On a free port, which then stands for the usual one."""
    address = reader.stand_ins["127.0.0.1:11001"] = f"127.0.0.1:{reserve_port()}"
    words = f"{command.partition('#')[0]} --listen {address} {options}"
    server = pools.start("bash", "-c", words, env=reader.env)
    wait_for("the server", lambda: "Serving" in server.log.read_text() or server.poll() is not None)
    assert server.poll() is None, server.log.read_text()
    return address


@pytest.fixture
def newcomer(root, places):
    """A reader with nothing but poolgate, who makes the testbed."""
    with tempfile.TemporaryDirectory(prefix="poolgate-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        ours = {
            "POOLGATE_TESTBED": f"{folder}/bed",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }

        def shell(*words, env):
            options = {"cwd": folder, "env": os.environ | ours | env, "timeout": 300}
            return subprocess.run(words, capture_output=True, text=True, check=False, **options)

        try:
            yield Reader(folder, shell, places)
        finally:
            if (folder / "bed" / DESCRIPTION).exists():
                Testbed(folder / "bed").stop()


@follows("testbed.md")
def test_trying_the_testbed(newcomer):
    newcomer.run("testbed.md", until="condor_submit")
    schedd = Testbed(newcomer.root / "bed").host("submit")
    wait_for("the router", lambda: schedd.has_job("RoutedFromJobId isnt undefined"))
    assert "route lpc (T3_US_FNALLPC): routed" in newcomer.run("testbed.md", until="explain")
    assert "Total for all users" in newcomer.run("testbed.md")
    assert not (newcomer.root / "bed").exists()
    assert_all_followed(newcomer)


@follows("campaigns.md")
def test_a_campaigns_user(newcomer):
    said = newcomer.run("campaigns.md", until="events.txt")
    home = newcomer.root / "bed/home/alice"
    events = (home / "campaign/events.txt").read_text().splitlines()
    assert [int(line.split()[0]) for line in events] == list(range(1000))
    assert said.splitlines()[-3:] == events[:3]

    # The page's own campaign, which is the example cut down.
    [example] = (each for each in examples("campaign") if each.is_in("campaigns.md"))
    (home / "campaign.yaml").write_text(example.text)
    (home / "campaign.yaml").chmod(0o644)
    dry_run = "cp campaign/*.py . && poolgate campaign run --dry-run"
    said = newcomer.bash(f"poolgate testbed run --user alice -- sh -c '{dry_run}'")
    assert [line.split()[-1] for line in said.splitlines()[1:]] == ["4", "4", "1"]
    newcomer.run("campaigns.md")
    assert_all_followed(newcomer)


@follows("README.md", "install.md", "lists.md", "routing.md", "monitoring.md")
def test_the_admin_of_a_schedd_and_a_ce(monitored, places):
    pools, reader = monitored, reader_of(monitored, places)
    bed, policy_file = pools.bed, reader.path(POLICY)
    on_path = reader.path("/usr/local/bin/poolgate")
    path = f"{on_path.parent}:{bed.environment('submit')['PATH']}"
    reader.env["PATH"] = path
    shutil.copy(bed.root / "grid-mapfile", reader.path("/etc/grid-security/grid-mapfile"))

    def start_from(place):
        reader.run(place, until="poolgate init", **in_the_clone)
        assert "routes:" in policy_file.read_text()
        reader.edit(reader.example("README.md"))

    # The README's short way. pip needs its own settings and cache, so it gets the real home.
    in_the_clone = {"first": f"cd {CHECKOUT}", "env": {"HOME": str(Path.home())}}
    start_from("README.md")
    assert reader.bash("command -v poolgate").strip() == str(on_path)
    assert "the schedd role is live" in reader.run("README.md", until="poolgate install")
    outsider = pools.submit("bob")
    reader.stand_ins["1234.0"] = outsider.id
    assert "not listed" in reader.run("README.md", status=1)
    reader.run("routing.md#what-a-route-takes", status=1)

    # The long way, over the same venv.
    reader.run("install.md#uninstall")
    assert not list(bed.root.glob("submit/config.d/*poolgate*"))
    on_path.unlink()
    policy_file.unlink()
    reader.run("install.md#the-program", **in_the_clone)
    start_from("install.md#a-schedd")
    said = reader.run("install.md#a-schedd")
    assert re.search(r"(?s)is valid.*would write.*the schedd role is live.*OK: all is well", said)
    reader.edit(reader.example("install.md#a-ce"))
    assert "the ce role is live" in reader.run("install.md#a-ce")
    job = pools.submit("alice")

    completion = reader.path("/etc/bash_completion.d/poolgate")
    (bed.root / ".config/fish/completions").mkdir(parents=True)
    reader.run("install.md#shell-completion")
    assert "poolgate" in reader.bash(f"source {completion}; complete -p poolgate")

    reader.run("install.md#config-management")
    rendered = {each.name: each.read_text() for each in bed.root.glob("build/condor/config.d/*")}
    installed = bed.root.glob("submit/config.d/*poolgate*")
    assert rendered and rendered == {each.name: each.read_text() for each in installed}

    # As a stranger with a valid certificate, whom only an exclusive CE tells why.
    reader.edit({"ce": {"exclusive": True}})
    reader.bash("poolgate install --role ce")
    assert reader.text("routing.md#the-ce", "text").strip() in pools.ce_account("dave")

    # It may have run already; its output, below, says where.
    wait_for("the job to be routed", lambda: pools.copy_of(job) or not job.values("JobStatus"))
    pools.configure(reader.text("routing.md#knobs", "condor"))
    explain = "poolgate explain --submit-file hello.sub"
    assert "route off" in reader.bash(explain, user="alice", status=1)
    pools.configure("POOLGATE_ROUTE_lpc_ENABLED = true")

    follow_the_lists(pools, reader)
    assert job.wait_for_output() == "hello from siteusers"
    wait_for("the job to leave the queue", lambda: not job.values("JobStatus"))
    follow_the_monitoring(pools, reader)
    assert_all_followed(reader)


def follow_the_lists(pools, reader):
    www = pools.bed.www
    pools.serve(dn_of("alice"), dn_of("dave"))
    assert f"+ {dn_of('dave')}" in reader.run("lists.md#lists", until="--dry-run")
    assert dn_of("dave") not in reader.bash("poolgate lists show lpc-users")
    assert reader.run("lists.md#lists").splitlines()[-3:] == [dn_of("alice"), dn_of("dave"), "yes"]

    reader.edit({"lists": {"lpc-users": {"public_key": str(www / "public.pem")}}})
    rsa = "openssl genrsa -out key.pem; openssl pkey -in key.pem -pubout -out public.pem"
    for person, keys, signing in (("carol", "", "pkeyutl"), ("crab", rsa, "dgst")):
        pools.serve(dn_of("alice"), dn_of(person))
        reader.run("lists.md#sources", until=signing, first=f"cd {www}; {keys}")
        assert f"+ {dn_of(person)}" in reader.bash("poolgate lists refresh lpc-users")

    # The timer's command and then cron's, with a bare environment. A changed local file is due.
    unit = reader.path("/etc/systemd/system/poolgate-refresh.service")
    timer = f"*/5 * * * * root {exec_start(unit)}"
    reader.bash("poolgate install --role schedd --schedule cron")
    cron = reader.path("/etc/cron.d/poolgate").read_text().splitlines()[-1]
    for name, line in (("timer", timer), ("cron", cron)):
        pools.append(reader.path("/etc/grid-security/grid-mapfile"), f'"/DC=test/CN={name}" {name}')
        done = reader.as_cron(line)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        assert f"/DC=test/CN={name}" in reader.bash("poolgate lists show people")


def follow_the_monitoring(pools, reader):
    (pools.bed.www / "users.txt").unlink()
    reader.bash("poolgate lists refresh", status=1)
    reader.run("monitoring.md#monitoring")
    assert "HTTP 404" in reader.run_inline("monitoring.md", "poolgate status --check", status=1)

    reader.run("monitoring.md#access")
    reader.edit(reader.example("monitoring.md#access"))
    command = reader.text("monitoring.md#the-page")
    unit = CHECKOUT / "packaging/poolgate-serve.service"
    assert exec_start(unit) == f"/opt/poolgate/bin/{command.partition('#')[0].strip()}"
    url = f"http://{serve(pools, reader, command)}/"
    password = reader.path("/etc/poolgate/monitor.password").read_text().strip()
    assert requests.get(url, timeout=60).status_code == 401
    wait_for(
        "the page",
        lambda: "T3_US_FNALLPC" in requests.get(url, auth=("", password), timeout=60).text,
    )

    rules = reader.path("/etc/prometheus/poolgate-alerts.yaml")
    shutil.copy(CHECKOUT / "packaging/prometheus-alerts.yaml", rules)
    config = rules.with_name("prometheus.yml")
    config.write_text(reader.text("monitoring.md#prometheus", "prometheus"))
    subprocess.run([*program("promtool", "prometheus"), "check", "config", config], check=True)


@follows("frontend.md", "pilots.md", "background.md", "borrowed.md", "network.md", "pyglidein.md")
def test_the_admin_of_a_frontend(pilots, places):
    pools, reader = pilots, reader_of(pilots, places)
    bed = pools.bed
    reader.stand_ins |= {
        "account: poolgate": "account: frontend",
        "-o poolgate": "-o frontend",
        "emmy": "tamu",
        "hlt": "tamu",
    }
    reader.pretend_installed()
    shutil.copy(bed.accounts.home("frontend") / "pilot.token", bed.root)
    unit = reader.path("/etc/systemd/system/poolgate-frontend.service")
    # The site's CE admits the credential, and its workers have HTCondor in a folder of its own.
    for source in pools.policy["lists"].values():
        source["source"] = str(bed.root / source["source"])
    reader.edit({key: pools.policy[key] for key in ("lists", "identity", "ce")})
    reader.edit(reader.example("frontend.md#set-up"))
    entry = {key: pools.entry[key] for key in ("htcondor_dir", "warm_up")}
    reader.edit({"frontend": {"interval": "1s", "entries": {"tamu": entry}}})
    reader.bash("poolgate install --role ce")

    said = reader.run("frontend.md#set-up")
    assert "is valid" in said and "warning" not in said
    follow_pilots_by_hand(pools, reader)
    job = pools.job("bob", "queue 12")
    reader.run("frontend.md#the-plan")
    frontend = pools.start(*reader.local(exec_start(unit)).split(), env=reader.env)
    assert job.wait_for_output() == "hello from sitepilot"

    assert "no pilot is left" in reader.run("borrowed.md#draining", until="--wait")
    wait_for("the site to be clear", lambda: not pools.pilots("ClusterId", where="JobStatus <= 2"))
    frontend.terminate()
    assert frontend.wait(60) == 0
    assert "gets pilots again" in reader.run("borrowed.md#draining")
    reader.edit(reader.example("background.md"))
    assert reader.run("background.md#switches").split()[-3:] == ["tamu", "off", "drain"]

    reader.edit(reader.example("network.md"))
    reader.run_inline("network.md", "poolgate install --role schedd")
    # These stand for the places that a real host's programs know by themselves.
    names = ("CONDOR_CONFIG", "POOLGATE_CE_CONFIG", "POOLGATE_STATE_DIR", "PATH")
    usual = {name: bed.environment("submit")[name] for name in names}
    done = reader.as_cron(reader.text("network.md", "crontab"), **usual)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert (bed.root / "state/tags/evidence.sqlite").exists()

    follow_pyglidein(pools, reader)
    assert_all_followed(reader)


def follow_pilots_by_hand(pools, reader):
    reader.path("/var/lib/poolgate/htcondor.tar.gz")
    reader.run("pilots.md#pilots")
    assert reader.bash(
        reader.local("tar -tf /var/lib/poolgate/htcondor.tar.gz | grep condor_master")
    )

    reader.run("pilots.md#by-hand", until="pilot token")
    hand_over(pools, "alice.token")
    job = pools.job("alice")
    pilot = pools.start(
        "bash", "-c", reader.text("pilots.md#by-hand"), user="alice", env=reader.env
    )
    assert job.wait_for_output() == "hello from alice"
    pilot.terminate()
    assert pilot.wait(60) == 0
    assert dn_of("alice") in reader.run("pilots.md#static-workers")


def hand_over(pools, name):
    assert (pools.bed.root / name).stat().st_mode & 0o077 == 0, f"others can read {name}"
    moved = shutil.move(pools.bed.root / name, pools.bed.accounts.home("alice"))
    pools.bed.accounts.give(moved, "alice")


def follow_pyglidein(pools, reader):
    clients = reader.example("pyglidein.md")
    del clients["pyglidein"]["clients"]["desy"]
    reader.edit(clients)
    reader.run("pyglidein.md", until="openssl")
    pools.submit("carol", "request_cpus = 3", "queue 5")
    page = f"--page-listen 127.0.0.1:{reserve_port()}"
    address = serve(pools, reader, reader.text("pyglidein.md"), page)
    reader.stand_ins |= {
        "https://poolgate.example.org": f"http://{address}",
        "THE_SECRET": reader.path("/etc/poolgate/madison.secret").read_text().strip(),
    }
    client = configparser.ConfigParser(interpolation=None)
    client.read_string(reader.text("pyglidein.md", "ini"))
    call = {"jsonrpc": "2.0", "method": "get_state", "params": {}, "id": 0}
    offer = requests.post(client["Glidein"]["address"], json=call, timeout=60).json()["result"]
    assert (3, 5) in [(row["cpus"], row["count"]) for row in offer]


@follows("gateway.md", "overflow.md")
def test_two_admins_and_a_user_who_overflows(gateway, places):
    pools, reader = gateway, reader_of(gateway, places)
    bed, home = pools.bed, pools.bed.accounts.home("alice")
    reader.stand_ins |= {
        "https://crc.example.edu/overflow-users.txt": f"http://127.0.0.1:{bed.web_port}/users.txt",
        "gateway: connect.example.org": f"gateway: {bed.pools['gateway'].schedd}",
        "connect.example.org": bed.pools["gateway"].domain,
        "cm.example.org:9618": bed.pools["site"].address,
    }
    pools.serve("alice")
    reader.edit(reader.example("gateway.md#the-gateways-admin"))
    reader.edit(reader.example("gateway.md#the-institutes-admin"))
    reader.edit({"gateway": {"interval": "1s"}, "overflow": {"interval": "1s"}})
    reader.run("gateway.md#the-gateways-admin", pool="gateway")
    reader.run("gateway.md#the-institutes-admin")
    for name in ("alice.token", "alice.gateway"):
        hand_over(pools, name)

    said = reader.run("overflow.md#1-get-two-tokens", user="alice")
    assert {line.split()[0] for line in said.splitlines()} == {"ok"}
    (home / "data.root").touch(0o644)
    job = pools.submit("alice", reader.text("overflow.md#2-mark-your-jobs", "condor"), "queue 8")
    reader.run("overflow.md#3-run-it", user="alice")
    assert job.output.read_text().startswith("hello from")
    assert not job.values("JobStatus", where="JobStatus != 4")

    admin = {"pool": "gateway"}
    assert "notre-dame" in reader.bash("poolgate gateway report", **admin)
    reader.run_inline("gateway.md", "poolgate gateway stop jo", **admin)
    assert "stopped" in reader.bash("poolgate overflow check", user="alice", status=1)
    reader.run_inline("gateway.md", "poolgate gateway resume jo", **admin)
    assert "FAIL" not in reader.bash("poolgate overflow check", user="alice")
    assert_all_followed(reader)
