import pytest

from poolgate.site_lists.line_formats import read_grid_mapfile, read_plain
from poolgate.site_lists.listing import Listing
from poolgate.site_lists.people import People

MAPFILE = """
"/CN=Jo" jo
"/CN=Al" al,alex
"/CN=Kim 1" kim
"/CN=Kim 2" kim
"/CN=Pat" .cms
"/CN=Sam" cmsuser
"/cms/*" cmsuser
"""


@pytest.fixture
def accounts(workspace):
    """The accounts that a list admits."""

    def admitted(users, banned="", domain=None, iam=None, **identity):
        lists = {name: {"source": name} for name in ("users", "banned", "iam")}
        lists["people"] = {"source": "people", "format": "grid-mapfile"}
        lists["users"] |= {"domain": domain} if domain else {}
        identity |= {"accounts": "people", "ban": "banned"}
        listings = {
            "people": read_grid_mapfile(MAPFILE),
            "users": read_plain(users),
            "banned": read_plain(banned),
            "iam": Listing(people=[iam] if iam else []),
        }
        people = People(workspace.policy(lists=lists, identity=identity), listings, "here")
        return {name for name in people.admitted_by("users") if "@" in name}

    return admitted


def test_a_dn_admits_the_accounts_that_are_its_alone(accounts):
    assert accounts("/CN=Jo\n/CN=Al") == {"jo@here", "al@here", "alex@here"}
    assert accounts("/CN=Kim 1\n/CN=Kim 2\n/CN=Pat\n/CN=Sam\nkim\ncmsuser") == set()


def test_personal_accounts_join_dns_but_never_pool_or_vo_accounts(accounts):
    assert accounts("/CN=Kim 2", personal_accounts="kim") == {"kim@here"}
    assert accounts("/CN=Kim 2\n/CN=Pat\n/CN=Sam", all_accounts_personal=True) == {"kim@here"}


def test_a_username_needs_a_joining_list_or_a_domain(accounts):
    assert accounts("jo\nstranger") == {"jo@here"}
    assert accounts("jo\nstranger", domain="there") == {"jo@there", "stranger@there"}


@pytest.mark.parametrize("ban", ["/CN=Kim 2", "kim", "kim@here"])
def test_a_ban_on_any_name_bans_the_person(accounts, ban):
    assert accounts("/CN=Kim 1\nkim\njo", ban, personal_accounts="kim") == {"jo@here"}


def test_a_banned_username_is_banned_in_every_declared_domain(accounts):
    assert accounts("stranger\nother", "stranger", domain="there") == {"other@there"}


def test_a_list_that_is_not_an_identity_list_widens_bans_but_admits_nobody(accounts):
    assert accounts("/CN=Other", iam=["/CN=Other", "/CN=Jo"]) == set()
    assert accounts("/CN=Jo", "/CN=Other", iam=["/CN=Other", "/CN=Jo"]) == set()
