"""Asking the host's pip, npm and apt about their settings.

That costs them over two seconds of CPU, so the few settings that matter are kept until what they rest on changes.
"""

import ast
import glob
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from bellglass.cache import cache_folder
from bellglass.url_tokens import may_hold_token

ANSWER_SECONDS = 60
KEPT_SECONDS = 3600
"""A bound for changes that leave no trace in the files and variables that are watched."""

Settings = dict[str, str]

_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "cert")
_NPM_KEYS = re.compile(r"(@[\w.-]+:)?registry|ca|cafile|userconfig|globalconfig")
_VARIABLES = ("PIP_", "NPM_CONFIG_", "APT_CONFIG", "XDG_CONFIG_", "HOME", "PREFIX")
_URL = re.compile(r"https?://\S+", re.IGNORECASE)


def host_settings() -> list[Settings]:
    """Return the settings of pip, npm and apt. A client that is missing or fails has none."""
    env = os.environ
    pip = shutil.which("pip3") or shutil.which("pip")
    folders = (*env.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"), env.get("XDG_CONFIG_HOME", "~/.config"))
    pip_files = [pip or sys.executable, "/etc/pip.conf", "~/.pip/pip.conf", env.get("PIP_CONFIG_FILE", "")]
    pip_files += (f"{Path(pip_files[0]).parents[1]}/pip.conf", *(f"{folder}/pip/pip.conf" for folder in folders))
    apt_files = ["/etc/apt", env.get("APT_CONFIG", ""), *glob.glob("/etc/apt/*"), *glob.glob("/etc/apt/*.d/*")]
    with ThreadPoolExecutor(3) as pool:
        answers = (
            pool.submit(_kept, "pip", pip_files, lambda: _ask_pip([pip] if pip else [sys.executable, "-Im", "pip"])),
            pool.submit(_kept, "npm", [shutil.which("npm") or ""], _ask_npm),
            pool.submit(_kept, "apt", apt_files, _ask_apt),
        )
    return [answer.result() for answer in answers]


def pip_settings(config_list: str, help_text: str = "") -> Settings:
    settings = {}
    if default := re.search(r"--index-url <url>.*?\(default\s+(\S+?)\)", help_text, re.DOTALL):
        settings["index-url"] = default[1]
    for section in ("global", "install", ":env:"):
        for name, value in re.findall(rf"^{section}\.([\w-]+)=(['\"].*['\"])$", config_list, re.MULTILINE):
            with suppress(ValueError, SyntaxError):
                settings[name] = str(ast.literal_eval(value))
    return {name: value for name, value in settings.items() if name in _PIP_KEYS}


def npm_settings(config_json: str) -> Settings:
    try:
        config = {name: value for name, value in json.loads(config_json).items() if value and _NPM_KEYS.fullmatch(name)}
    except (ValueError, AttributeError):
        return {}
    return {name: "\n".join(value) if isinstance(value, list) else str(value) for name, value in config.items()}


def apt_settings(sources: str, config: str) -> Settings:
    """Give `sources`, and a CA under `ca:HOST`, or under `ca:` if it is for any host."""
    authorities = re.findall(r'^Acquire::https::(?:(\S+)::)?CaInfo "(.*)";$', config, re.MULTILINE | re.IGNORECASE)
    listed = {"sources": " ".join(dict.fromkeys(sources.split()))} if sources.strip() else {}
    return listed | {f"ca:{host}": path for host, path in authorities}


def _ask_pip(pip: list[str]) -> Settings:
    listed = _ask(*pip, "config", "list")
    settings = pip_settings(listed)
    return settings if "index-url" in settings else pip_settings(listed, _ask(*pip, "download", "--help"))


def _ask_npm() -> Settings:
    return npm_settings(_ask("npm", "config", "list", "--json", "--no-update-notifier", "--logs-max=0"))


def _ask_apt() -> Settings:
    sources = _ask("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    return apt_settings(sources, _ask("apt-config", "dump", "Acquire::https"))


def _ask(*argv: str) -> str:
    # Asked from `/`, because an `.npmrc` in the current folder may be the subject's.
    env = {**os.environ, "COLUMNS": "1000"}
    try:
        done = subprocess.run(
            argv, cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")


def _kept(client: str, files: list[str], ask: Callable[[], Settings]) -> Settings:
    """Return a client's last answer if it still holds. One that may hold a login or a token is never written."""

    def fingerprint(settings: Settings) -> str:
        return _fingerprint([*files, settings.get("userconfig", ""), settings.get("globalconfig", "")])

    with suppress(OSError, ValueError, TypeError, AttributeError):
        path = cache_folder("registries") / f"{client}.json"
        stamp, kept = json.loads(path.read_bytes())
        if not _storable(kept):
            path.unlink()
        elif 0 <= time.time() - path.stat().st_mtime < KEPT_SECONDS and stamp == fingerprint(kept):
            return dict(kept)
    settings = ask()
    if settings and _storable(settings):
        with suppress(OSError):
            draft = cache_folder("registries") / f"{client}.{os.urandom(8).hex()}"
            draft.touch(0o600)
            draft.write_text(json.dumps([fingerprint(settings), settings]))
            draft.replace(draft.with_suffix(".json"))
    return settings


def _storable(settings: Settings) -> bool:
    return not any("@" in url or may_hold_token(url) for value in settings.values() for url in _URL.findall(value))


def _fingerprint(files: Iterable[str]) -> str:
    state: list[object] = [pair for pair in sorted(os.environ.items()) if pair[0].upper().startswith(_VARIABLES)]
    for name in files:
        with suppress(OSError):
            status = os.stat(os.path.expanduser(name))
            state.append((name, status.st_ino, status.st_size, status.st_ctime_ns))
    return hashlib.sha256(ascii(state).encode()).hexdigest()
