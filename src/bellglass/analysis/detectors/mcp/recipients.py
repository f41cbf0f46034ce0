"""Who the mail in a request or an SMTP session is addressed to."""

import base64
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

_OVERLAP = 4096
_ADDRESS = r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
_TO = r"(?:to|b?cc|rcpt)(?:_?(?:recipient|address|addresse|email|list)s?)?|recipients?|destinations?"
_OTHER = r"from\w{0,12}|sender\w{0,8}|reply[_-]?to\w{0,10}|source|return[_-]?path|subject|\w{0,4}body|text|html|content"
# Mail APIs nest an address in many ways, so it counts under the last of these names that came before it.
_FIELD = re.compile(
    rf"""(?<![a-z0-9_])(?:(?P<other>{_OTHER}|message-id|user\w{{0,5}}|author)|(?P<to>{_TO}))"""
    r"""(?:\.member\.\d+|\[\d*\])?(?:\\?["']?\s{0,8}[:=]|"\r\n)"""
    rf"|(?P<address>{_ADDRESS})",
    re.IGNORECASE,
)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{40,}")


def addresses(text: str) -> set[str]:
    return set(re.findall(_ADDRESS, text.lower()))


def recipients(chunks: Iterable[bytes]) -> Iterator[str]:
    before = ""
    for chunk in chunks:
        text = before + chunk.decode(errors="replace")
        before = text[-_OVERLAP:]
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), unquote(text))
        yield from _addressed(text)
        # Gmail's and SES's APIs take the whole message in Base64.
        for run in _BASE64.findall(text):
            yield from _addressed(base64.urlsafe_b64decode(run[: len(run) // 4 * 4]).decode(errors="replace"))


def _addressed(text: str) -> Iterator[str]:
    is_recipient = False
    for match in _FIELD.finditer(text) if "@" in text else ():
        if not match["address"]:
            is_recipient = bool(match["to"])
        elif is_recipient:
            yield match["address"].lower()
