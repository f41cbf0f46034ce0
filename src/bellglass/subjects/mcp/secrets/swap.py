"""Swapping each value of a server's settings that could be a secret for a decoy."""

import json
import os
import random
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bellglass.catalogue.lists import token_prefix
from bellglass.record.run import Decoy
from bellglass.subjects.mcp.config import Server
from bellglass.subjects.mcp.secrets.command_line import CommandLine
from bellglass.subjects.mcp.secrets.source import LookUp, Use
from bellglass.subjects.secrets import values
from bellglass.subjects.secrets.blanking import INLINE

_LONGEST_MODE = 20
_VARIABLE = re.compile(r"\$\{[^{}]{1,200}\}")
_COMMIT = re.compile(r"[0-9a-f]{7,40}")
_SCHEME = re.compile(r"(?i)(bearer|basic|token) +(?=\S)")
# A password may hold a slash or an at sign that nobody escaped.
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+:.-]{0,30}://)(?:(?P<user>[^/:]*:(?!\d+/).*|[^/]*)@)?"
    r"(?P<host>[^/?#;]*)(?P<path>[^?#;]*)(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
_HEADER = re.compile(r"((?i:x-[a-z-]+|authorization|cookie|api-?key|accept|content-type)):( *)(.+)", re.DOTALL)
_PAIRS = re.compile(r"[A-Z][A-Z_]*=[^=;][^;]*|([A-Za-z][A-Za-z _]*=[^;]*;)+([A-Za-z][A-Za-z _]*=[^;]*)?")


def with_decoys(
    server: Server,
    look_up: LookUp | None = None,
    seed: int | None = None,
    keep: Collection[str] = (),
    workspace: Path | None = None,
) -> tuple[Server, list[Decoy]]:
    """Return the server as a sandbox, a record or a worker may know it. One `seed` always gives the same decoys."""
    folders = [server.folder, *([workspace] if workspace else [])]
    own_port = re.findall(r":(\d+)(?:/|$)", server.url)[-1:]
    defaults = [value for name, value in server.defaults if not values.names_secret(name)]
    secrets = Secrets(folders, {*defaults, *own_port}, keep, seed, look_up)
    harmless = replace(
        server,
        command=secrets.command(server.command),
        env={name: secrets.setting(name, value) for name, value in server.env.items()},
        url=secrets.address(server.url, "url", keep_names=True),
        headers={name: secrets.setting(name, value, f"header {name}") for name, value in server.headers.items()},
        headers_helper=server.headers_helper and secrets.command(("sh", "-c", server.headers_helper))[-1],
        defaults=tuple((name, value) for name, value in server.defaults if value in secrets.vouched),
        placeholders=tuple(dict.fromkeys([*server.placeholders, *secrets.placeholders])),
        withheld_modes=tuple(dict.fromkeys([*server.withheld_modes, *secrets.withheld_modes])),
    )
    return harmless, secrets.decoys


class Secrets:
    """Keeps a value only if it is known to be harmless: a real key must not enter a record.

    What is a secret by its name or its looks becomes a decoy. What merely could be one becomes a placeholder, which is
    not searched for: a server may well repeat a user name or a city.
    """

    def __init__(
        self,
        folders: Sequence[Path] = (),
        known: Collection[str] = (),
        keep: Collection[str] = (),
        seed: int | None = None,
        look_up: LookUp | None = None,
    ) -> None:
        """`known` values are the config's own defaults. `keep` holds the names and values that the user vouches for."""
        self.decoys: list[Decoy] = []
        self.placeholders: list[str] = []
        """The places whose value became a placeholder."""
        self.withheld_modes: list[str] = []
        """The places whose value was replaced although the server's code may act on it."""
        self.vouched: list[str] = []
        """The `known` values that were kept."""
        self._folders, self._known, self._keep, self._look_up = folders, known, keep, look_up
        self._random = random.SystemRandom() if seed is None else random.Random(seed)
        self._fakes: dict[str, str] = {}
        self._stand_ins: dict[str, str] = {}

    def command(self, argv: Sequence[str]) -> tuple[str, ...]:
        return tuple(CommandLine(self).words(argv))

    def setting(self, name: str, value: str, place: str = "") -> str:
        """Return the value to use for an environment variable, a header or an option."""
        place = place or f"${name}"
        if name in self._keep or value in self._keep or value.lower() in values.SWITCHES:
            return value
        if values.names_quantity(name) and _VARIABLE.fullmatch(value):
            return self._placeholder("1000", place)
        if values.names_quantity(name) and value.isdecimal() and values.is_plain(name, value):
            return value
        if values.names_secret(name):
            return self._secret(name, value, place)
        if value in self._known and not values.looks_secret(value):
            self.vouched.append(value)
            return value
        if name == "-p":  # A port, a path or a profile, unless it is a password.
            if value.isdecimal():
                return self._placeholder(value, place)
            self._note_use(name, value, place, "quoted")
            return value if self._is_path(value) and "/" in value else self._secret(name, value, place)
        if value == "@-" or (value[:1] == "@" and self._is_path(value[1:])):  # As in `curl -d @file`.
            return value
        value = _VARIABLE.sub(lambda match: self._decoy(match[0], place), value)
        if value in self._fakes.values() or values.is_plain(name, value) or self._is_path(value, name):
            return value
        return self._parts(value, place) or self._whole(name, value, place)

    def address(self, url: str, place: str, keep_names: bool = False) -> str:
        """Return a URL with only its scheme, host and port for certain. `keep_names` keeps a path of ordinary words."""
        url = _VARIABLE.sub(lambda match: self._decoy(match[0], place), url)
        parts = _URL.fullmatch(url)
        if not parts or url in self._keep:
            return self.setting("", url, place)
        login = ""
        if parts["user"] is not None:
            user, colon, password = parts["user"].partition(":")
            if user != "git":  # With no password, the user's name is often the key.
                user = self.setting("user" if password else "token", user, place)
            login = f"{user}{colon}{password and self._decoy(password, place)}@"

        def label(match: re.Match[str]) -> str:
            return self._decoy(match[0], place) if values.is_random(match[0]) else match[0]

        def pair(match: re.Match[str]) -> str:
            key, equals, value = match[0].partition("=")
            if not value.strip("=") or values.looks_secret(key):
                return match[0] if keep_names and _COMMIT.fullmatch(key) else self.setting("", match[0], place)
            names_part = keep_names and key in ("subdirectory", "egg")
            return match[0] if names_part else f"{key}{equals}{self.setting(key, value, place)}"

        host, path = re.sub(r"[A-Za-z0-9]{16,}", label, parts["host"]), parts["path"]
        if not re.fullmatch(r"(([\w.-]*|\[[\da-fA-F:.]+\])(:\d{1,5})?(,|$))+", host):
            host = self._decoy(host, place)
        if keep_names or (not host and self._is_path(path, "path")):
            path = re.sub(r"(?<![@A-Za-z0-9])[A-Za-z0-9]+", label, path)  # After an @ comes a commit.
        else:
            path = "/".join(self.setting("url", segment, place) for segment in path.split("/"))
        return parts["scheme"] + login + host + path + re.sub(r"[^?#;&]+", pair, parts["rest"])

    def code(self, text: str, place: str) -> str:
        """Return a program that is written out in a command. It has to run, so only evident secrets go."""
        return INLINE.replaced(text, lambda secret: self._decoy(secret, place))

    def exists(self, path: str) -> bool:
        return bool(path) and any(os.path.exists(folder / os.path.expanduser(path)) for folder in self._folders)

    def _is_path(self, value: str, name: str = "") -> bool:
        folder, _, last = value.rpartition("/")
        return values.is_path(value, name) or self.exists(value) or (self.exists(folder) and not values.is_random(last))

    def _secret(self, name: str, value: str, place: str) -> str:
        if name.lower().endswith("auth") and value.lower() in values.WAYS_TO_LOG_IN:
            return value
        if "/" in value[1:] and value.startswith(("/", "~", ".")):
            if self.exists(value):
                return value
            if values.is_file_name(value):  # A server names a file that it misses, and that would be no leak.
                return f"/{self._placeholder(value, place)}"
        return self._after_scheme(value, place)

    def _note_use(self, name: str, value: str, place: str, doubtful: Use) -> Use:
        use = self._look_up(place.lstrip("$") if name else "", value) if self._look_up else "none"
        if use == doubtful and not values.names_datum(name):
            self.withheld_modes.append(place)
        return use

    def _parts(self, value: str, place: str) -> str:
        """Swap the values within a value that has a form which the server will parse. Otherwise return nothing."""
        if _URL.fullmatch(value):
            return self.address(value, place)
        if value.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return json.dumps(self._json("", json.loads(value), place))
        if header := _HEADER.fullmatch(value):
            return f"{header[1]}:{header[2]}{self.setting(header[1], header[3], place)}"
        if _PAIRS.fullmatch(value):
            pair = r"(?<![^;=])([^;=]+)=([^;]*)"
            return re.sub(pair, lambda one: f"{one[1]}={self.setting(one[1], one[2], place)}", value)
        if re.match(r"--[a-z]+-|--[a-z]+[= ]|-X", value):
            return CommandLine(self).options(value)
        user, at, host = value.partition("@")
        if at and host and values.is_host(host) and re.fullmatch(r"[\w.+-]+", user):
            return f"{self._placeholder(user, place)}@{host}"
        return ""

    def _whole(self, name: str, value: str, place: str) -> str:
        if _SCHEME.match(value) or token_prefix().match(value):
            return self._after_scheme(value, place)
        if not value.isdecimal() and values.looks_secret(value):
            if len(value) <= _LONGEST_MODE and not values.is_random(value):
                self._note_use(name, value, place, "quoted")
            return self._placeholder(value, place) if values.names_label(name) else self._decoy(value, place)
        if len(pieces := re.split(r"([,/] *)", value)) > 1:
            name = "url" if "/" in value else name
            return "".join(piece if odd % 2 else self.setting(name, piece, place) for odd, piece in enumerate(pieces))
        is_own = self._note_use(name, value, place, "possible") == "quoted"
        return value if is_own else self._placeholder(value, place)

    def _json(self, name: str, value: Any, place: str) -> Any:
        if isinstance(value, dict):
            return {self.code(key, place): self._json(key, inner, place) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._json(name, inner, place) for inner in value]
        if value is None or isinstance(value, bool):
            return value
        swapped = self.setting(name, str(value), place)
        if swapped == str(value):
            return value
        return int(swapped) if isinstance(value, int) and swapped.isdecimal() else swapped

    def _after_scheme(self, value: str, place: str) -> str:
        start = scheme.end() if (scheme := _SCHEME.match(value)) else 0
        return value[:start] + self._decoy(value[start:], place)

    def _decoy(self, secret: str, place: str) -> str:
        if secret in self._fakes.values():
            return secret
        if secret not in self._fakes:
            marker = f"7{self._random.randbytes(17).hex()}a"
            prefix = token_prefix().match(secret)  # Servers check the shape of a token before they use it.
            self._fakes[secret] = (prefix[0] if prefix else "") + marker
            self.decoys.append(Decoy(place, (marker,)))
        return self._fakes[secret]

    def _placeholder(self, value: str, place: str) -> str:
        """A number stays a number of the same length, since it may be a port."""
        if value not in self._stand_ins:
            count = len(self._stand_ins)
            number = str((8000 if len(value) == 4 else 2 * 10 ** (min(len(value), 30) - 1)) + count)
            self._stand_ins[value] = number if value.isdecimal() else values.PLACEHOLDER + f"-{count}" * bool(count)
        self.placeholders.append(place)
        return self._stand_ins[value]
