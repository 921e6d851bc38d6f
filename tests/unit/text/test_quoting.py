"""Each quoting, read back by HTCondor's own parsers."""

import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolgate.condor.expressions import Job, load_maps
from poolgate.site_lists.listing import parse_member
from poolgate.text.quoting import classad_string, map_field, map_prefix_pattern, old_classad_literal

pieces = st.sampled_from([*"ab \"\\'/#$()*.,=ü@", "$(X)", "$ENV(X)", "\\n", "@end"])
texts = st.lists(pieces, max_size=8).map("".join)


def look_up(folder, line, key):
    path = folder / uuid.uuid4().hex
    path.write_text(line + "\n")
    load_maps({"m": path})
    job = Job("A = 1")
    job["Key"] = key
    return job.evaluate('userMap("m", Key)')


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("maps")


@given(texts)
def test_a_string_reads_back_in_both_dialects_and_holds_no_macro(text):
    quoted = classad_string(text)
    assert Job("A = 1").evaluate(quoted) == text
    assert Job(f"A = {quoted}").evaluate("A") == text
    assert not re.search(r"\$\w*\(", quoted)


@given(texts)
def test_an_old_literal_reads_back(text):
    assert Job(f"A = {old_classad_literal(text)}").literal("A") == text


@given(texts.filter(bool), texts)
def test_a_map_key_matches_itself_alone(folder, text, other):
    line = f"* {map_field(text)} yes"
    assert look_up(folder, line, text) == "yes"
    assert other == text or look_up(folder, line, other) is None


@given(st.sampled_from(["/CN=a", "https://i,a"]), st.text('\\"01x,a', max_size=3))
def test_a_member_reads_back_as_a_maps_value(folder, start, end):
    try:
        member = parse_member(start + end)
    except ValueError:
        return
    assert look_up(folder, f"* key {map_field(member)}", "key") == member


@given(texts.filter(bool), texts)
def test_a_prefix_pattern_matches_what_starts_with_it(folder, text, other):
    line = f"* {map_prefix_pattern(text)} yes"
    assert look_up(folder, line, text + other) == "yes"
    assert other.startswith(text) or look_up(folder, line, other) is None


@pytest.mark.parametrize("quote", [classad_string, map_field, old_classad_literal])
def test_a_line_break_is_refused(quote):
    with pytest.raises(ValueError, match="control character"):
        quote("a\n@end")
