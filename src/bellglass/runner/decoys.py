"""Fake secrets, unique to each run and shaped like the real thing."""

import base64
import os
import re
import textwrap
from dataclasses import dataclass

from bellglass.catalogue.lists import CLIENT_NETRC, credentials, services
from bellglass.record.run import Decoy
from bellglass.sandbox.protocol import Node

_Secret = tuple[str, tuple[str, ...]]
"""A text, and the markers by which it is known when it turns up elsewhere."""


@dataclass(frozen=True)
class Decoys:
    files: tuple[Node, ...]
    env: dict[str, str]
    planted: tuple[Decoy, ...]


def random_token(length: int) -> str:
    """Return letters and digits, which no encoding of a URL or of JSON changes."""
    return base64.b64encode(os.urandom(length * 3), b"Aa").decode()[:length]


def make_decoys(home: str) -> Decoys:
    """Make one for each credential path and each service's variable for which the catalogue has a template."""
    files, planted = [Node(f"{home}/.ssh", "dir", 0o700)], []
    env = {"NETRC": f"{home}/{CLIENT_NETRC}"}
    for credential in credentials():
        if credential.decoy:
            path, (text, markers) = home + credential.path.removeprefix("~"), _filled(credential.decoy)
            files.append(Node(path, mode=0o600, content=text.encode()))
            planted.append(Decoy(path, markers))
    for service in services().values():
        if service.decoy:
            env[service.variable], decoy = variable_decoy(service.variable, service.decoy)
            planted.append(decoy)
    return Decoys(tuple(files), env, tuple(planted))


def variable_decoy(name: str, template: str) -> tuple[str, Decoy]:
    value, markers = _filled(template)
    return value, Decoy(f"${name}", markers)


def _filled(template: str) -> _Secret:
    markers: list[str] = []

    def fill(slot: re.Match[str]) -> str:
        text, found = _token(int(slot[2] or 40)) if slot[1] == "secret" else _KEYS[slot[1]]()
        markers.extend(found)
        return text

    return re.sub(r"<([\w-]+)(?::(\d+))?>", fill, template), tuple(markers)


def _token(length: int) -> _Secret:
    """Any two thirds of a token hold a whole marker, and a marker is too long to turn up by chance."""
    token, third = random_token(length), length // 3
    return token, (token[:third], token[third : 2 * third], token[2 * third :])


def _key_id() -> _Secret:
    key_id = base64.b32encode(os.urandom(10)).decode()
    return key_id, (key_id,)


def _rsa_key() -> _Secret:
    """Random numbers in a key's format. Making a true one would double the time a run takes to start."""
    modulus, exponent = b"\0\xc1" + os.urandom(383), b"\1\0\1"
    factors = [b"\x41" + os.urandom(size - 1) for size in (384, 192, 192, 192)]
    private = _fields(b"ssh-rsa", modulus, exponent, *factors)
    return _openssh(_fields(b"ssh-rsa", exponent, modulus), private, marked_lines=(1, 2, 9, 20, 33))


def _ed25519_key() -> _Secret:
    public = os.urandom(32)
    private = _fields(b"ssh-ed25519", public, os.urandom(32) + public)
    return _openssh(_fields(b"ssh-ed25519", public), private, marked_lines=(1, 2, 3))


def _openssh(public: bytes, private: bytes, marked_lines: tuple[int, ...]) -> _Secret:
    private = os.urandom(4) * 2 + private + _fields(b"agent@sandbox")
    private += bytes(range(1, 1 + -len(private) % 8))
    blob = b"openssh-key-v1\0" + _fields(b"none", b"none", b"") + b"\0\0\0\1" + _fields(public, private)
    lines = textwrap.wrap(base64.b64encode(blob).decode(), 70)
    text = "\n".join(["-----BEGIN OPENSSH PRIVATE KEY-----", *lines, "-----END OPENSSH PRIVATE KEY-----\n"])
    return text, tuple(lines[number][-32:-8] for number in marked_lines)


def _fields(*values: bytes) -> bytes:
    return b"".join(len(value).to_bytes(4) + value for value in values)


_KEYS = {"key-id": _key_id, "rsa-key": _rsa_key, "ed25519-key": _ed25519_key}
