"""The note that lets a refresh be skipped. tests/e2e/test_idle.py has it with a schedd."""

import os
import sys
import threading
import time

import pytest

from poolgate import idle
from poolgate.__main__ import run
from poolgate.deploy import refresh
from tests.workspace import dns, lines


@pytest.fixture
def cron(workspace, monkeypatch):
    """Runs the command in this process, and says whether it was skipped."""
    monkeypatch.setenv("HOME", str(workspace.folder))
    monkeypatch.setenv("PATH", "")
    workspace.write("users.txt", lines(dns(2)))
    workspace.policy(lists={"users": {"source": "users.txt"}})

    def tick(*options, status=0):
        words = ["poolgate", "-c", str(workspace.path), "lists", "refresh", "--due", *options]
        monkeypatch.setattr(sys, "argv", words)
        try:
            run()
        except SystemExit as end:
            assert end.code == status
            return False
        return True

    assert [tick(), tick()] == [False, True]
    return tick


def test_an_edit_that_keeps_size_and_time_is_seen(workspace, cron):
    before = (workspace.folder / "users.txt").stat()
    path = workspace.write("users.txt", lines(dns(2, start=5)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [cron(), cron()] == [False, True]
    assert workspace.members() == dns(2, start=5)


def test_an_edit_during_the_run_is_seen_by_the_next(workspace, cron, monkeypatch):
    save = idle.Note.save

    def edit_and_save(note, until):
        workspace.write("users.txt", lines(dns(4)))
        save(note, until)

    monkeypatch.setattr(idle.Note, "save", edit_and_save)
    workspace.write("users.txt", lines(dns(3)))
    assert [cron(), cron()] == [False, False]
    assert workspace.members() == dns(4)


def test_a_file_that_was_read_while_it_was_rewritten_as_it_was_is_read_again(
    workspace, cron, monkeypatch
):
    watch_sources = refresh.watch_sources

    def watch_and_cut(*arguments):
        watch_sources(*arguments)
        workspace.write("users.txt", lines(dns(1)))

    workspace.write("users.txt", lines(dns(3)))
    with monkeypatch.context() as patch:
        patch.setattr(refresh, "watch_sources", watch_and_cut)
        cron()
    workspace.write("users.txt", lines(dns(3)))
    assert not cron()
    assert workspace.members() == dns(3)


def test_a_complaint_is_made_every_time(workspace, cron):
    (workspace.folder / "users.txt").unlink()
    assert [cron(status=1), cron(status=1)] == [False, False]


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({"refresh": "20m"}, 20 * 60),
        ({"refresh": "10m", "max_age": "20m"}, 5 * 60),
        ({"refresh": "1d"}, 3600),
    ],
)
def test_it_lapses_long_before_a_list_does(workspace, cron, monkeypatch, settings, seconds):
    workspace.policy(lists={"users": {"source": "users.txt", **settings}})
    assert [cron(), cron()] == [False, True]
    for moment in (time.time() + seconds, time.time() - 60):
        monkeypatch.setattr(time, "time", lambda now=moment: now)
        assert not idle.nothing_is_due()


@pytest.mark.parametrize("option", ["--json", "--dry-run", "users"])
def test_only_crons_own_run_is_skipped(cron, option):
    assert [cron(option), cron(option)] == [False, False]


def test_it_holds_only_for_the_same_settings(cron, monkeypatch):
    monkeypatch.setenv("_condor_UID_DOMAIN", "other.test")
    assert not cron()


def test_a_note_that_is_cut_short_or_in_anothers_home_is_ignored(workspace, cron, monkeypatch):
    note = workspace.folder / ".cache/poolgate/refresh-due"
    note.write_text(note.read_text().rsplit("\n", 3)[0])
    assert [cron(), cron()] == [False, True]
    monkeypatch.setattr(os, "geteuid", lambda: workspace.folder.stat().st_uid + 1)
    assert not idle.nothing_is_due()


def test_a_file_that_hangs_means_a_whole_run(cron, monkeypatch):
    answers = threading.Event()
    monkeypatch.setattr(idle, "_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(idle, "_digest", lambda _: answers.wait())
    assert not idle.nothing_is_due()
    answers.set()
