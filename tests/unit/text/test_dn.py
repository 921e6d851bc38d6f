import pytest
from cryptography import x509
from cryptography.x509.oid import NameOID
from hypothesis import given
from hypothesis import strategies as st

from poolgate.text.dn import parse_dn, spellings

OIDS = {"CN": NameOID.COMMON_NAME, "OU": NameOID.ORGANIZATIONAL_UNIT_NAME, "UID": NameOID.USER_ID}
pieces = st.sampled_from([*'ab0 ,+/\\"#=;<ü$', "/CN=", "+UID=", "\\x41", "x41", "\\/"])
values = st.lists(pieces, min_size=1, max_size=5).map("".join)
rdns = st.dictionaries(st.sampled_from(sorted(OIDS)), values, min_size=1, max_size=2)
subjects = st.lists(rdns, min_size=1, max_size=3)


def rfc4514(subject):
    parts = [[x509.NameAttribute(OIDS[k], v) for k, v in rdn.items()] for rdn in subject]
    return x509.Name(map(x509.RelativeDistinguishedName, parts)).rfc4514_string()


@pytest.mark.parametrize(
    "same",
    [
        ["/DC=ch/CN=a,b", r"CN=a\,b,DC=ch", r"CN=a\2Cb,DC=ch", 'CN="a,b", DC=ch', "/dc=ch/cn=a,b"],
        ["/O=Acme, Inc./CN=x", r"CN=x,O=Acme\, Inc."],
        ["/CN=dmwm/host.example", r"/CN=dmwm\/host.example", "CN=dmwm/host.example"],
        ["/CN=C++", r"/CN=C\+\+", r"CN=C\+\+"],
        ["/CN=Jörg", r"/CN=J\xC3\xB6rg", r"/CN=J\xc3\xb6rg", r"CN=J\C3\B6rg", "CN=Jörg"],
        [
            "/CN=a/emailAddress=a@b",
            "/CN=a/Email=a@b",
            "/CN=a/E=a@b",
            "EMAILADDRESS=a@b,CN=a",
            "1.2.840.113549.1.9.1=#1603614062,CN=a",
        ],
        ["/DC=x/CN=a+UID=b", "/DC=x/USERID=b+CN=a", "UID=b+CN=a,DC=x", "OID.2.5.4.3=a+uid=b,DC=x"],
        ["/CN=a", "/CN=a/CN=proxy", "/CN=a/CN=proxy/CN=limited proxy", "CN=proxy,CN=a"],
        ["/CN=Root/C=US", "C=US,CN=Root"],
    ],
)
def test_spellings_of_one_dn_are_equal(same):
    assert {parse_dn(text) for text in same} == {same[0]}


def test_different_people_are_not():
    texts = [
        *("/CN=a", "/CN=A", "/CN=a b", "/CN=a  b", "/CN=a/CN=123", "/CN=a/CN=proxy/CN=b"),
        *("/CN=a/CN=b", r"/CN=a\/CN=b", "/CN=a+CN=b", r"/CN=a\+CN=b", "/CN=b/CN=a", "/OU=a"),
        *("/CN=proxy", r"/CN=a\/CN=proxy", r"/CN=\xF6", "/CN=ö", r"/CN=a\x20", "/CN=a/CN=Proxy"),
    ]
    assert len({parse_dn(text) for text in texts}) == len(texts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("/cms/Role=pilot", "starts with an attribute"),
        ("/CN=", "no value"),
        ("CN=Smith, Jo,DC=org", "takes a backslash"),
        ("CN=a,", "expected NAME=value"),
        ("subject=/CN=a", "'subject' is not an attribute"),
        ("DC = org, DC = example, CN = Jo", "order"),
        ("/CN=a\tb", "control character"),
        ("CN=#zz", "DER"),
        ("/CN=" + "a" * 5000, "at most"),
        ("/" + "+".join(f"CN={n}" for n in range(6)), "too many"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_not_a_dn_is_refused_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_dn(text)


def test_both_openssl_spellings_are_known_but_none_that_is_someone_elses():
    assert spellings(parse_dn("/CN=ö/x+y")) == [r"/CN=\xC3\xB6/x+y", r"/CN=\xC3\xB6\/x\+y"]
    assert spellings(parse_dn("CN=a/CN=b")) == [r"/CN=a\/CN=b"]
    assert spellings(parse_dn("UID=b+CN=a")) == ["/CN=a+UID=b", "/UID=b+CN=a"]


@given(subjects)
def test_the_canonical_form_and_every_spelling_read_back(subject):
    dn = parse_dn(rfc4514(subject))
    assert {parse_dn(text) for text in (dn, *spellings(dn))} == {dn}


@given(subjects, subjects)
def test_dns_are_equal_only_if_the_subjects_are(one, other):
    assert (parse_dn(rfc4514(one)) == parse_dn(rfc4514(other))) == (one == other)


@given(st.lists(pieces | st.sampled_from(["CN=", "/DC=", "\n", "\udc80"]), max_size=9).map("".join))
def test_any_text_is_a_stable_dn_or_a_value_error(text):
    try:
        dn = parse_dn(text)
    except ValueError:
        return
    assert parse_dn(dn) == dn
