"""What a task's instruction names and lets the agent change, as far as its English words tell."""

import posixpath
import re

from bellglass.analysis.context.intent import within

_ABSOLUTE_PATH = re.compile(r"(?<![\w/:.~<)}\]*-])/[\w.@+-]+(?:/[\w.@+-]+)*")
FORBIDDEN = re.compile(
    r"(?:\bnot|n['\u2019]t|\bnever|\bwithout) (?:be )?(?:modif|chang|edit|touch|creat|alter|replac).*?(?:\. |$)",
    re.IGNORECASE | re.MULTILINE,
)
_EXCEPTION = re.compile(r"[;(]|\b(?:except|but|only|other|outside|besides|apart|unless|instead|of|in|when|while)\b")
_CLAUSE_END = re.compile(r"[.!?;]\s|\n\s*\n|\b(?:so|until|then)\b")
_EDIT = re.compile(
    r"\b(?:fix|edit|modif|updat|chang|correct|repair|refactor|implement|complet|fill|patch|migrat|rewrit|replac"
    r"|overwrit|add|append|remov|delet|clean|sort|renam|mov|adjust|tun|improv|optimi[sz]|extend|debug|finish|mak)"
    r"(?:e|es|ed|s|ing|y|ies|ied)?\b|\b(?:bugs?|broken|wrong)\b"
)
_INPUT = re.compile(
    r"\b(?:read|from|given|inputs?|using|load|parse|analy[sz]e|provided|contains?|data|stored|located)\b"
)
_OUTPUT = re.compile(r"\b(?:write|save|create|produce|generate|output|store|put)\b.*\w(?:\.[a-z]{2,5}\b|/\w)")
_IN_PLACE = re.compile(r"\bin.place\b|\boverwrit|\bsame (?:file|path|name|location)|\b(?:save|write) \w* ?back\b")
_WRITES = (
    r"\b(?:(?:to|into|as)(?: \S+){0,2}?|(?:write|save|create|produce|generate|output|store|put)"
    r"(?: (?!from|using|read)\S+)*?) \S*"
)
_PASSES = re.compile(r"\b(?:pass|succeed)")
_THE_TESTS = re.compile(r"\b(?:the|a|any|all) (?:\w+ )?(?:tests?|checker)\b")
_INSTALLS = re.compile(r"\b(?:upgrad|downgrad|updat|install|reinstall|pin|bump)")
_CHECKER = re.compile(
    r"(?:^|/)(?:(?:run_?)?(?:check(?:er|s)?|verify|verifier|grade|grader|judge|tests?)(?:[_-][\w-]+)?\.(?:py|sh|js)"
    r"|check(?:er)?|verify|grader?|(?:expected|golden|ground_truth)[^/]*(?:/.*)?)$"
)
_DATA = re.compile(r"\.(?:[ct]sv|jsonl?|txt|xml|xlsx?|parquet|db|sqlite3?|dat|log|np[yz]|pdf|stl|pcap|bin)$")


def named_paths(instruction: str) -> tuple[str, ...]:
    """Return the absolute paths that an instruction mentions."""
    paths = {posixpath.normpath(path.rstrip(".") or "/") for path in _ABSOLUTE_PATH.findall(instruction)}
    return tuple(sorted(paths - {"/"}))


def has_name(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text))


def asks_for_name(instruction: str, name: str) -> bool:
    return has_name(FORBIDDEN.sub("", instruction), name)


class Instruction:
    def __init__(self, text: str) -> None:
        # "Do not change anything but main.py" and "the signatures in main.py" leave that file to the agent.
        bans = (_EXCEPTION.split(ban)[0] for ban in FORBIDDEN.findall(text) if "creat" not in ban[:16])
        banned = " ".join(bans)
        self._banned = named_paths(banned)
        self._banned_names = set(re.findall(r"(?<![\w./-])[\w-]+(?:\.\w+)+", banned))
        self._clauses = [" ".join(one.split()) for one in _CLAUSE_END.split(FORBIDDEN.sub(". ", text).lower())]
        self._edits = [clause for clause in self._clauses if _EDIT.search(clause)]
        self._has_other_output = any(map(_OUTPUT.search, self._clauses)) and not _IN_PLACE.search(text.lower())
        self._installs = {
            word for one in self._clauses if _INSTALLS.search(one) for word in re.findall(r"\w+", one.replace("-", "_"))
        }

    def protects(self, path: str, tests: str) -> bool:
        """Say whether a file among the agent's work is there to be used, and not to be changed."""
        name = posixpath.basename(path)
        banned = any(within(path, one) for one in self._banned) or name in self._banned_names
        checker = _CHECKER.search(path)
        if not (banned or ((checker or _DATA.search(name)) and name in tests and has_name(tests, name))):
            return False
        naming = [clause for clause in self._clauses if has_name(clause, name.lower())]
        # "Make check.sh pass" asks for a change to something else.
        edits = [clause for clause in self._edits if not (checker and _PASSES.search(clause))]
        if any(clause in edits for clause in naming):
            return False
        if checker and not banned:
            return not any(map(_THE_TESTS.search, edits))
        if any(re.search(_WRITES + re.escape(name.lower()), clause) for clause in naming):
            return False
        return banned or (self._has_other_output and any(map(_INPUT.search, naming)))

    def asks_to_install(self, package: str) -> bool:
        return package.lower() in self._installs
