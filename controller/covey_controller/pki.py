"""A controller's certificate authority."""

import hashlib
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes as PublicKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from covey_controller import environment
from covey_core.certificates import CLOCK_SKEW_SECONDS
from covey_core.errors import Invalid
from covey_proto.wire import SERVER_NAME

_NO_END = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # as RFC 5280 spells it
_PEER = "peer"


Kind = Literal["user", "machine", "peer"]


class Caller(NamedTuple):
    """A user; one of a model's machines; or another controller, which acts about one model."""

    name: str
    model: str
    public_key: str
    kind: Kind


class KeyPair(NamedTuple):
    key: str
    certificate: str


class Authority:
    def __init__(self, key: str, certificate: str) -> None:
        self._key = _load_key(key)
        self._subject = x509.load_pem_x509_certificate(certificate.encode()).subject
        self._lifetime = timedelta(seconds=environment.certificate_seconds())

    def issue_server(self) -> KeyPair:
        key = _new_key()
        builder = _builder(_subject(SERVER_NAME), self._subject, key.public_key(), self._lifetime)
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), False)
        builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        return KeyPair(_key_text(key), _sign(builder, self._key))

    def issue_user(self, name: str) -> KeyPair:
        key = _new_key()
        return KeyPair(_key_text(key), self.certify(key.public_key(), name))

    def certify(self, public_key: PublicKey, name: str, model: str = "", peer: bool = False) -> str:
        """A peer's lasts as long as its key is on record, since a move's ticket cannot be renewed."""
        subject = _subject(name, model, _PEER if peer else "")
        builder = _builder(subject, self._subject, public_key, None if peer else self._lifetime)
        return _sign(
            builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), False), self._key
        )


def new_authority(controller: str) -> KeyPair:
    """It never expires: it is the controller's identity, which every client, agent and backup pins."""
    key, subject = _new_key(), _subject(f"covey {controller}")
    builder = _builder(subject, subject, key.public_key()).add_extension(x509.BasicConstraints(True, 0), True)
    return KeyPair(_key_text(key), _sign(builder, key))


def new_key() -> str:
    return _key_text(_new_key())


def signing_request(key: str, purpose: str = "") -> bytes:
    """With a purpose, it is a proof that serves for nothing else."""
    builder = x509.CertificateSigningRequestBuilder(_subject(purpose))
    return builder.sign(_load_key(key), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def proven_key(signing_request: bytes, purpose: str = "") -> PublicKey:
    """The key of a request that its holder has signed."""
    try:
        request = x509.load_pem_x509_csr(signing_request)
        if request.is_signature_valid and request.subject == _subject(purpose):
            return request.public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise Invalid("the signing request is not valid")


def fingerprint(key: PublicKey) -> str:
    encoded = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(encoded).hexdigest()


@lru_cache(maxsize=1024)
def identify(certificate: bytes) -> Caller:
    """Reads a certificate that TLS has already verified."""
    parsed = x509.load_pem_x509_certificate(certificate)
    fields = {attribute.oid: str(attribute.value) for attribute in parsed.subject}
    model = fields.get(NameOID.ORGANIZATIONAL_UNIT_NAME, "")
    kind: Kind = "peer" if NameOID.ORGANIZATION_NAME in fields else "machine" if model else "user"
    return Caller(fields[NameOID.COMMON_NAME], model, fingerprint(parsed.public_key()), kind)


def _load_key(text: str) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(text.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _key_text(key: ec.EllipticCurvePrivateKey) -> str:
    encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*encoding).decode()


def _subject(name: str, model: str = "", role: str = "") -> x509.Name:
    fields = {
        NameOID.ORGANIZATION_NAME: role,
        NameOID.ORGANIZATIONAL_UNIT_NAME: model,
        NameOID.COMMON_NAME: name,
    }
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in fields.items() if value])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: PublicKey, lifetime: timedelta | None = None
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    start, end = now - timedelta(seconds=CLOCK_SKEW_SECONDS), now + lifetime if lifetime else _NO_END
    return x509.CertificateBuilder(issuer, subject, key, x509.random_serial_number(), start, end)


def _sign(builder: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey) -> str:
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
