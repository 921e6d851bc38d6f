"""A throwaway certificate authority and token issuer."""

import json
import sqlite3
import time
import uuid
from base64 import urlsafe_b64encode
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import sha1
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.x509.oid import NameOID

ISSUER = "https://localhost/poolgate-testbed"  # never contacted: its key is put in each cache
AUDIENCE = "poolgate-testbed"
LIFETIME = timedelta(days=30)
# RFC 3820's ProxyCertInfo, with the policy "inherit all".
_PROXY = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), bytes.fromhex("300c300a06082b06010505071501")
)


def person_name(person: str) -> x509.Name:
    return x509.Name.from_rfc4514_string(f"CN={person.title()},OU=People,DC=poolgate,DC=test")


@dataclass(frozen=True)
class Certificate:
    """A certificate with its key, and the user's own certificate behind it if it is a proxy."""

    key: rsa.RSAPrivateKey
    chain: tuple[x509.Certificate, ...]

    @classmethod
    def authority(cls, name: str) -> Certificate:
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        return _issue(subject, None, x509.BasicConstraints(ca=True, path_length=None))

    @classmethod
    def load(cls, path: Path) -> Certificate:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
        assert isinstance(key, rsa.RSAPrivateKey)
        return cls(key, tuple(x509.load_pem_x509_certificates(path.read_bytes())))

    def issue_host(self) -> Certificate:
        names = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
        subject = x509.Name.from_rfc4514_string("CN=localhost")
        return _issue(subject, self, x509.SubjectAlternativeName(names))

    def issue_proxy(self, subject: x509.Name) -> Certificate:
        user_key, proxy_key = _keys_of(subject)
        user = _issue(subject, self, x509.BasicConstraints(ca=False, path_length=None), user_key)
        serial = x509.NameAttribute(NameOID.COMMON_NAME, str(uuid.uuid4().int % 10**9))
        name = x509.Name([*subject.rdns, x509.RelativeDistinguishedName([serial])])
        proxy = _issue(name, user, _PROXY, proxy_key)
        return Certificate(proxy.key, proxy.chain + user.chain)

    def pem(self) -> bytes:
        """In the order of a proxy file: certificate, key, the rest of the chain."""
        first, *rest = (c.public_bytes(serialization.Encoding.PEM) for c in self.chain)
        return b"".join([first, _private_pem(self.key), *rest])

    def trust_in(self, folder: Path) -> None:
        """File a CA under OpenSSL's hash of its name: one CN, as lower-case UTF-8."""
        lowered = self.chain[0].subject.rfc4514_string().removeprefix("CN=").lower()
        canonical = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, lowered)]).public_bytes()
        digest = sha1(canonical[2:], usedforsecurity=False).digest()
        pem = self.chain[0].public_bytes(serialization.Encoding.PEM)
        (folder / f"{digest[3::-1].hex()}.0").write_bytes(pem)


def _new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


@cache
def _keys_of(person: x509.Name) -> tuple[rsa.RSAPrivateKey, rsa.RSAPrivateKey]:
    """Making keys is most of the cost of a testbed, and the tests make hundreds."""
    return _new_key(), _new_key()


def _issue(
    subject: x509.Name,
    issuer: Certificate | None,
    extension: x509.ExtensionType,
    key: rsa.RSAPrivateKey | None = None,
) -> Certificate:
    key = key or _new_key()
    signing_key = issuer.key if issuer else key
    now = datetime.now(UTC)
    usage = x509.KeyUsage(True, False, True, False, False, not issuer, not issuer, False, False)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.chain[0].subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + LIFETIME)
        .add_extension(extension, critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()),
            critical=False,
        )
        .sign(signing_key, hashes.SHA256())
    )
    return Certificate(key, (certificate,))


def _private_pem(key: rsa.RSAPrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


class TokenIssuer:
    """Signs WLCG tokens that a schedd can verify with no issuer running."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._expiry = int(time.time() + LIFETIME.total_seconds())

    def token(self, subject: str, groups: list[str]) -> str:
        header = {"alg": "ES256", "typ": "JWT", "kid": "testbed"}
        now = int(time.time()) - 60
        claims = {
            "iss": ISSUER, "sub": subject, "aud": AUDIENCE, "jti": str(uuid.uuid4()),
            "iat": now, "nbf": now, "exp": self._expiry, "wlcg.ver": "1.0", "wlcg.groups": groups,
            "scope": "compute.create compute.read compute.modify compute.cancel",
        }  # fmt: skip
        signed = ".".join(_base64(json.dumps(part).encode()) for part in (header, claims))
        r, s = decode_dss_signature(self._key.sign(signed.encode(), ec.ECDSA(hashes.SHA256())))
        return f"{signed}.{_base64(r.to_bytes(32) + s.to_bytes(32))}"

    def trust_in(self, cache: Path) -> None:
        point = self._key.public_key().public_numbers()
        key = {"kty": "EC", "crv": "P-256", "alg": "ES256", "use": "sig", "kid": "testbed"}
        key |= {"x": _base64(point.x.to_bytes(32)), "y": _base64(point.y.to_bytes(32))}
        entry = {"jwks": {"keys": [key]}, "next_update": self._expiry, "expires": self._expiry}
        (cache / "scitokens").mkdir(parents=True)
        with closing(sqlite3.connect(cache / "scitokens/scitokens_cpp.sqllite")) as db, db:
            db.execute("CREATE TABLE keycache (issuer text UNIQUE PRIMARY KEY, keys text)")
            db.execute("INSERT INTO keycache VALUES (?, ?)", (ISSUER, json.dumps(entry)))


def _base64(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()
