import codecs
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolgate.errors import UsageError
from poolgate.policy.loading import find_policy, load_policy

POLICY = """\
lists:
  people: {source: people, format: grid-mapfile}
  users:
    source: https://users.example.org/a.txt
    refresh: 15m
identity:
  accounts: [people]
routes:
  lpc:
    site: T3_US_FNALLPC
    allow: [users]
    ce: ce.example.org:9619
"""
CE = "    ce: ce.example.org:9619\n"


@pytest.fixture
def load(workspace):
    return lambda text: load_policy(workspace.write("poolgate.yaml", text))


def test_a_policy_is_read_with_paths_from_its_folder(load, tmp_path):
    policy = load(POLICY)
    assert policy.lists["people"].source == [tmp_path / "people"]
    assert policy.lists["users"].refresh == 900
    assert policy.routes["lpc"].grid_resource == "condor ce.example.org ce.example.org:9619"


@pytest.mark.parametrize(
    "saved",
    [
        POLICY.replace("\n", "\r\n").encode(),
        POLICY.replace("\n", "  \n").encode(),
        POLICY.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + POLICY.encode("utf-16-le"),
        POLICY.replace("[users]", "users").encode(),
        f"---\n{POLICY}ce:\n  # allow: [users]\n".encode(),
    ],
    ids=["crlf", "padded", "bom", "utf-16", "no-brackets", "empty-section"],
)
def test_the_way_it_is_saved_changes_nothing(load, saved):
    assert load(saved) == load(POLICY)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("site:", "sight:", "10: routes.lpc.sight: unknown key; did you mean 'site'?"),
        ("[users]", "[user]", "11: routes.lpc.allow: no list 'user'; did you mean 'users'?"),
        ("[users]", "[]", "11: routes.lpc.allow: is empty"),
        ("[users]", "", "11: routes.lpc.allow: has no value"),
        (CE, "", "9: routes.lpc: has no destination; add `ce"),
        (CE, "    schedd: other\n", "12: routes.lpc.schedd: needs `pool"),
        (CE, CE * 2, "13: routes.lpc.ce: repeats line 12"),
        (":9619", "", "12: routes.lpc.ce: 'ce.example.org' is not a host and port"),
        ("    site: T3_US_FNALLPC\n", "", "9: routes.lpc.site: is required"),
        ("T3_US_FNALLPC", "$(X)", "10: routes.lpc.site: '$(X)' is not one site name"),
        ("15m", "15", "5: lists.users.refresh: '15' needs a number and a unit"),
        ("15m", "1M", "5: lists.users.refresh: '1M' needs a number and a unit"),
        ("15m", "5d", "3: lists.users.max_age: must be at least twice"),
        ("grid-mapfile", "gridmap", "2: lists.people.format: 'gridmap' is not known; did you mean"),
        (", format: grid-mapfile", "", "7: identity.accounts: 'people' needs one of these formats"),
        ("https:", "http:", "4: lists.users.source: anyone on the network can change plain HTTP"),
        ("https://", "https://me:s3cret@", "4: lists.users.source: cannot hold a password"),
        ("https:", "ftp:", "4: lists.users.source: must be a path, or an http"),
        ("accounts: [people]", "ban: []", "11: routes.lpc.allow: allows by DN"),
        ("accounts: [people]", "ban: [users]", "11: routes.lpc.allow: 'users' is a ban list"),
        (CE, CE + "    max_jobs: -1\n", "13: routes.lpc.max_jobs: must be greater than or equal"),
        (CE, CE + "    requirements: (A\n", "13: routes.lpc.requirements: has 1 opening"),
        (CE, CE + "    requirements: !A && B\n", "13: not valid YAML: a leading !"),
        (CE, CE + "    requirements: ! A\n", "13: not valid YAML: a leading !"),
        (CE, CE + "    requirements: target.A\n", "13: routes.lpc.requirements: sees only the job"),
        (CE, CE + "    set: {PoolgateDN: x}\n", "13: routes.lpc.set.PoolgateDN: HTCondor or"),
        (CE, CE + "    set: {A: 1, a: 2}\n", "13: routes.lpc.set.a: is edited twice"),
        (CE, CE + "    set: {A: $$(B)}\n", "13: routes.lpc.set.A: cannot hold"),
        (CE, CE + "  LPC: {site: A, allow: users, schedd: local}", "13: routes.LPC: is the same"),
        (CE, CE + "ce: {allow: users}\n", "13: ce: names no accounts"),
        (CE, CE + "state_dir: /a/$(B)\n", "13: state_dir: HTCondor's config cannot hold"),
        ("    site", "\tsite", "10: not valid YAML: use spaces, not tabs"),
        ("[people]", "[people", "8: not valid YAML"),
    ],
)
def test_an_error_gives_file_line_key_and_what_to_do(load, old, new, message):
    with pytest.raises(UsageError) as error:
        load(POLICY.replace(old, new))
    assert f"poolgate.yaml:{message}" in str(error.value)
    assert "s3cret" not in str(error.value)


def test_allowing_by_dn_with_no_proof_explains_both_ways(load):
    with pytest.raises(UsageError, match=r"identity\.accounts.*identity\.trusted_services"):
        load(POLICY.replace("accounts: [people]", "ban: []"))


def test_plain_http_needs_loopback_a_signature_or_the_admins_word(load):
    remote = POLICY.replace("https:", "http:")
    assert load(remote.replace("users.example.org", "localhost:8000")).lists["users"].urls
    assert load(remote.replace("refresh: 15m", "public_key: a.pem")).lists["users"].urls
    allowed = remote.replace("refresh: 15m", "allow_insecure_http: true")
    assert load(allowed).lists["users"].urls
    with pytest.raises(UsageError, match="token_file: would travel in clear"):
        load(allowed.replace("true", "true\n    token_file: t"))


def test_yaml_guesses_no_types(load):
    edits = "    set: {A: NO, B: 010, C: 8, D: '8', E: 1.5, F: True, G: 12:30}\n"
    route = load(POLICY.replace("T3_US_FNALLPC", "NO") + edits).routes["lpc"]
    assert route.site == "NO"
    assert route.set == {"A": "NO", "B": "010", "C": 8, "D": "8", "E": 1.5, "F": True, "G": "12:30"}


def test_routes_can_share_settings(load):
    routes = load(POLICY.replace("lpc:", "lpc: &a") + "  b: {<<: *a, site: B}\n").routes
    assert (routes["b"].site, routes["b"].ce) == ("B", routes["lpc"].ce)


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "values"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 50}]", "4 MB"),
        ("a: &a [*a]", "levels"),
        ('a: "\\U99999999"', "1: not valid YAML"),
        ("a: b\nc: \x01", "2: this is a control character"),
        (f"lists: {{{', '.join(f'a{n}: b' for n in range(30))}}}", "30 problems in all"),
        ("a: " + "[" * 10**6, "levels|nesting depth"),
        ("- " * 10**5, "levels"),
        ("#" * 2**21, "1 MB"),
        ("# Jörg".encode("latin-1"), "not UTF-8"),
        ("# nothing\n", "is empty"),
        ("a:\n  b: c\n  d:\u00a0e\n  f: g", "no-break space"),
        ("a:\u00a0b\n\nc: d", "1: the line has a no-break space"),
        ("```yaml\na: b\n```", "take out"),
        ("just words", "must be a section"),
    ],
    ids=lambda value: value[:9],
)
def test_what_is_no_policy_is_refused(load, text, cause):
    with pytest.raises(UsageError, match=cause):
        load(text)


@given(
    st.integers(0, len(POLICY)), st.integers(0, 30), st.text("[]{}:&*!|>'\"#-, \n\ta1", max_size=4)
)
def test_a_damaged_policy_loads_or_says_where(tmp_path_factory, start, length, inserted):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(POLICY[:start] + inserted + POLICY[start + length :])
    try:
        load_policy(path)
    except UsageError as error:
        assert re.match(rf"{re.escape(str(path))}:\d+: ", str(error))


def test_the_option_wins_over_the_environment(monkeypatch):
    monkeypatch.setenv("POOLGATE_CONFIG", "/from/environment")
    assert find_policy(Path("/from/option")) == Path("/from/option")
    assert find_policy(None) == Path("/from/environment")
