"""Whatever stands in a directory's reply, the result is valid members or a clear error."""

import copy
import json
from types import SimpleNamespace

import pytest

from poolgate.site_lists.directories import read_directory
from poolgate.site_lists.listing import SourceError, parse_member

CERTIFICATES = {"urn:indigo-dc:scim:schemas:IndigoUser": {"certificates": [{"subjectDn": "CN=a"}]}}
IAM = {"id": "1", "userName": "jo", "active": False, "groups": [{"display": "g"}], **CERTIFICATES}
VOMS = {"id": 1, "suspended": True, "fqans": ["/g"], "certificates": [{"subjectString": "/CN=a"}]}
ODD = [None, 0, -1, 1.5, float("nan"), "", "false", "\ud800", "/CN=\ud800", "a\n", [], [[]], {}]


def variations(value):
    """With each part in turn replaced by each odd value."""
    yield from ODD
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for part in variations(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed


@pytest.mark.parametrize("is_ban", [False, True])
@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("iam-scim", {"totalResults": 1, "Resources": [IAM]}),
        ("voms-admin", {"count": 1, "result": [VOMS]}),
        ("cric", {"desc": {"columns": ["username", "dn"]}, "result": [["jo", "/CN=a"]]}),
        ("cric", {"g": {"users": [{"login": "jo"}]}}),
    ],
)
def test_no_odd_value_crashes_or_lets_someone_suspended_in(kind, reply, is_ban):
    spec = SimpleNamespace(format=kind, issuer=None, group=None, domain="d")
    read = 0
    for content in map(json.dumps, variations(reply)):
        try:
            listing = read_directory(spec, lambda _, content=content: content.encode(), is_ban)
        except SourceError:
            continue
        read += 1
        json.dumps(vars(listing), ensure_ascii=False).encode()
        assert list(map(parse_member, listing.members)) == listing.members
        assert is_ban or kind == "cric" or not listing.members, content
    assert read
