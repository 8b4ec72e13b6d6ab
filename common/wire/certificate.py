"""Turns the key into what TLS needs, since Python's `ssl` takes no pre-shared key.

The key is an Ed25519 private key. Its self-signed certificate is the same wherever it is made, and
both ends of a connection show it and trust no other.
"""

import datetime
import functools

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519


@functools.cache
def credentials(key: bytes) -> bytes:
    """The private key and its certificate, as PEM."""
    private = ed25519.Ed25519PrivateKey.from_private_bytes(key)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "chorus")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=private.public_key(),
        serial_number=1,
        # So that no machine's clock matters.
        not_valid_before=datetime.datetime(1960, 1, 1),
        not_valid_after=datetime.datetime(9999, 12, 31),
    ).sign(private, None)
    pem = serialization.Encoding.PEM
    return private.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ) + certificate.public_bytes(pem)
