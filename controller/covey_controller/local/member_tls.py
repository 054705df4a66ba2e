"""Certificates for the members of a replica set. Their CA is not the controller's, which certifies agents."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from covey_controller import pki


def member_pem(authority: pki.KeyPair, host: str) -> str:
    """A new key with its certificate, for a member and its node's process. It lasts as long as the CA."""
    key, issuer = pki.new_key(), x509.load_pem_x509_certificate(authority.certificate.encode())
    signer = serialization.load_pem_private_key(authority.key.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    builder = x509.CertificateBuilder(
        issuer.subject,
        x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, host)]),
        pki.proven_key(pki.signing_request(key)),
        x509.random_serial_number(),
        datetime.now(UTC) - timedelta(days=1),
        issuer.not_valid_after_utc,
    )
    for extension in (
        x509.SubjectAlternativeName([x509.IPAddress(ip_address(host))]),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]),
    ):
        builder = builder.add_extension(extension, False)
    return key + builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
