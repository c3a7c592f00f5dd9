"""Short-lived certificates for the sandbox's servers."""

import datetime
import ipaddress
import secrets
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    path.touch(mode=0o600)
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    return key


def write_server_identity(directory: Path, names: Sequence[str]) -> None:
    """Writes a new authority's ca.crt, and tls.crt and tls.key for these DNS names or addresses."""
    ca_key = ec.generate_private_key(ec.SECP256R1())
    ca_name = _subject(f"sandbox-ca-{secrets.token_hex(4)}")
    now = datetime.datetime.now(datetime.UTC)

    def issue(
        file: str,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        *extensions: x509.ExtensionType,
    ) -> None:
        builder = x509.CertificateBuilder(
            issuer_name=ca_name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(hours=1),
            not_valid_after=now + datetime.timedelta(days=30),
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        certificate = builder.sign(ca_key, hashes.SHA256())
        (directory / file).write_bytes(certificate.public_bytes(serialization.Encoding.PEM))

    issue("ca.crt", ca_name, ca_key, x509.BasicConstraints(ca=True, path_length=0), _SIGNS_CERTS)
    alternatives = x509.SubjectAlternativeName(map(_alternative_name, names))
    issue("tls.crt", _subject("sandbox"), write_key(directory / "tls.key"), alternatives)


_SIGNS_CERTS = x509.KeyUsage(
    key_cert_sign=True,
    crl_sign=True,
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    encipher_only=False,
    decipher_only=False,
)


def _subject(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
