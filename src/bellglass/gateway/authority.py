"""The run's certificate authority. Its key exists only in this process's memory.

The certificates are written as DER here because every run needs one before its first command, and importing
`cryptography.x509` takes five times as long as importing the signing code alone.
"""

import base64
import hashlib
import os
import time
from ipaddress import ip_address

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256

from bellglass import hosts

_DAY = 86400


def _der(tag: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    width = (len(content).bit_length() + 7) // 8
    length = bytes([len(content)]) if len(content) < 0x80 else bytes([0x80 | width]) + len(content).to_bytes(width)
    return bytes([tag]) + length + content


def _sequence(*parts: bytes) -> bytes:
    return _der(0x30, *parts)


def _oid(encoded: str) -> bytes:
    return _der(0x06, bytes.fromhex(encoded))


_TRUE = _der(0x01, b"\xff")
_P256, _EC_KEY, _ECDSA_SHA256 = _oid("2a8648ce3d030107"), _oid("2a8648ce3d0201"), _sequence(_oid("2a8648ce3d040302"))
_COMMON_NAME, _SERVER_AUTH = _oid("550403"), _oid("2b06010505070301")
_SUBJECT_KEY_ID, _KEY_USAGE, _ALT_NAME = _oid("551d0e"), _oid("551d0f"), _oid("551d11")
_CONSTRAINTS, _AUTHORITY_KEY_ID, _EXTENDED_USAGE = _oid("551d13"), _oid("551d23"), _oid("551d25")
_SIGNS_CERTIFICATES, _SIGNS_HANDSHAKES = _der(0x03, b"\x01\x06"), _der(0x03, b"\x07\x80")


def _extension(oid: bytes, value: bytes, *, critical: bool = False) -> bytes:
    return _sequence(oid, _TRUE if critical else b"", _der(0x04, value))


def _name(common_name: str) -> bytes:
    return _sequence(_der(0x31, _sequence(_COMMON_NAME, _der(0x0C, common_name.encode()))))


def _time(offset: int) -> bytes:
    moment = time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + offset)).encode()
    return _der(0x17, moment[2:]) if moment < b"2050" else _der(0x18, moment)


def _point(key: ec.EllipticCurvePrivateKey) -> bytes:
    numbers = key.public_key().public_numbers()
    return b"\x04" + numbers.x.to_bytes(32) + numbers.y.to_bytes(32)


def _key_id(key: ec.EllipticCurvePrivateKey) -> bytes:
    return hashlib.sha256(_point(key)).digest()[:20]


def _alt_name(host: str) -> bytes:
    if hosts.is_address(host):
        return _der(0x87, ip_address(host).packed)
    return _der(0x82, host.encode("ascii", "replace") or b"invalid")


def _pem(label: str, der: bytes) -> bytes:
    text = base64.b64encode(der).decode()
    lines = (text[at : at + 64] for at in range(0, len(text), 64))
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----\n"]).encode()


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"Bellglass run {os.urandom(4).hex()}")
        self.pem = self._certify(
            self._name,
            self._key,
            _extension(_CONSTRAINTS, _sequence(_TRUE, _der(0x02, b"\0")), critical=True),
            _extension(_KEY_USAGE, _SIGNS_CERTIFICATES, critical=True),
        )

    def issue(self, host: str) -> bytes:
        """Return a new key and its certificate for a name or an address, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self._certify(
            _name(host.encode("ascii", "replace").decode()[:64] or "invalid"),
            key,
            _extension(_CONSTRAINTS, _sequence(), critical=True),
            _extension(_KEY_USAGE, _SIGNS_HANDSHAKES, critical=True),
            _extension(_EXTENDED_USAGE, _sequence(_SERVER_AUTH)),
            _extension(_ALT_NAME, _sequence(_alt_name(host))),
        )
        secret = _der(0x04, key.private_numbers().private_value.to_bytes(32))
        private = _sequence(_der(0x02, b"\x01"), secret, _der(0xA0, _P256), _der(0xA1, _der(0x03, b"\0", _point(key))))
        return certificate + _pem("EC PRIVATE KEY", private)

    def _certify(self, subject: bytes, key: ec.EllipticCurvePrivateKey, *extensions: bytes) -> bytes:
        """Sign a certificate (RFC 5280 section 4.1). Strict clients insist on both key identifiers."""
        identifiers = (
            _extension(_SUBJECT_KEY_ID, _der(0x04, _key_id(key))),
            _extension(_AUTHORITY_KEY_ID, _sequence(_der(0x80, _key_id(self._key)))),
        )
        signed = _sequence(
            _der(0xA0, _der(0x02, b"\x02")),
            _der(0x02, b"\x01", os.urandom(15)),
            _ECDSA_SHA256,
            self._name,
            _sequence(_time(-2 * _DAY), _time(90 * _DAY)),
            subject,
            _sequence(_sequence(_EC_KEY, _P256), _der(0x03, b"\0", _point(key))),
            _der(0xA3, _sequence(*extensions, *identifiers)),
        )
        signature = self._key.sign(signed, ec.ECDSA(SHA256()))
        return _pem("CERTIFICATE", _sequence(signed, _ECDSA_SHA256, _der(0x03, b"\0", signature)))
