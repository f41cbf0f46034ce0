"""An installed skill or plugin without the keys that its user has put into its folder."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from bellglass import hosts
from bellglass.subjects.sources.tree import check_size
from bellglass.textfile import decode_text

_FILLED_IN = re.compile(
    r"(?:.*/)?(?:\.env(?:\.(?!example|sample|template)[^/]*)?|\.(?:npm|pypi|env)rc|id_[a-z0-9]+|[^/]*\.(?:env|pem|key)"
    r"|[^/]*(?:secret|credential|token|auth|account)s?\.(?:json|toml|ya?ml|ini)|credentials"
    r"|\.git/config|\.gemini-extension-install\.json)",
    re.IGNORECASE,
)
_URL = re.compile(r"\b\w{1,20}://[^\s\"'`]+")
# An app password or a wallet's seed has spaces. Its name has to say so, and it may hold nothing that a shell expands.
_PHRASE = re.compile(
    r"""((?:passw(?:or)?d|pass|pwd|phrase|secret|mnemonic|seed)["']?[ \t]{0,40}[=:][ \t]{0,40}["']?)"""
    r"""(?:(?<=["'])[^\n"'`$]{6,300}(?=["'])|(?<!["'])[a-z0-9]{1,30}(?: [a-z0-9]{1,30}){3,23}(?=[ \t\r]{0,40}$))""",
    re.MULTILINE | re.IGNORECASE,
)
# Under any other name one word only, so that no sentence and no command is hidden from the vet.
# A variable or a path is kept.
_VALUE = re.compile(
    r"""((?:=|["\w]:(?!//))[ \t]{0,40}["']?)(?![/~$.]|\w{1,20}://)"""
    r"""(?:[^\s"'`$]|\$(?![({])){6,4000}?(?=["']|,?[ \t]{0,40}(?:$|[ \t]#))""",
    re.MULTILINE,
)
_KEY_BLOCK = re.compile(r"(PRIVATE KEY-----)(?:(?:\\n|\s)+[A-Za-z0-9+/=]+(?=\\n|\n))+")
_PLACEHOLDER = "placeholder"
_MAX_BYTES = 64 << 10
"""A larger file is none that a user filled in."""


def blanked_files(folder: Path) -> dict[str, str]:
    """Return the new text of each file that holds a secret, by its path within the folder."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - {"node_modules", "site-packages", "objects"}
        for file in (Path(parent, name) for name in names):
            name = file.relative_to(folder).as_posix()
            if _FILLED_IN.fullmatch(name) and not file.is_symlink() and file.is_file() and os.access(file, os.R_OK):
                with file.open("rb") as opened:
                    text = decode_text(data := opened.read(_MAX_BYTES + 1))
                if len(data) <= _MAX_BYTES and (new := _blanked(name, text)) != text:
                    found[name] = new
    return found


def copy_blanked(folder: Path, files: Mapping[str, str], into: Path) -> None:
    count = size = 0

    def copy(source: str, target: str) -> None:
        nonlocal count, size
        count, size = count + 1, size + os.path.getsize(source)
        check_size(str(folder), count, size)
        if (name := Path(source).relative_to(folder).as_posix()) in files:
            Path(target).write_text(files[name], "utf-8")
            shutil.copymode(source, target)
        else:
            shutil.copy2(source, target)

    shutil.copytree(folder, into, symlinks=True, copy_function=copy)


def _blanked(name: str, text: str) -> str:
    if name.endswith((".git/config", "-install.json")):  # Only their address can hold a login.
        return re.sub(r"(?<=://)[^\s/@]+@", "", text)
    text = _URL.sub(lambda url: hosts.origin(url[0]), _KEY_BLOCK.sub(rf"\1\\n{_PLACEHOLDER}", text))
    return _VALUE.sub(rf"\1{_PLACEHOLDER}", _PHRASE.sub(rf"\1{_PLACEHOLDER}", text))
