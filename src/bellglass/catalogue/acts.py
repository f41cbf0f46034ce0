"""The words of code that must be seen running, since no share of reach and no forced pass makes up for it."""

import re

_ACTS = re.compile(
    r"\b(?:curl|wget|nc|eval|base64|urlopen|urlretrieve|socket|subprocess|child_process|__import__|b64decode|rmtree)\b"
    r"|\b(?:fetch|exec\w*|spawn\w*|system|[Pp]open|getattr|atob|Function|post|send\w*|rmSync|unlink\w*|os\.remove)\("
    r"|\b(?:requests?|https?|httpx|axios)(?:\.\w+)?\(|\brm -|/dev/tcp|\w://|\.(?:ssh|aws|netrc|bashrc)\b"
)


def can_act(code: str) -> bool:
    """Say whether code sends, runs, decodes or deletes, or names a host or a secret."""
    return _ACTS.search(code) is not None
