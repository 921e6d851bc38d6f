"""Distinguished names: every spelling in, one spelling out.

A DN is a string in canonical slash form, so equal DNs are equal strings, and a million of them
fit in a set. In that form attribute names are OpenSSL's, text is raw UTF-8, the parts of a
multi-valued RDN are sorted, and a character is escaped only where it would be misread.
"""

from __future__ import annotations

import itertools
import math
import re
from functools import lru_cache
from typing import NewType

from poolgate.text.quoting import CONTROL_CHARACTER

DN = NewType("DN", str)
_Rdn = list[tuple[str, str]]

MAX_LENGTH = 4096
MAX_ORDERINGS = 120  # of the parts of multi-valued RDNs; each is a line in a map

# OpenSSL's name for each attribute, then its OID and the other names in use.
_ATTRIBUTES = """
    CN 2.5.4.3 commonName | SN 2.5.4.4 surname | serialNumber 2.5.4.5 | C 2.5.4.6 countryName
    L 2.5.4.7 localityName | ST 2.5.4.8 stateOrProvinceName S SP | street 2.5.4.9 streetAddress
    O 2.5.4.10 organizationName | OU 2.5.4.11 organizationalUnitName | title 2.5.4.12
    description 2.5.4.13 | businessCategory 2.5.4.15 | postalAddress 2.5.4.16
    postalCode 2.5.4.17 | telephoneNumber 2.5.4.20 | name 2.5.4.41 | GN 2.5.4.42 givenName
    initials 2.5.4.43 | generationQualifier 2.5.4.44 | x500UniqueIdentifier 2.5.4.45
    dnQualifier 2.5.4.46 | pseudonym 2.5.4.65 | organizationIdentifier 2.5.4.97
    DC 0.9.2342.19200300.100.1.25 domainComponent | UID 0.9.2342.19200300.100.1.1 USERID
    emailAddress 1.2.840.113549.1.9.1 Email E | unstructuredName 1.2.840.113549.1.9.2
"""
_NAMES = {
    alias.lower(): names.split()[0]
    for names in re.split(r"[|\n]", _ATTRIBUTES)
    for alias in names.split()
}
_TYPE = "(?ai:{}|(?:oid\\.)?[0-2](?:\\.[0-9]+){{2,}})".format("|".join(filter(str.isalnum, _NAMES)))
_SEPARATOR = re.compile(rf"(?<!\\)([/+])({_TYPE})=")
_SLASH_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})|\\([/+])")
_NEEDS_ESCAPE = re.compile(
    rf"([/+](?={_TYPE}=))"
    # A backslash before a digit is a group reference in a map file; " " at the end gets trimmed.
    r"|\\(?=[/+0-9]|x[0-9a-fA-F]{2}|\Z)"
    r"|[\x00-\x1f\x7f\udc80-\udcff]| \Z"
)
_COMMA_PART = re.compile(
    r' *([\w.]+) *= *(?! )(?:"((?:[^"\\]|\\.)*)"|((?:[^,+"\\ ]|\\.| +(?=[^,+ ]))*)) *([,+]|\Z)'
)
_COMMA_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2})|\\(.)")
_PROXY_RDNS = ([("CN", "proxy")], [("CN", "limited proxy")])
# Nearly every real DN has this shape. It is its own canonical form and only spelling, and has
# none of the characters that could make a line of a list ambiguous.
is_simple = re.compile(
    r"(?:/(?:CN|DC|OU|O|C|L|ST|UID|emailAddress)=(?! )[ A-Za-z0-9.:@_'()-]+(?<! ))+(?<!proxy)"
).fullmatch


def looks_like_dn(text: str) -> bool:
    return text.startswith("/") or bool(re.match(r"[\w.]+ *=", text))


def parse_dn(text: str) -> DN:
    """Read slash form or RFC 4514 form. Raises ValueError with the reason."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a DN has at most {MAX_LENGTH} characters")
    shortcut = text
    if text.startswith("CN=") and "/" not in text:
        shortcut = "/" + "/".join(reversed(text.replace(", ", ",").split(",")))
    if is_simple(shortcut):
        return DN(shortcut)
    if CONTROL_CHARACTER.search(text):
        raise ValueError("a DN cannot hold a tab or another control character")
    rdns = _read_slash_form(text) if text.startswith("/") else _read_comma_form(text)
    # A numeric CN stays: only the certificate could show it to be a proxy's.
    while len(rdns) > 1 and rdns[-1] in _PROXY_RDNS:
        rdns.pop()
    if math.prod(math.factorial(len(rdn)) for rdn in rdns) > MAX_ORDERINGS:
        raise ValueError("this DN has too many values joined by +")
    return _canonical(rdns)


def spellings(dn: DN) -> list[str]:
    """The strings that HTCondor makes of a certificate with this subject.

    OpenSSL 3 escapes / and + in values and older versions do not; the certificate decides the
    order within an RDN. A spelling that would also read as another DN is left out.
    """
    if is_simple(dn):
        return [dn]
    found = {
        "".join("/" + "+".join(f"{k}={_as_openssl(v, escape)}" for k, v in rdn) for rdn in rdns)
        for rdns in itertools.product(*map(itertools.permutations, _read_slash_form(dn)))
        for escape in (True, False)
    }
    return sorted(text for text in found if _reads_as(text, dn))


def _reads_as(text: str, dn: DN) -> bool:
    try:
        return _canonical(_read_slash_form(text)) == dn
    except ValueError:
        return False


@lru_cache(maxsize=256)
def _attribute(name: str) -> str:
    key = name.lower().removeprefix("oid.")
    if key not in _NAMES and not re.fullmatch(_TYPE, key):
        raise ValueError(f"{name!r} is not an attribute of a DN, such as CN, OU or DC")
    return _NAMES.get(key, key)


def _read_slash_form(text: str) -> list[_Rdn]:
    before, *parts = _SEPARATOR.split(text)
    if before or not parts:
        raise ValueError("a DN starts with an attribute, as in /DC=org/CN=Jo")
    rdns: list[_Rdn] = []
    for index in range(0, len(parts), 3):
        separator, name, value = parts[index : index + 3]
        if separator == "/":
            rdns.append([])
        rdns[-1].append((_attribute(name), _unescape(_SLASH_ESCAPE, value)))
    return rdns


def _read_comma_form(text: str) -> list[_Rdn]:
    rdns: list[_Rdn] = [[]]
    position, separator, spaced = 0, ",", False
    while separator:
        if not (part := _COMMA_PART.match(text, position)):
            raise ValueError(
                f"expected NAME=value at {text[position:][:30]!r}; a comma, plus or quote "
                "inside a value takes a backslash"
            )
        name, quoted, bare, separator = part.groups()
        spaced = spaced or part[0].startswith(" ") or part[0][len(name)] == " "
        if bare and bare.startswith("#"):
            value = _from_der(bare[1:])
        else:
            value = _unescape(_COMMA_ESCAPE, bare if quoted is None else quoted)
        rdns[0].append((_attribute(name), value))
        if separator == ",":
            rdns.insert(0, [])
        position = part.end()
    # `openssl x509 -subject` prints commas and spaces, but in the order of the slash form.
    if spaced and rdns[-1][0][0] in ("C", "DC") and rdns[0][0][0] not in ("C", "DC"):
        raise ValueError(
            "the order of this DN's parts is unclear; write it in slash form, as "
            "`openssl x509 -noout -subject -nameopt compat` prints it"
        )
    return rdns


def _unescape(escape: re.Pattern[bytes], value: str) -> str:
    if not value:
        raise ValueError("a part of this DN has no value")
    if value.isascii() and "\\" not in value:
        return value
    data = value.encode(errors="surrogateescape")
    data = escape.sub(lambda match: match[2] or bytes([int(match[1], 16)]), data)
    return data.decode(errors="surrogateescape")  # old certificates hold Latin-1


def _from_der(digits: str) -> str:
    """Java writes the value of an attribute that it has no name for as #<DER in hex>."""
    if not re.fullmatch(r"(?i)(0c|13|16)[0-7][0-9a-f]([0-9a-f]{2})+", digits):
        raise ValueError("a value that starts with # must be a DER string in hex, or use \\#")
    data = bytes.fromhex(digits)
    if data[1] != len(data) - 2:
        raise ValueError("a #-value of this DN has the wrong length")
    return data[2:].decode(errors="surrogateescape")


def _canonical(rdns: list[_Rdn]) -> DN:
    def escaped(value: str) -> str:
        return _NEEDS_ESCAPE.sub(lambda m: "\\" + m[1] if m[1] else _hex(m), value)

    return DN("".join("/" + "+".join(f"{k}={escaped(v)}" for k, v in sorted(r)) for r in rdns))


def _as_openssl(value: str, escape: bool) -> str:
    if escape:
        value = value.replace("/", "\\/").replace("+", "\\+")
    return re.sub(r"[^ -~]", _hex, value)


def _hex(match: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02X}" for byte in match[0].encode(errors="surrogateescape"))
