"""Lists over real HTTP and HTTPS: what is fetched, what is refused, and what is kept."""

import gzip
import json
import subprocess
import sys
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from poolgate.testbed.credentials import Certificate
from tests.e2e.web_server import trickle, web_server
from tests.workspace import dns, lines

GOOD = dns(500)


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    authority = Certificate.authority("list test CA")
    authority.trust_in(folder)
    (folder / "host.pem").write_bytes(authority.issue_host().pem())
    (folder / "token").write_text("s3cret-token\n")
    return SimpleNamespace(ca_dir=str(folder), host=folder / "host.pem", token=folder / "token")


@pytest.fixture
def fetched(workspace, web):
    """A list of 500 that has been fetched once."""
    workspace.policy(lists={"users": {"source": f"{web.url}/users?key=s3cret", "timeout": "2s"}})
    web.pages["/users"] = lines(GOOD)
    workspace.refresh()
    return workspace


def chunked_and_cut(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\n/CN=a\n\r\n")


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (None, "HTTP 404"),
        (lambda r: r.reply(lines(GOOD), 500), "HTTP 500"),
        (lambda r: r.reply(lines(GOOD), 206), "HTTP 206"),
        (lambda r: r.reply(status=304), "HTTP 304"),
        (lambda r: r.reply(""), "it is empty"),
        ("# nobody\n", "it is empty"),
        ("\n<!DOCTYPE html><html>Please log in</html>", "HTML"),
        ("Service temporarily unavailable\n", "nothing in it is a member"),
        (lines(GOOD[:250]), "lost 250 of its 500"),
        (lines(dns(500, start=1000)), "lost 500 of its 500"),
        (lines(GOOD)[:-4], "cut short"),
        (lambda r: r.reply(lines(GOOD[:400]), Content_Length=10**5), "cut short"),
        (lambda r: r.reply(lines(GOOD)[:-1], Content_Length=None), "cut short"),
        (chunked_and_cut, "cut short"),
        (lambda r: r.reply(Location="/users?key=s3cret", status=302), "redirects more"),
        (lambda r: r.reply(Content_Length=10**10), "larger than max_size"),
        (lambda r: r.wfile.write(b"nonsense\r\n"), "failed"),
        (trickle(b"HTTP/1.1 200 OK\r\n\r\n"), "timeout of 2 s"),
        (trickle(b"HTTP/1.1 200 OK\r\nX-Endless: "), "timeout of 2 s"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_download_keeps_the_last_good_list(fetched, web, page, cause):
    web.pages["/users"] = page
    result = fetched.refresh(status=1)
    assert cause in result.stderr
    assert fetched.members() == GOOD
    stored = "".join(path.read_text() for path in fetched.folder.glob("state/**/*.*"))
    assert "s3cret" not in result.output + stored


def test_a_dead_server_is_reported_without_the_secret(workspace):
    with web_server() as gone:
        workspace.policy(lists={"users": {"source": f"{gone.url}/users?key=s3cret"}})
    result = workspace.refresh(status=1)
    assert "Connection refused" in result.stderr and "s3cret" not in result.output


def test_under_half_may_leave_and_more_with_accept_shrink(fetched, web):
    web.pages["/users"] = lines(GOOD[:251])
    assert "-249" in fetched.refresh().stdout
    web.pages["/users"] = lambda r: r.reply("")
    fetched.refresh(status=1)
    fetched.refresh(status=1)
    fetched.refresh("users", "--accept-shrink")
    assert fetched.members() == []
    fetched.refresh()


def test_a_compressed_bomb_stops_at_the_limit(workspace, web):
    workspace.policy(lists={"users": {"source": f"{web.url}/users", "max_size": "1MB"}})
    web.pages["/users"] = lambda r: r.reply(gzip.compress(b"\n" * 10**8), Content_Encoding="gzip")
    assert "larger than max_size" in workspace.refresh(status=1).stderr


def test_a_passing_error_is_retried(fetched, web):
    answers = iter([503, 502, 200])
    web.pages["/users"] = lambda r: r.reply(lines(GOOD[1:]), next(answers))
    fetched.refresh()
    assert fetched.members() == GOOD[1:]


def test_conditional_requests_confirm_a_list(fetched, web):
    def page(request):
        same = request.headers["If-None-Match"] == '"v1"'
        request.reply("" if same else lines(GOOD), 304 if same else 200, ETag='"v1"')

    web.pages["/users"] = page
    fetched.refresh()
    before = fetched.store.status("users").confirmed
    fetched.refresh()
    assert web.requests[-1].headers["If-None-Match"] == '"v1"'
    assert fetched.store.status("users").confirmed > before
    assert fetched.members() == GOOD


@pytest.mark.parametrize(("modified", "asks"), [(None, False), (10**9, True)])
def test_a_time_in_whole_seconds_is_trusted_only_once_it_has_passed(fetched, web, modified, asks):
    web.pages["/users"] = lambda r: r.reply(
        lines(GOOD), Last_Modified=formatdate(modified, usegmt=True)
    )
    fetched.refresh()
    fetched.refresh()
    assert ("If-Modified-Since" in web.requests[-1].headers) == asks


def test_a_mirror_stands_in_for_a_source_that_is_down_or_wrong(workspace, web):
    workspace.policy(lists={"users": {"source": [f"{web.url}/{n}" for n in "abc"]}})
    web.pages |= {"/b": "<html>", "/c": lines(GOOD)}
    assert "used a mirror" in workspace.refresh().stderr
    assert workspace.members() == GOOD


def test_one_bad_source_does_not_hold_up_the_others(workspace, web):
    workspace.policy(lists={name: {"source": f"{web.url}/{name}"} for name in ("bad", "users")})
    web.pages["/users"] = lines(GOOD)
    workspace.refresh(status=1)
    assert workspace.members() == GOOD


def test_due_is_quiet_and_fetches_only_what_is_due(fetched, web):
    asked = len(web.requests)
    assert fetched.refresh("--due").output == ""
    assert len(web.requests) == asked

    fetched.policy(lists={"users": {"source": f"{web.url}/moved"}})
    web.pages["/moved"] = lines(GOOD[1:])
    assert fetched.refresh("--due").output == ""
    assert fetched.members() == GOOD[1:]


def test_a_doubtful_ban_list_adds_bans_and_lifts_none(workspace, web):
    workspace.policy(lists={"banned": {"source": f"{web.url}/b"}}, identity={"ban": "banned"})
    web.pages["/b"] = lines(dns(30))
    workspace.refresh()
    web.pages["/b"] = lines(dns(1, start=99))
    workspace.refresh(status=1)
    assert workspace.members("banned") == dns(30) + dns(1, start=99)

    web.pages["/b"] = lines(dns(30))  # the source recovers, with the very bytes of before
    workspace.refresh()
    assert workspace.members("banned") == dns(30)


def test_neither_a_mirror_nor_a_blanket_accept_shrink_lifts_a_ban(workspace, web):
    mirrors = [f"{web.url}/a", f"{web.url}/b", str(workspace.write("copy", ""))]
    workspace.policy(lists={"banned": {"source": mirrors}}, identity={"ban": "banned"})
    web.pages["/a"] = "eve\nmallory\n"
    workspace.refresh()
    for pages, status in (({}, 1), ({"/b": "eve\n"}, 0), ({"/a": lambda r: r.reply("")}, 1)):
        web.pages = pages
        workspace.refresh("--accept-shrink", status=status)
        assert workspace.members("banned") == ["eve", "mallory"]


def test_a_one_word_error_is_not_a_list_of_usernames(workspace, web):
    workspace.policy(lists={"users": {"source": f"{web.url}/users"}})
    web.pages["/users"] = "alice\nbob\n"
    workspace.refresh()
    web.pages["/users"] = "Forbidden"
    assert "just the word" in workspace.refresh(status=1).stderr


def test_https_checks_the_server_and_sends_credentials_home_only(workspace, tls):
    with web_server(tls.host, tls.ca_dir) as home, web_server(tls.host, tls.ca_dir) as other:
        spec = {
            "source": f"{home.url}/a",
            "token_file": str(tls.token),
            "certificate": str(tls.host),
        }
        home.pages["/a"] = lambda r: r.reply(status=302, Location="/b")
        home.pages["/b"] = lambda r: r.reply(status=307, Location=f"{other.url}/c")
        other.pages["/c"] = lines(GOOD)

        workspace.policy(lists={"users": spec})
        assert "CERTIFICATE_VERIFY_FAILED" in workspace.refresh(status=1).stderr
        assert not home.requests

        workspace.policy(lists={"users": spec | {"ca_dir": tls.ca_dir}})
        workspace.refresh()
    assert workspace.members() == GOOD
    assert [r.headers["Authorization"] for r in home.requests] == ["Bearer s3cret-token"] * 2
    assert all(request.certificate for request in home.requests)
    assert [(r.headers["Authorization"], r.certificate) for r in other.requests] == [(None, None)]


def test_a_redirect_never_downgrades(workspace, web, tls):
    web.pages["/users"] = lines(GOOD)
    with web_server(tls.host, tls.ca_dir) as secure:
        secure.pages["/users"] = lambda r: r.reply(status=301, Location=f"{web.url}/users")
        workspace.policy(lists={"users": {"source": f"{secure.url}/users", "ca_dir": tls.ca_dir}})
        assert "redirects to plain HTTP" in workspace.refresh(status=1).stderr
    assert not web.requests


@pytest.mark.parametrize(
    ("key", "sign"),
    [
        ("ed25519", "pkeyutl -sign -rawin -inkey key -in list -out sig"),
        ("rsa", "dgst -sha256 -sign key -out sig list"),
        ("ec -pkeyopt ec_paramgen_curve:P-256", "dgst -sha256 -sign key -out sig list"),
    ],
)
def test_plain_http_to_a_remote_host_is_as_good_as_its_signature(workspace, web, key, sign):
    workspace.write("list", lines(GOOD))
    for command in (f"genpkey -algorithm {key} -out key", "pkey -in key -pubout -out pub", sign):
        subprocess.run(["openssl", *command.split()], cwd=workspace.folder, check=True)
    # This reaches the same server, but poolgate does not know the spelling for loopback.
    url = f"http://127.1:{web.server_port}/users"
    workspace.policy(lists={"users": {"source": url, "public_key": "pub"}})

    web.pages["/users"] = lines(GOOD)
    assert "cannot read its signature" in workspace.refresh(status=1).stderr
    web.pages["/users.sig"] = (workspace.folder / "sig").read_bytes()
    workspace.refresh()
    web.pages["/users"] += "/DC=test/CN=Intruder\n"
    assert "signature does not match" in workspace.refresh(status=1).stderr
    assert workspace.members() == GOOD


def iam_user(number, **changes):
    subjects = [f"CN=User {number}{end},DC=test" for end in ("", "\\, again")]
    return {
        "id": f"id-{number}",
        "userName": f" user{number} ",
        "active": True,
        "groups": [{"display": "cms/uscms" if number % 2 else "cms"}],
        "urn:indigo-dc:scim:schemas:IndigoUser": {
            "certificates": [{"subjectDn": s} for s in subjects]
        },
    } | changes


def serve_iam(web, users, page_size=40):
    def page(request):
        start = int(request.query["startIndex"]) - 1
        rows = users[start : start + min(page_size, int(request.query["count"]))]
        request.reply(json.dumps({"totalResults": len(users), "Resources": rows}))

    web.pages["/scim/Users"] = page
    return {"source": f"{web.url}/scim/Users", "format": "iam-scim"}


def test_iam_is_read_to_its_last_page_without_suspended_members(workspace, web):
    users = [iam_user(number) for number in range(100)]
    workspace.policy(lists={"users": serve_iam(web, users) | {"issuer": "https://iam.test/"}})
    workspace.refresh()
    assert len(workspace.members()) == 300
    assert workspace.store.listing("users").accounts["https://iam.test/,id-99"] == ["user99"]

    users[50]["active"] = False
    del users[99]["urn:indigo-dc:scim:schemas:IndigoUser"]["certificates"][1]
    removed = json.loads(workspace.refresh("--json").stdout)["lists"][0]["removed"]
    assert removed == [
        "/DC=test/CN=User 50",
        "/DC=test/CN=User 50, again",
        "https://iam.test/,id-50",
        "/DC=test/CN=User 99, again",
    ]


def test_a_certificate_on_two_records_does_not_make_them_one_person(workspace, web):
    users = [iam_user(0), iam_user(1)]
    for user in users:
        user["urn:indigo-dc:scim:schemas:IndigoUser"]["certificates"] += [{"subjectDn": "CN=Robot"}]
    workspace.write("users", "/DC=test/CN=User 0")
    lists = {"iam": serve_iam(web, users), "users": {"source": "users"}}
    workspace.policy(lists=lists, identity={"accounts": "iam"})
    assert "/CN=Robot is on 2 people's records" in workspace.refresh().stderr
    workspace.run("lists", "contains", "users", "user0")
    workspace.run("lists", "contains", "users", "user1", status=1)


def test_a_ban_reaches_someone_who_is_suspended_or_has_no_certificate(workspace, web):
    no_certificate = {"urn:indigo-dc:scim:schemas:IndigoUser": {}}
    iam = serve_iam(web, [iam_user(0, active=False), iam_user(1, **no_certificate), iam_user(2)])
    workspace.write("users", "user0\nuser1\nuser2\n")
    workspace.write("banned", "/DC=test/CN=User 0")
    lists = {name: {"source": name} for name in ("users", "banned")}
    lists["users"]["domain"] = "d"
    lists |= {"iam": iam, "group": iam | {"group": "cms/uscms"}}
    workspace.policy(lists=lists, identity={"accounts": "iam", "ban": ["banned", "group"]})
    workspace.refresh()
    said = [workspace.run("lists", "contains", "users", f"user{n}").stdout for n in range(3)]
    assert ["banned" in text for text in said] == [True, True, False]


def test_endless_slow_pages_are_given_up_on(workspace, web):
    def page(request):
        request.server.closing.wait(0.5)
        rows = [iam_user(int(request.query["startIndex"]))]
        request.reply(json.dumps({"totalResults": 9000, "Resources": rows}))

    workspace.policy(lists={"users": serve_iam(web, []) | {"timeout": "2s"}})
    web.pages["/scim/Users"] = page
    assert "10 times the timeout" in workspace.refresh(status=1).stderr


def test_a_group_is_exactly_that_group(workspace, web):
    spec = serve_iam(web, [iam_user(0), iam_user(1)])
    workspace.policy(lists={"users": spec | {"group": "/cms"}})
    workspace.refresh()
    assert workspace.members() == ["/DC=test/CN=User 0", "/DC=test/CN=User 0, again"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda start: {"totalResults": 9, "Resources": [iam_user(0)]}, "cut short: 1 of 9"),
        (lambda start: {"totalResults": 9, "Resources": []}, "cut short: 0 of 9"),
        (
            lambda start: {"totalResults": 9 - start, "Resources": [iam_user(start)]},
            "changed while",
        ),
        (lambda start: {"totalResults": "9"}, "totalResults is not a whole number"),
        (lambda start: {"totalResults": -1}, "changed while"),
        (lambda start: {"totalResults": 10_001, "Resources": [iam_user(0)]}, "over 10000 pages"),
        (lambda start: {"error": "unauthorized"}, "not shaped like iam-scim"),
        (lambda start: [], "not shaped like iam-scim"),
    ],
)
def test_broken_paging_is_an_error(workspace, web, reply, cause):
    workspace.policy(lists={"users": serve_iam(web, [])})
    web.pages["/scim/Users"] = lambda r: r.reply(json.dumps(reply(int(r.query["startIndex"]))))
    assert cause in workspace.refresh(status=1).stderr


def test_voms_admin_is_paged_from_zero_without_suspended_people_or_certificates(workspace, web):
    users = [
        {
            "id": number,
            "suspended": number == 120,
            "fqans": ["/cms", "/cms/uscms/Role=pilot"],
            "certificates": [{"subjectString": dn, "suspended": number == 7}],
        }
        for number, dn in enumerate(dns(150))
    ]

    def page(request):
        start, size = int(request.query["startIndex"]), min(100, int(request.query["pageSize"]))
        status = 200 if request.headers["X-VOMS-CSRF-GUARD"] else 400
        request.reply(json.dumps({"count": 150, "result": users[start : start + size]}), status)

    web.pages["/users"] = page
    workspace.policy(lists={"users": {"source": f"{web.url}/users", "format": "voms-admin"}})
    workspace.refresh()
    assert workspace.members() == [dn for n, dn in enumerate(dns(150)) if n not in (7, 120)]
    assert workspace.store.listing("users").groups[dns(1)[0]] == ["/cms", "/cms/uscms"]

    for user in users:
        del user["fqans"]
    assert "lost their groups" in workspace.refresh(status=1).stderr
    users[0]["suspended"] = None
    assert "hides who is suspended" in workspace.refresh(status=1).stderr
    del users[0]["suspended"]
    assert "hides who is suspended" in workspace.refresh(status=1).stderr


def serve_voms(web, users_at, page_size=100):
    """`users_at` gives the order in which the request with this startIndex finds them."""

    def page(request):
        users = users_at(start := int(request.query["startIndex"]))
        request.reply(json.dumps({"count": len(users), "result": users[start:][:page_size]}))

    web.pages["/users"] = page
    return {"source": f"{web.url}/users", "format": "voms-admin"}


def voms_user(dn, *suspended_dns):
    certificates = [{"subjectString": d, "suspended": d != dn} for d in (dn, *suspended_dns)]
    return {"id": dn, "suspended": False, "certificates": certificates}


def test_namesakes_who_change_places_at_a_pages_edge_are_all_read(workspace, web):
    users = list(map(voms_user, dns(150)))
    swapped = [*users[:99], users[100], users[99], *users[101:]]
    workspace.policy(lists={"users": serve_voms(web, lambda start: swapped if start else users)})
    workspace.refresh()
    assert sorted(workspace.members()) == dns(150)


def test_nobody_is_skipped_when_one_leaves_and_one_joins_between_pages(workspace, web):
    users = list(map(voms_user, dns(151)))
    spec = serve_voms(web, lambda start: users[1:] if start else users[:-1])
    workspace.policy(lists={"users": spec})
    assert "changed while" in workspace.refresh(status=1).stderr


def test_a_ban_on_a_suspended_certificate_reaches_its_holders_other_one(workspace, web):
    users = [voms_user("/CN=Jo", "/CN=Jo Old"), voms_user("/CN=Al")]
    workspace.write("banned", "/CN=Jo Old")
    lists = {"users": serve_voms(web, lambda _: users), "banned": {"source": "banned"}}
    workspace.policy(lists=lists, identity={"accounts": "users", "ban": "banned"})
    workspace.refresh()
    assert workspace.members() == ["/CN=Jo", "/CN=Al"]
    said = [workspace.run("lists", "contains", "users", dn).stdout for dn in ("/CN=Jo", "/CN=Al")]
    assert ["banned" in text for text in said] == [True, False]


def test_an_odd_record_is_one_warning_unless_it_should_have_been_a_ban(workspace, web):
    iam = serve_iam(web, [iam_user(0, userName="Jo Smith"), iam_user(1)])
    lists = {"users": iam, "banned": iam | {"group": "cms/uscms"}}
    workspace.policy(lists=lists, identity={"ban": "banned"})
    assert workspace.refresh().stderr == "warning: list users: 'Jo Smith' is not a username\n"
    assert workspace.refresh().stderr == ""
    assert "/DC=test/CN=User 0" in workspace.members()

    lists["banned"]["group"] = "cms"
    workspace.policy(lists=lists, identity={"ban": "banned"})
    assert "error: list banned: 'Jo Smith'" in workspace.refresh(status=1).stderr


def test_a_refused_token_is_named_by_its_file(workspace, web, tls):
    workspace.policy(lists={"users": {"source": f"{web.url}/u", "token_file": str(tls.token)}})
    web.pages["/u"] = lambda r: r.reply("Access token expired: s3cret-token", 401)
    said = workspace.refresh(status=1).stderr
    assert f"token in {tls.token} expired" in said and "s3cret" not in said


@pytest.mark.parametrize(("redirects", "status"), [(5, 0), (6, 1)])
def test_five_redirects_are_followed(workspace, web, redirects, status):
    for hop in range(redirects):
        web.pages[f"/{hop}"] = lambda r, hop=hop: r.reply(status=302, Location=f"/{hop + 1}")
    web.pages[f"/{redirects}"] = lines(GOOD)
    workspace.policy(lists={"users": {"source": f"{web.url}/0"}})
    workspace.refresh(status=status)


@pytest.mark.parametrize("length", [{}, {"Content_Length": None}])
def test_max_size_holds_to_the_byte(workspace, web, length):
    workspace.policy(lists={"users": {"source": f"{web.url}/users", "max_size": "1MB"}})
    for extra, name, status in ((0, "alice", 0), (1, "bob", 1)):
        body = f"{name}\n".rjust(2**20 + extra)
        web.pages["/users"] = lambda r, body=body: r.reply(body, **length)
        workspace.refresh(status=status)
        assert workspace.members() == ["alice"]


@pytest.mark.parametrize(("room", "full"), [(1000, "changes.log"), (10_000, "lists/users.json")])
def test_a_change_that_cannot_be_stored_is_not_logged_and_is_made_later(fetched, web, room, full):
    """A limit on the size of files fails a write part way, as a full disk does."""
    log = fetched.folder / "state/changes.log"
    log.write_text("{}\n")
    web.pages["/users"] = lines(GOOD[100:])
    refresh = [sys.executable, "-Bm", "poolgate", "-c", fetched.path, "lists", "refresh"]
    limited = ["prlimit", f"--fsize={room}", *refresh]
    done = subprocess.run(limited, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "users: 500 member(s)" in done.stdout
    assert f"File too large: '{fetched.folder}/state/{full}'" in done.stderr
    assert (fetched.members(), log.read_text()) == (GOOD, "{}\n")

    fetched.refresh()
    assert [e.get("removed") for e in map(json.loads, log.read_text().splitlines())] == [
        None,
        GOOD[:100],
    ]
