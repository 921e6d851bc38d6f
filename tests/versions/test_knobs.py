"""Each HTCondor knows every knob and submit command that poolgate writes."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import yaml

from poolgate.campaigns.dag import DAG, write_dag
from poolgate.campaigns.node import Node
from poolgate.campaigns.plan import Plan
from poolgate.condor.expressions import parses
from poolgate.condor.host import Host, split_list
from poolgate.deploy.conflicts import conflicts
from poolgate.deploy.render import drop_ins, role_files
from poolgate.deploy.roles import DROP_INS, ROLES
from poolgate.frontend.backends.condor import CeBackend, ScheddBackend
from poolgate.frontend.backends.interface import Batch, Context
from poolgate.policy.schema import Policy
from poolgate.site_lists.people import People
from poolgate.startd_hooks.specs import pilot_spec
from poolgate.startd_hooks.worker import config
from poolgate.startd_hooks.worker.life import Life
from tests.versions.builds import install

# A name that HTCondor puts together stands or falls with this part of it.
COMPOSED = {
    r"(?:STARTD|SCHEDD)(_ATTRS)": "%s{}",
    r"\w+(_CLASSAD_USER_MAP_NAMES)": "{}",
    r"(CLASSAD_USER_MAPFILE_|JOB_ROUTER_ROUTE_|JOB_ROUTER_TRANSFORM_)POOLGATE\w*": "{}",
    r"(SYSTEM_PERIODIC_REMOVE)_(?:NAMES|POOLGATE\w*)": "{}",
    r"SEC_(?:DEFAULT|CLIENT|WRITE)(_\w+)": "SEC_%s{}",
    r"ALLOW_(ADVERTISE_\w+)": "{}",
}
# Only a daemon reads these, and the table of parameters leaves them out. They are in the source
# of 23.0.27, 24.0.10 and 25.13.2.
IN_DAEMONS_ONLY = r"""(?x)
    GRIDMANAGER_JOB_PROBE_INTERVAL | NEGOTIATOR_(CYCLE_DELAY|SUBMITTER_CONSTRAINT)
    | JOB_TRANSFORM_(NAMES|POOLGATE\w*) | SUBMIT_REQUIREMENT_POOLGATE\w*
    | START_VANILLA_UNIVERSE | WALL_CLOCK_CKPT_INTERVAL | STARTER_UPDATE_INTERVAL_MAX
    | MACHINE_RESOURCE_POOLGATEIO | NUM_SLOTS_TYPE_\d | SLOT_TYPE_\d(_PARTITIONABLE)?
    | SLOT\d_EXECUTE | STARTD_CRON_(JOBLIST|POOLGATE_(ARGS|EXECUTABLE|PERIOD))
"""
TOO_NEW = {"23.0": {"STARTD_DETECT_GPUS"}}  # it turns off what that version does not do


def policy_in(folder, **of_ce):
    size = {"site": "A", "gpus": 1, "cpus": 4}
    ce = {"type": "ce", "ce": "127.0.0.1:9619"}
    entries = {
        "borrowed": size
        | {"backend": {"type": "schedd"}, "suspendable": "24h", "link": "wan", "background": {}},
        "contained": size
        | {"backend": ce, "container": {"image": "/i.sif"}, "credential": {"token": "token"}},
    }
    priority = {"allow": "users", "account": "local", "accounting_group": "group_local"}
    sections = {
        "state_dir": "state",
        "low_latency": "true",
        "lists": {"people": {"source": "-", "format": "grid-mapfile"}, "users": {"source": "-"}},
        "identity": {"accounts": "people"},
        "routes": {"r": {"site": "A", "allow": "users", "ce": "127.0.0.1:9619"}},
        "tags": {},
        "flocking": {"caf": {"pool": "caf.test:9618", "allow": "users", "schedds": "a@b"}},
        "gateway": {"institutions": {"n-d": {"allow": "users"}}},
        "ce": {"allow": "users", "priority": priority, **(of_ce or {"shared_account": "pilot"})},
        "frontend": {"entries": entries, "links": {"wan": {}}},
    }
    return Policy.model_validate(sections, context={"folder": folder})


def role_config(folder, role, **of_ce):
    stands_for = {"central-manager": "caf", "startd": "borrowed"}.get(role)
    parts = drop_ins(policy_in(folder, **of_ce), folder / "policy", role, stands_for)
    assert set(parts) == set(DROP_INS[role].values()), "the policy above misses a drop-in"
    return "".join(part.text for part in parts.values())


def pilot_config(folder, name):
    policy = policy_in(folder)
    spec = pilot_spec(policy, name, policy.entry(name), "127.0.0.1:1", People(policy, {}, "d"), [])
    spec.is_steered, spec.warm_up = True, 1
    start = config.start_config(spec, "p", Life(spec), None)
    return config.base_config(spec, "p", folder, Path("/usr")) + start + config.IN_CONTAINER


def campaign_in(folder):
    """The folder of its DAG, with a job ready."""
    (folder / "input").touch()
    step = {"command": "true", "outputs": "file:///made", "inputs": "input", "sites": "A"}
    step |= {"gpus": 1, "disk": "1GB", "time": "1h", "kind": "io"}
    steps = {"a": step, "b": {"command": "true", "outputs": "b", "needs": "a"}}
    (folder / "c.yaml").write_text(yaml.safe_dump({"steps": steps}))
    run = write_dag(Plan(folder / "c.yaml"), policy_in(folder), None)
    assert Node(run, 0).pre() == 0
    return run


CONFIGS = {
    **{role: lambda folder, role=role: role_config(folder, role) for role in ROLES},
    "ce with idtokens": lambda folder: role_config(
        folder, "ce", accounts="people", credentials=["proxy", "idtoken"]
    ),
    "pilot": lambda folder: pilot_config(folder, "borrowed"),
    "contained pilot": lambda folder: pilot_config(folder, "contained"),
    "dagman": lambda folder: (campaign_in(folder) / "dagman.conf").read_text(),
}


@cache
def words_of(version):
    """The strings of the build's programs. Its library has the table of parameters."""
    prefix = install(version)
    patterns = ("lib/libcondor_utils*.so", "libexec/condor/condor_job_router", "bin/condor_dagman")
    content = b"".join(path.read_bytes() for each in patterns for path in prefix.glob(each))
    return b"\0".join(set(re.findall(rb"[\w%]{3,}(?=\0)", content))).upper().decode() + "\0"


def unknown_knobs(version, text):
    text = re.sub(r"(?ms)@=end$.*?^@end$|\\\n.*?$(?<!\\)", "=", text)
    names = {name.upper() for name in re.findall(r"(?m)^ *(?:\w+\.)?(\w+) *=", text)}
    advertised = " ".join(re.findall(r"(?m)^(?:STARTD|SCHEDD)_ATTRS = (.*)", text.upper()))

    def is_known(name):
        for pattern, spelling in COMPOSED.items():
            if found := re.fullmatch(pattern, name):
                return f"{spelling.format(found[1]).upper()}\0" in words_of(version)
        return f"{name}\0" in words_of(version) or re.fullmatch(IN_DAEMONS_ONLY, name)

    theirs = names - set(split_list(advertised)) - TOO_NEW.get(version, set())
    return {name for name in theirs if not name.startswith("POOLGATE_") and not is_known(name)}


@pytest.mark.parametrize("name", CONFIGS)
def test_every_knob_is_known(version, name, tmp_path):
    text = CONFIGS[name](tmp_path)
    slips = "UPDATE_INTERVALL = 1\nSCHEDD.SEC_WRITE_SESSION_LENGTH = 1\n"
    assert unknown_knobs(version, text + slips) == {"UPDATE_INTERVALL", "SEC_WRITE_SESSION_LENGTH"}


@pytest.mark.parametrize("name", CONFIGS)
def test_the_config_is_read_and_expands_whole(other, name, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.executable", "/opt/poolgate-1+2/bin/python")
    (path := tmp_path / "condor_config").write_text(text := CONFIGS[name](tmp_path))
    done = other.with_config(path).attempt("condor_config_val", "-dump", "-expand")
    assert (done.returncode, done.stderr) == (0, "")
    knobs = dict(re.findall(r"(?m)^([\w.]+) = (.*)", done.stdout))
    ours = {k: v for k, v in knobs.items() if re.search(rf"(?mi)^ *{re.escape(k)} =", text)}
    assert ours and not {k: v for k, v in ours.items() if "$(" in v}
    expressions = r"(?i)START(_VANILLA_UNIVERSE)?|.*_CONSTRAINT|.*Time|Poolgate[a-z]+"
    assert not {k: v for k, v in ours.items() if re.fullmatch(expressions, k) and not parses(v)}


@pytest.mark.parametrize("role", ["schedd", "gateway", "central-manager"])
def test_no_default_of_htcondors_stands_in_the_way_of_install(other, role, tmp_path):
    (folder := tmp_path / "config.d").mkdir()
    (path := tmp_path / "condor_config").write_text(f"LOCAL_CONFIG_DIR = {folder}\n")
    policy = policy_in(tmp_path)
    files = role_files(policy, tmp_path / "policy", role, folder, None)
    assert conflicts(policy, role, other.with_config(path), files) == []


def dry_submit(host, description):
    """The job's ad. condor_submit warns of each command that it does not know."""
    done = host.attempt("condor_submit", "-dry-run", "-", "-", stdin=f"slip = 1\n{description}")
    assert done.returncode == 0, done.stderr
    assert re.findall(r"the line '(\S+) =", done.stderr) == ["slip"], done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "backend"), [("borrowed", ScheddBackend), ("contained", CeBackend)]
)
def test_a_pilots_submit_commands_are_known(other, name, backend, tmp_path):
    for file in ("pilot.pyz", "pilot.json", "token"):
        (tmp_path / file).write_text("x")
    entry, said = policy_in(tmp_path).entry(name), []

    class Dry(Host):
        def run(self, tool, *arguments, stdin=""):
            said.append(dry_submit(other, stdin))

    files = ["pilot.pyz", "pilot.json"]
    batch = Batch(["b-0"], None, entry, entry.credential, tmp_path, files, files)
    backend(entry.backend, Context("tag", name, Dry(), tmp_path)).submit(batch)
    assert 'PoolgatePilot="b-0"' in said[0] and "RequestGPUs=1" in said[0]


def test_a_campaigns_dag_and_submit_commands_are_known(other, tmp_path):
    run = campaign_in(tmp_path)
    host = replace(other, folder=run)
    assert "TransferOutputRemaps=" in dry_submit(host, (run / "jobs/0/job.sub").read_text())
    host.run("condor_submit_dag", "-no_submit", "-notification", "never", "-append", "+A = 1", DAG)
    assert "+A = 1" in (run / f"{DAG}.condor.sub").read_text()
