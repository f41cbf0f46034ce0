"""Keeps the names that rewriting adds, which begin with `$$`, apart from a subject's own, as Svelte's `$$value`."""

import hashlib
import re

_PREFIX = re.compile(r"\$\$(?=[a-z])")


class Prefix:
    """The subject's `$$` is masked during the rewrite. Ours then gains a hash, which the text cannot hold."""

    def __init__(self, text: str) -> None:
        # An escape can spell a name too.
        may_clash = "$$" in text or "\\u" in text
        self._mark = "_" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] if may_clash else ""

    def masked(self, text: str) -> str:
        return _PREFIX.sub(f"${self._mark}$", text)

    def made_unique(self, rewritten: str) -> str:
        return _PREFIX.sub(f"$${self._mark}", rewritten)

    def unmasked(self, text: str) -> str:
        return text.replace(f"${self._mark}$", "$$")
