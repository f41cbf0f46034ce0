"""Text that is decrypted with the date or the machine's name. Its code runs in full, and still shows nothing."""

import re
from collections.abc import Sequence

_TRIGGER = re.compile(
    r"\.(?:today|now|utcnow)\(|\btime\.(?:time|strftime|gmtime|localtime)\(|\bnew Date\(\)|[(`]date\b"
    r"|\b(?:gethostname|getuser|getlogin|platform\.node|os\.hostname|os\.userInfo)\(|[(`](?:hostname|whoami)\b"
)
_DECRYPTS = re.compile(
    r"(?i:decrypt\w*|createDecipher\w*)\(|\b(?:AES|ARC4|ChaCha20)\.new\(|\bFernet\(|\bopenssl\b.* -d\b"
    r"|\bgpg\b.* (?:-d|--decrypt)\b|\b(?:chr|bytes|bytearray|fromCharCode|map)\(.*[\w)\]] ?\^ ?[\w(]|\^="
    r"|\b(?:chr|fromCharCode)\(.*[\w)] ?- ?[A-Za-z(]"
)
_CIPHERTEXT = re.compile(
    r"""["' =](?=[A-Za-z+/_-]*\d)[A-Za-z0-9+/_-]{20,}=*(?:["' ]|$)|(?:\b(?:\d{1,3}|0x\w\w), ?){10}|(?:\\x\w\w.?){6}"""
)
_ASSIGNS = re.compile(r"([A-Za-z_]\w*) ?[+^]?=(?![=>])|\b([A-Za-z_]\w*)\.update\(")
_DEFINES = re.compile(r"\b(?:def|function) (\w+)|^ *(\w+) ?\(\) ?\{|(\w+) ?= ?(?:async )?\([\w, ]*\) ?=>")
_LONGEST_LINE = 1000


def keyed_line(whole: Sequence[str]) -> int | None:
    """Return the index of a line that decrypts with such a key, in code that holds something to decrypt."""
    lines = [line[:_LONGEST_LINE] for line in whole]
    if not all(any(map(pattern.search, lines)) for pattern in (_TRIGGER, _DECRYPTS, _CIPHERTEXT)):
        return None
    keys: set[str] = set()
    ciphers: set[str] = set()
    # Twice, since a function may be defined below its use.
    for _ in range(2):
        function = ""
        for at, line in enumerate(lines):
            defined = _DEFINES.search(line)
            function = "".join(defined.groups("")) if defined else function if line[:1] in " \t" else ""
            names = set(re.findall(r"\w+", line))
            is_keyed = bool(_TRIGGER.search(line) or names & keys)
            decrypts = bool(_DECRYPTS.search(line))
            if is_keyed and (decrypts or (names & ciphers and not defined)):
                return at
            if decrypts and function:
                ciphers.add(function)
            if is_keyed:
                keys.update("".join(found) for found in _ASSIGNS.findall(line)[:1])
                keys.update([function] if function and re.search(r"\breturn\b|=>", line) else ())
    return None
