from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from poolgate.condor import history
from poolgate.condor.history import Cursor, read_history, text_of
from poolgate.text.quoting import old_classad_literal


def job(number):
    return f'ClusterId = {number}\nCmd = "*** x"\nOther = 1\n*** Offset = 0 ClusterId = {number}\n'


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(st.sampled_from(["rotate", "read"]) | st.integers(1, 150), max_size=20))
def test_each_job_is_read_once_whatever_is_half_written_or_rotated(
    tmp_path_factory, monkeypatch, steps
):
    monkeypatch.setattr(history, "_CHUNK_BYTES", 50)
    path, cursor = tmp_path_factory.mktemp("spool") / "history", Cursor()
    unwritten, count, found = "", 0, []
    for index, step in enumerate([*steps, "rotate", "read"]):
        if step == "read":
            found += read_history(path, ["ClusterId", "Cmd"], cursor)
            continue
        size = len(unwritten) if step == "rotate" else step
        with path.open("a") as file:
            for _ in range(size):
                if not unwritten:
                    unwritten, count = job(count), count + 1
                file.write(unwritten[0])
                unwritten = unwritten[1:]
        if step == "rotate":
            path.rename(f"{path}.20270101T0000{index:02}")
    assert found == [{b"ClusterId": b"%d" % n, b"Cmd": b'"*** x"'} for n in range(count)]


@given(st.text('a"\\ ü'))
def test_strings_come_back_as_they_were(text):
    assert text_of(old_classad_literal(text).encode()) == text


def test_an_expression_is_no_string():
    assert [text_of(v) for v in (b"undefined", b'"a" + "b"', b'strcat("a")', b"")] == [None] * 4
