import logging
import os
import socket
import stat

import pytest

from poolgate.condor import child


def test_a_fault_in_a_child_leaves_its_traceback(capfd, monkeypatch):
    with open(2, "w", closefd=False) as stderr:
        monkeypatch.setattr(child.log, "handlers", [logging.StreamHandler(stderr)])
        with pytest.raises(child.TooCostlyError):
            child.in_child(lambda: {}["gone"])
    assert "KeyError: 'gone'" in capfd.readouterr().err


def test_a_child_holds_none_of_its_parents_ports():
    def is_held():
        return stat.S_ISSOCK(os.fstat(server.fileno()).st_mode)

    with socket.create_server(("127.0.0.1", 0)) as server:
        assert not child.in_child(is_held) and is_held()
