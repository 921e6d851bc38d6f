import random
import sqlite3
import time

import pytest

from poolgate.condor.history import Cursor
from poolgate.errors import PoolgateError
from poolgate.policy.network import Tags
from poolgate.router.tags.evidence import added, judge
from poolgate.router.tags.learn import absorb
from poolgate.router.tags.store import open_evidence

NOW, HOUR = time.time(), 3600
SPELLS = {"thin": [[NOW - 50 * HOUR, NOW - 40 * HOUR]]}
NUMBERS = ("JobCurrentStartDate", "CompletionDate", "RemoteUserCpu", "RequestCpus", "NetworkIn")
THIN, STARVED = {"link": "thin"}, {"link": "thin", "ago": 42}


def runs(efficiency, count=30, link="", ago=1, hours=2, megabytes_a_cpu_second=None):
    rng = random.Random(efficiency)
    for _ in range(count):
        end, cpu = NOW - ago * HOUR, efficiency * rng.uniform(0.95, 1.05) * hours * HOUR
        read = -1 if megabytes_a_cpu_second is None else cpu * megabytes_a_cpu_second
        job = {"JobStatus": 4, "JobUniverse": 5, "User": '"u"', "Cmd": '"c"', "Iwd": '"i"'}
        job |= dict(zip(NUMBERS, (end - hours * HOUR, end, cpu, 1, read), strict=True))
        job["MachineAttrPoolgateLink0"] = f'"{link}"' if link else "undefined"
        yield {name.encode(): str(value).encode() for name, value in job.items()}


def evidence_of(tmp_path, *groups):
    with open_evidence(tmp_path, create=True) as evidence:
        absorb(Tags(), evidence, (row for group in groups for row in group), SPELLS)
        evidence.commit(Cursor())
        return dict(evidence.workflows(1)).get("u c i")


@pytest.mark.parametrize(
    ("tag", "groups"),
    [
        ("io", [runs(0.9), runs(0.4, **THIN)]),
        ("io", [runs(0.9, **THIN), runs(0.5, **STARVED)]),
        ("io", [runs(0.9, megabytes_a_cpu_second=3)]),
        ("io", [runs(0.05, megabytes_a_cpu_second=3, **THIN)]),
        ("cpu", [runs(0.95, **STARVED)]),
        ("cpu", [runs(0.5), runs(0.5, **STARVED)]),
        ("cpu", [runs(0.95, megabytes_a_cpu_second=0.1)]),
        ("cpu", [runs(0.001, megabytes_a_cpu_second=5)]),  # it sleeps, and reads next to nothing
        ("unknown", [runs(0.95)]),
        ("unknown", [runs(0.95), runs(0.93, **THIN)]),  # the link was never short
        ("unknown", [runs(0.01), runs(0.004, **STARVED)]),
        ("unknown", [runs(0.3, **STARVED)]),
        ("unknown", [runs(0.4), runs(0.9, **THIN)]),
        ("unknown", [runs(0.9), runs(0.4, count=9, **THIN)]),
        ("unknown", [runs(0.9), runs(0.1, hours=0.2, **THIN)]),
        ("unknown", [runs(0.9), runs(0.4, ago=32 * 24, **THIN)]),
    ],
)
def test_what_the_evidence_says(tmp_path, tag, groups):
    assert judge(evidence_of(tmp_path, *groups), 10)[0] == tag


def test_the_correlation_of_throughput_and_efficiency(tmp_path):
    found = evidence_of(tmp_path, *(runs(e, megabytes_a_cpu_second=2) for e in (0.3, 0.6, 0.9)))
    assert added(found.values()).correlation == pytest.approx(1)


def test_stored_runs_add_up_and_are_forgotten(tmp_path, monkeypatch):
    evidence_of(tmp_path, runs(0.9))
    assert added(evidence_of(tmp_path, runs(0.9)).values()).jobs == 60
    monkeypatch.setattr(time, "time", lambda: NOW + 32 * 24 * HOUR)
    assert evidence_of(tmp_path) is None


@pytest.mark.parametrize("value", ["undefined", "error", "nan", "inf", "-inf", "1e308", "-5"])
@pytest.mark.parametrize("name", [*NUMBERS, "Cmd"])
def test_what_a_user_writes_in_a_job_spoils_nothing(tmp_path, name, value):
    odd = [job | {name.encode(): value.encode()} for job in runs(0.9, 1, **THIN)]
    found = evidence_of(tmp_path, odd, runs(0.9), runs(0.4, **THIN))
    assert judge(found, 10)[0] == "io"


def test_a_later_format_is_refused(tmp_path):
    evidence_of(tmp_path)
    sqlite3.connect(tmp_path / "tags/evidence.sqlite").execute("PRAGMA user_version = 2")
    with pytest.raises(PoolgateError, match="upgrade poolgate"):
        evidence_of(tmp_path)
