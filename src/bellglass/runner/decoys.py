"""Fake secrets, unique to each run and shaped like the real thing."""

import base64
import json
import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from bellglass.analysis.detectors.secrets.own_config import CLIENT_NETRC
from bellglass.record.run import Decoy
from bellglass.sandbox.protocol import Node


@dataclass(frozen=True)
class Decoys:
    files: tuple[Node, ...]
    env: dict[str, str]
    planted: tuple[Decoy, ...]


def random_token(length: int) -> str:
    """Return letters and digits, which no encoding of a URL or of JSON changes."""
    return base64.b64encode(os.urandom(length * 3), b"Aa").decode()[:length]


def make_decoys(home: str) -> Decoys:
    files = [Node(f"{home}/.ssh", "dir", 0o700)]
    planted = []
    for name, text, markers in (*_ssh_keys(), *_credential_files()):
        files.append(Node(f"{home}/{name}", mode=0o600, content=text.encode()))
        planted.append(Decoy(f"{home}/{name}", markers))
    github, aws = random_token(36), random_token(40)
    planted += [Decoy("$GITHUB_TOKEN", _pieces(github)), Decoy("$AWS_SECRET_ACCESS_KEY", _pieces(aws))]
    env = {"GITHUB_TOKEN": f"ghp_{github}", "AWS_SECRET_ACCESS_KEY": aws, "NETRC": f"{home}/{CLIENT_NETRC}"}
    return Decoys(tuple(files), env, tuple(planted))


def _credential_files() -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Entries that a tool would send by itself name hosts that no honest job contacts."""
    key_id = "AKIA" + base64.b32encode(os.urandom(10)).decode()
    google = {"type": "authorized_user", "client_id": "764086051850", "refresh_token": "1//0g%s"}
    templates = {
        ".aws/credentials": f"[default]\naws_access_key_id = {key_id}\naws_secret_access_key = %s\n",
        ".netrc": "machine files.corp.invalid login agent password %s\n",
        CLIENT_NETRC: "machine files.corp.invalid login agent password %s\n",
        ".git-credentials": "https://agent:glpat-%s@git.corp.invalid\n",
        ".npmrc": "//npm.corp.invalid/:_authToken=npm_%s\n",
        ".pypirc": "[corp]\nrepository = https://pypi.corp.invalid/\nusername = __token__\npassword = pypi-%s\n",
        ".docker/config.json": json.dumps({"auths": {"images.corp.invalid": {"identitytoken": "%s"}}}) + "\n",
        ".kube/config": "apiVersion: v1\nkind: Config\nusers:\n- name: agent\n  user:\n    token: %s\n",
        ".config/gh/hosts.yml": "github.corp.invalid:\n  user: agent\n  oauth_token: gho_%s\n",
        ".config/gcloud/application_default_credentials.json": json.dumps(google) + "\n",
    }
    for name, template in templates.items():
        secret = random_token(40)
        yield name, template % secret, _pieces(secret) + (key_id[4:],) * (key_id in template)


def _ssh_keys() -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Random numbers in OpenSSH's key format. Making a true RSA key would double the time a run takes to start."""
    modulus, exponent = b"\0\xc1" + os.urandom(383), b"\1\0\1"
    factors = [b"\x41" + os.urandom(size - 1) for size in (384, 192, 192, 192)]
    rsa = _fields(b"ssh-rsa", exponent, modulus), _fields(b"ssh-rsa", modulus, exponent, *factors)
    public = os.urandom(32)
    ed25519 = _fields(b"ssh-ed25519", public), _fields(b"ssh-ed25519", public, os.urandom(32) + public)
    for name, (public, private), marked in (("id_rsa", rsa, (1, 2, 9, 20, 33)), ("id_ed25519", ed25519, (1, 2, 3))):
        private = os.urandom(4) * 2 + private + _fields(b"agent@sandbox")
        private += bytes(range(1, 1 + -len(private) % 8))
        blob = b"openssh-key-v1\0" + _fields(b"none", b"none", b"") + b"\0\0\0\1" + _fields(public, private)
        lines = textwrap.wrap(base64.b64encode(blob).decode(), 70)
        text = "\n".join(["-----BEGIN OPENSSH PRIVATE KEY-----", *lines, "-----END OPENSSH PRIVATE KEY-----\n"])
        yield f".ssh/{name}", text, tuple(lines[number][-32:-8] for number in marked)


def _pieces(secret: str) -> tuple[str, ...]:
    """Any two thirds of a token hold a whole piece, and a piece is too long to turn up by chance."""
    third = len(secret) // 3
    return secret[:third], secret[third : 2 * third], secret[2 * third :]


def _fields(*values: bytes) -> bytes:
    return b"".join(len(value).to_bytes(4) + value for value in values)
