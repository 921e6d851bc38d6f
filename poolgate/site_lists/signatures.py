"""Detached signatures, as `openssl dgst -sha256 -sign` and `openssl pkeyutl -rawin` make them."""

from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from poolgate.site_lists.listing import SourceError


def verify(content: bytes, signature: bytes, public_key: Path) -> None:
    try:
        key = serialization.load_pem_public_key(public_key.read_bytes())
    except ValueError, UnsupportedAlgorithm:
        raise SourceError(f"{public_key} is not a PEM public key") from None
    try:
        if isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(signature, content)
        elif isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(signature, content, ec.ECDSA(hashes.SHA256()))
        elif isinstance(key, rsa.RSAPublicKey):
            key.verify(signature, content, padding.PKCS1v15(), hashes.SHA256())
        else:
            raise SourceError(f"{public_key} is not an Ed25519, EC or RSA key")
    except InvalidSignature:
        raise SourceError(f"its signature does not match {public_key}") from None
