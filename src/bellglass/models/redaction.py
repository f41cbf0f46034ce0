"""Keeping keys and tokens out of what a provider sends back. Servers repeat the key or the path that they refuse."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

SHORTEST_KEY = 8
"""Anything shorter could be an ordinary word."""


class Redactor:
    """Removes secrets, as they are and as an echo would encode them. `words` go only where they stand alone."""

    def __init__(self, *secrets: str, words: Iterable[str] = (), mark: bytes = b"[key removed by Bellglass]") -> None:
        self._forms = _longest_first(form for secret in secrets for form in (*_escaped(secret), *_encoded(secret)))
        whole = _longest_first(form for word in words for form in _escaped(word))
        patterns = [*map(re.escape, self._forms), *(rb"(?<!\w)%b(?!\w)" % re.escape(form) for form in whole)]
        self._forms += whole
        self._pattern, self._mark = re.compile(b"|".join(patterns) or b"(?!)"), mark

    def clean(self, data: bytes) -> bytes:
        return self._pattern.sub(self._mark, data)

    def clean_text(self, text: str) -> str:
        """Also replaces half a character, which JSON can spell and which could not be sent back."""
        return self.clean(text.encode(errors="replace")).decode(errors="replace")

    def clean_chunk(self, data: bytes) -> tuple[bytes, bytes]:
        """Return what of a stream can go on, and an end to hold back as it could be the start of a secret."""
        data = self.clean(data)
        starts = range(max(len(data) - max(map(len, self._forms), default=0), 0), len(data))
        cut = next((i for i in starts if any(form.startswith(data[i:]) for form in self._forms)), len(data))
        return data[:cut], data[cut:]


def _longest_first(forms: Iterable[bytes]) -> list[bytes]:
    return sorted(filter(None, set(forms)), key=len, reverse=True)


def _escaped(secret: str) -> list[bytes]:
    escaped = json.dumps(secret)[1:-1]
    return [text.encode() for text in (secret, escaped, escaped.replace("/", r"\/"), quote(secret, safe=""))]


def _encoded(secret: str) -> Iterator[bytes]:
    yield secret.encode().hex().encode()
    for shift in range(3):
        # The characters that depend on the secret alone, wherever it starts within the encoded text.
        encoded = base64.b64encode(bytes(shift) + secret.encode())
        yield encoded[(shift * 8 + 5) // 6 : (shift + len(secret)) * 8 // 6]
