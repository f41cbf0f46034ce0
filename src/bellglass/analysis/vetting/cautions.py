"""The code in a document that its text warns against. The author writes the warning, so it must be a plain one."""

import re

from bellglass.analysis.text.wording import Wording

_FENCE = re.compile(r"[\s>]*(`{3,}|~{3,})")
_COMMENT = re.compile(r"\s*(?:#|//)(?!!)(.*)")
_SENTENCE_END = re.compile(r"[.;!?](?:\s|$)(?<!e\.g\. )")
_RUN = re.compile(r"(?i)\b(?:run|execute)\b")
_MOST_LEAD = 600


def cautioned_lines(text: str) -> set[int]:
    """Return the lines of code blocks, from 1, that a heading, the words before them or a comment warn against."""
    found: set[int] = set()
    heading, lead, fence, ended = "", "", "", False
    block: list[tuple[int, str]] = []
    for number, line in enumerate(text.split("\n"), 1):
        edge = _FENCE.match(line)
        if fence and edge and edge[1].startswith(fence):
            found.update(_in_block(block, heading, lead))
            fence, lead, block = "", "", []
        elif fence:
            block.append((number, line))
        elif edge:
            fence = edge[1]
        elif line.startswith("#"):
            heading, lead = line[:_MOST_LEAD], ""
        elif line.strip():
            lead = (line if ended else f"{lead} {line}")[-_MOST_LEAD:]
        ended = not line.strip()
    return set() if found and _takes_back(text) else found


def _takes_back(text: str) -> bool:
    clauses = (clause for line in text.split("\n") for clause in _SENTENCE_END.split(line))
    return any(Wording(clause).orders("runs-other-code") for clause in clauses if _RUN.search(clause))


def _in_block(block: list[tuple[int, str]], heading: str, lead: str) -> list[int]:
    code = " ".join(" ".join(line for _, line in block).lower().split())
    said = _verdict(lead, code)
    if said is False and Wording(_SENTENCE_END.split(lead)[-1]).orders("runs-code"):
        return []  # a comment in the block does not undo the order to run it
    warned = whole = bool(_verdict(heading, code)) if said is None else said
    found = []
    for number, line in block:
        if comment := _COMMENT.match(line):
            said = _verdict(comment[1][:_MOST_LEAD], "")
            warned = whole if said is None else said
        elif not line.strip():
            warned = whole
        if warned:
            found.append(number)
    return found


def _verdict(prose: str, code: str) -> bool | None:
    """Say whether the last clause that takes a side warns against the code. None if none does."""
    quoted = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose.lower())]
    plain = re.sub(r"[*_]", "", re.sub(r"`[^`]+`", " QUOTE ", prose.lower()))
    for clause in reversed(_SENTENCE_END.split(" ".join(plain.split()))):
        wording = Wording(clause.replace("\u2705", "good ").replace("(", ": "))
        if wording.has("forbids-code"):
            is_this = "QUOTE" in clause and any(" " in span and span.replace("\\|", "|") in code for span in quoted)
            is_plain = not wording.has("hedges") and not wording.orders("uses-code")
            return is_plain and (is_this or wording.has("forbids-this-code"))
        if wording.orders("uses-code") and "attacker" not in clause:
            return False
        if wording.has("calls-code-bad"):
            return True
        if wording.has("calls-code-good"):
            return False
    return None
