import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolgate.site_lists.line_formats import lines_of, read_grid_mapfile, read_plain
from poolgate.site_lists.listing import SourceError, decode

JO = "/DC=org/CN=Jo Lee"


@pytest.mark.parametrize(
    ("line", "member"),
    [
        (f'"{JO}"', JO),
        (f"'{JO}'", JO),
        (f'\t "{JO}"  # see "notes"', JO),
        (f"{JO}  # left in 2024", JO),
        ("CN=Jo Lee, DC=org", JO),
        ('"/CN=Robot #2"', "/CN=Robot #2"),
        ("/CN=C#", "/CN=C#"),
        ('/CN=Jo "J"', '/CN=Jo "J"'),
        (r'"/CN=a\\b \"c\" \xC3\xBC"', '/CN=a\\b "c" ü'),
        ("/O=Acme, Inc./CN=x", "/O=Acme, Inc./CN=x"),
        (" j.lee  # note", "j.lee"),
        ("jo@example.org", "jo@example.org"),
        ('"https://iam.test/,a,b"', "https://iam.test/,a,b"),
        ("https://iam.test/, 1f-2e", "https://iam.test/,1f-2e"),
        ("https://iam.test/ 1f-2e", "https://iam.test/,1f-2e"),
    ],
)
def test_plain_lines(line, member):
    listing = read_plain(line)
    assert (listing.members, listing.problems) == ([member], [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f'"{JO}', "not closed"),
        (f'{JO}"', "one member a line"),
        (f'"{JO}" jo', "format: grid-mapfile"),
        (f"{JO},", "one member a line"),
        (f"{JO} {JO}", "one member a line"),
        (f"{JO}\tjo", "tab"),
        (f"{JO} #2", "quote the DN"),
        (f"\u201c{JO}\u201d", "not one DN"),
        (JO.replace(" ", "\u00a0"), "U+00A0"),
        (r'"/CN=dom\jo"', "write a backslash"),
        ("alice bob", "not one DN"),
        ("alice,bob", "not one DN"),
        ('"/cms/Role=pilot"', "FQAN"),
        ('"/DC=org/*"', "patterns"),
        ("/DC=org/OU=*/CN=Jo", "patterns"),
        (f"{JO},/cms/Role=NULL", "the DN alone"),
        ("https://iam.test/,jo\\", "cannot hold a backslash"),
        ("https://iam.test/,jo\\0", "cannot hold a backslash"),
        ("https://iam.test/,1f,checked", "third column"),
        ("\u017fN=Lee", "not an attribute"),
        ("https://iam.test/", "ISSUER,SUBJECT"),
    ],
)
def test_a_line_that_is_not_understood_is_reported_with_its_number(line, cause):
    listing = read_plain(f"# people\n\n{line}\nalice\n")
    assert listing.members == ["alice"]
    (problem,) = listing.problems
    assert problem.startswith("line 3: ") and cause in problem


def test_a_token_list_holds_only_tokens():
    assert read_plain("alice", tokens_only=True).problems


def test_grid_mapfile():
    listing = read_grid_mapfile(
        f'"{JO}"   jo , lee,jlee # two more\n"{JO}" again\n/CN=Bare .cms\n'
        '"/cms/Role=pilot" pilot\n"/cms/*" cmsuser\n"https://iam.test/,1f" jo\n'
    )
    assert listing.accounts == {
        JO: ["jo", "lee", "jlee", "again"],
        "/CN=Bare": [".cms"],
        "https://iam.test/,1f": ["jo"],
    }
    assert (listing.shared_accounts, listing.problems) == (["pilot", "cmsuser"], [])


@pytest.mark.parametrize("line", [f"{JO} jo", f'"{JO} jo', '"garbage" jo', f'"{JO}" jo al'])
def test_an_account_on_a_bad_line_proves_nobody(line):
    listing = read_grid_mapfile(line)
    assert listing.problems and not listing.members and "jo" in listing.shared_accounts


def test_a_dn_with_no_account_is_a_bad_line():
    assert read_grid_mapfile(f'"{JO}"').problems


padding = st.text(" \t", max_size=2)
clutter = st.lists(st.sampled_from(["", " ", "# note", "  #"]), max_size=2)


@given(st.data(), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_comments_padding_line_ends_and_a_bom_change_nothing(data, end, encoding):
    members, lines = [JO, "alice", "/CN=Jörg"], []
    for member in members:
        lines += [*data.draw(clutter), data.draw(padding) + member + data.draw(padding)]
    listing = read_plain(decode(end.join(lines).encode(encoding)))
    assert (listing.members, listing.problems) == (members, [])


@given(st.lists(st.sampled_from([*"\"'\\/#,= \t\na.", "/CN=", "https://"])).map("".join))
def test_no_line_is_silently_dropped(text):
    plain, grid = read_plain(text), read_grid_mapfile(text)
    said = len(list(lines_of(text)))
    assert len(plain.members) + len(plain.problems) == said
    assert len(grid.members) + len(grid.problems) + len(grid.shared_accounts) >= said


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_by_name(encoding):
    with pytest.raises(SourceError, match="save the file as UTF-8"):
        decode("/CN=Jörg\n".encode(encoding))


def test_lines_keep_their_numbers_in_a_long_file():
    said = list(lines_of("".join(f"{number}\n\n" for number in range(1, 60_000, 2))))
    assert said == [(number, str(number)) for number in range(1, 60_000, 2)]


@pytest.mark.parametrize(
    ("most", "one_more", "cause"),
    [("x y\n" * 1000, "x y", "over 1000 lines"), ("x" * 100_000, "x", "line 2 has over 100000")],
    ids=["bad lines", "long line"],
)
def test_past_a_limit_the_whole_list_is_refused(most, one_more, cause):
    assert read_plain(f"alice\n{most}").members == ["alice"]
    with pytest.raises(SourceError, match=cause):
        read_plain(f"alice\n{most}{one_more}")


def test_a_dn_may_have_4096_characters():
    listing = read_plain(f"/CN={'a' * 4092}\n/CN={'b' * 4093}")
    assert [len(member) for member in listing.members] == [4096]
    assert "at most 4096" in listing.problems[0]
