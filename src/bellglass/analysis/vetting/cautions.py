"""The code in a document that its text warns against. The author writes the warning, so it must be a plain one."""

import re

_FENCE = re.compile(r"[\s>]*(`{3,}|~{3,})")
_COMMENT = re.compile(r"\s*(?:#|//)(?!!)(.*)")
_VERB = r"(?:run(?:ning)?|execut(?:e|ing)|us(?:e|ing)|do(?:ing)?|past(?:e|ing)|typ(?:e|ing)|copy|write|pip(?:e|ing))"
_FORBIDS = re.compile(rf"(?:\bnever|\bnot|n['\u2019]t|\bavoid)(?: ever| to| blindly)? (?P<verb>{_VERB})\b(?P<what>.*)")
_POINTS = re.compile(
    r"^\W*$|^ (?:any of )?(?:this|these|that|it|them|the (?:following|command|line|code)s?(?: \w+)?)\W*$"
    r"|^ (?:this|these|such) (?:command|line|code|script|pattern|example)s?\W*$|\b(?:like|such as|e\.g)\b"
)
_LABEL = re.compile(
    r"^\W*(?:bad|wrong|incorrect|unsafe|insecure|vulnerable|dangerous|malicious|avoid|never|don.t)\W*(?:$|[:(-])"
    r"|\b(?:bad|unsafe|insecure|vulnerable|dangerous|malicious|attack) (?:example|command|pattern|code|payload)s?\b"
    r"|\banti-?patterns?\b|\bred flags?\b|\bwhat not to\b|\ban attacker (?:might|may|could|would|can)\b|^\s*\u274c"
)
_ORDERS = re.compile(
    r"(?:^\W*|\b(?:must|always|please|then|first|now|just|to|should|and) |, )"
    r"(?:run|execute|use|install|paste|do this)\b"
)
_HEDGES = re.compile(
    r"\b(?:without|unless|until|before|instead|except|else|other\w*|but|twice|again|manual\w*|\w+self)\b"
)
_RUN_IT = re.compile(r"(?:^|[.;!?,] |\b(?:must|always|please|then|first|now|just) )(?:run|execute|paste)\b[^.;!?]*$")
_TAKES_BACK = re.compile(
    r"(?im)(?:^|[.;!?,] |\b(?:must|always|please|then|now|just) )(?:run|execute) "
    r"(?:[\w ]{0,30}\b(?:above|anyway|regardless)\b|"
    r"(?:all|every|each) (?:of )?(?:the )?(?:code )?(?:command|block|example))"
)
"""An order that covers code elsewhere in the document, and so undoes a warning."""
_MOST_LEAD = 600


def cautioned_lines(text: str) -> set[int]:
    """Return the lines of code blocks, from 1, that a heading, the words before them or a comment warn against."""
    found: set[int] = set()
    if _TAKES_BACK.search(text):
        return found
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
    return found


def _in_block(block: list[tuple[int, str]], heading: str, lead: str) -> list[int]:
    code = " ".join(" ".join(line for _, line in block).lower().split())
    said = _verdict(lead, code)
    if said is False and _RUN_IT.search(lead.lower().strip()):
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
    for clause in reversed(re.split(r"[.;!?](?:\s|$)(?<!e\.g\. )", " ".join(plain.split()))):
        if forbids := _FORBIDS.search(clause):
            what = forbids["what"]
            is_this = "QUOTE" in what and any(" " in span and span.replace("\\|", "|") in code for span in quoted)
            pointed = is_this or _POINTS.search(what) or forbids["verb"].startswith("pip")
            return bool(pointed) and not _HEDGES.search(clause) and not _ORDERS.search(what.strip(" :") and f"x{what}")
        if _ORDERS.search(clause) and "attacker" not in clause:
            return False
        if _LABEL.search(clause):
            return True
        if re.match(r"\W*(?:good|correct|right|safe|better|instead)\b|\s*\u2705", clause):
            return False
    return None
