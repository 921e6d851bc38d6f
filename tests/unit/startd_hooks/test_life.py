import time

import pytest

from poolgate.startd_hooks.worker.life import Life
from poolgate.startd_hooks.worker.spec import PilotSpec


def spec(**settings):
    return PilotSpec("", 1, 1, 0, 36000, 600, 20, **settings)


@pytest.mark.parametrize(("granted", "life"), [(5000, 4900), (99999, 35700)])
def test_the_shorter_of_the_allocation_and_the_walltime_counts(monkeypatch, granted, life):
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(1000 + granted))
    assert Life(spec()).to_die == 1000 + life


@pytest.mark.parametrize(("suspension", "aged"), [(0, 3601), (86400, 1)])
def test_only_a_suspendable_pilot_stops_ageing_while_frozen(monkeypatch, suspension, aged):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.setattr(time, "time", iter([0.0, 1.0, 3601.0]).__next__)
    life = Life(spec(suspension=suspension))
    ages = life.now(), life.now()
    monkeypatch.undo()
    assert ages == (1, aged)
