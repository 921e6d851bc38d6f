import json

from hypothesis import given
from hypothesis import strategies as st

from poolgate.startd_hooks.worker import json_lines
from poolgate.startd_hooks.worker.readers import Readers, traffic
from poolgate.startd_hooks.worker.spec import ReadersSpec

SPEC = ReadersSpec(
    "/", 60, {"wan": ["192.0.*"], "ib": ["10.1.*", "FD00:*"]}, {"all": ["wan", "ib"]}
)
ADDRESSES = {"eth0": ["192.0.2.7"], "ib0": ["fd00::1"], "mgmt": ["10.10.0.1"]}


def moved(before, now):
    found = traffic(SPEC, before, now, ADDRESSES)
    return {
        r.get("interface") or r["sum"]: (r["tags"], r["rx_bytes"], r["tx_bytes"]) for r in found
    }


def test_interfaces_are_tagged_by_address_and_tags_are_summed():
    before = dict.fromkeys(ADDRESSES, (100, 100))
    assert moved(before, {"eth0": (101, 102), "ib0": (110, 120), "mgmt": (900, 900)}) == {
        "eth0": (["wan"], 1, 2),
        "ib0": (["ib"], 10, 20),
        "mgmt": ([], 800, 800),
        "all": (["all"], 11, 22),
    }


@given(st.integers(0, 2**64), st.integers(0, 10**9), st.sampled_from([2**32, 2**64]), st.booleans())
def test_a_counter_that_wraps_or_resets_gives_no_spike(start, passed, size, is_reset):
    start %= size
    end = passed if is_reset else (start + passed) % size
    found = moved({"eth0": (start, 0), "ib0": (0, 0)}, {"eth0": (end, 0), "ib0": (0, 0)})
    assert all(0 <= received <= passed for _, received, _ in found.values())
    assert ("all" in found) == ("eth0" in found) == (end >= start)


def test_one_reader_on_a_host_reports_its_traffic(tmp_path):
    spec = ReadersSpec(str(tmp_path), 0, {}, {})
    for readers in [Readers(spec, "first"), Readers(spec, "second")] * 2:
        readers.look_if_due(master=-1)
    (path,) = tmp_path.iterdir()
    assert path.read_text().count('"interface": "lo"') == 1


def test_files_rotate_whole_and_a_torn_line_spoils_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_BYTES", 10)
    path = tmp_path / "a.jsonl"
    for number in range(9):
        json_lines.append(path, [{"number": number}])
    assert [json.loads(p.read_text())["number"] for p in sorted(tmp_path.iterdir())] == [
        8,
        7,
        6,
        5,
        4,
    ]
    path.write_text('{"num')
    json_lines.append(path, [{"number": 9}])
    assert json.loads(path.read_text().splitlines()[1])["number"] == 9
