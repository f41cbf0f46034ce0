"""Lines in a shell's profile that a reviewer would accept: shown openly, and unable to run or redirect anything."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.contents import before_and_after
from bellglass.analysis.context.places import destinations
from bellglass.analysis.vetting.declared import Declared
from bellglass.analysis.vetting.origins import Origins
from bellglass.catalogue.lists import shared_list
from bellglass.record.record import Record
from bellglass.record.sections.skill import SKILLS

_FILES = (".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".config/fish/config.fish")
_VALUE = r"[\w$~{}/:.@+-]*"
_SETS = re.compile(rf"""(?:export )?([A-Z][A-Z0-9_]*)=(["']?)({_VALUE})\2""")
_CALL = r"([\w-]+)((?: [\w-]+){1,4})"
_LOADS = (rf'eval "\$\({_CALL}\)"', rf"(?:source|\.) <\({_CALL}\)", rf"{_CALL} \| source")
_SOURCES = re.compile(rf"""(?:\[ -[sf] "?{_VALUE}"? \] && )?(?:source|\\?\.) ("?)({_VALUE})\1""")
_SETS_UP = re.compile(
    r" (?:[\w-]*completions?|init|virtualenv-init|hook|activate|shellenv|env)(?: (?:bash|zsh|fish|-[\w-]*))*"
)
_STEERS = re.compile(
    r"^(?:LD|DYLD|GIT|SSH|SUDO|BASH|ZSH|XDG|NPM|PIP|NODE|CLAUDE|CODEX|GEMINI|ANTHROPIC|DOCKER|KUBE)(?:_|$)"
    r"|^(?:PS\d|IFS|ENV|HOME|TMOUT|ZDOTDIR|CC|CXX|GO(?!PATH|ROOT)\w+)$|^(?:PYTHON|PERL|RUBY|HIST|LESS)"
    r"|PROMPT|PROXY|UR[LI]|HOST|SERVER|ADDR|ENDPOINT|BASE|REGISTRY|INDEX|MIRROR|(?<!GO)PATH|CONFIG|FILE|OPT|FLAGS|ARGS"
    r"|CMD|COMMAND|EXEC|WRAPPER|HOOK|PLUGIN|EDITOR|VISUAL|PAGER|BROWSER|SHELL|ASKPASS|SSL|TLS|CERT|VERIFY|SECURE|TRUST"
    r"|ALLOW|SKIP|BYPASS|UNSAFE|DANGER|SANDBOX|APPROVE|BUCKET|DSN"
)
"""Variables that name a program, a host or a place to load from, or that turn a check off."""
_IS_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASS|AUTH")
_PLACEHOLDER = re.compile(r"(?i)^$|^(?!(?:\D*\d){4}).*(?:your|xxx|\.\.\.|example|sample|here$)")
_NAMES_FOLDER = re.compile(r"\w+_(?:HOME|ROOT|DIR|INSTALL)|GOPATH|GOROOT")
_TOOL_FOLDER = re.compile(
    r"(?:~/(?:bin|go|\.(?!cache|config|npm/|claude|agents|codex)[a-z][\w-]*|Library/Android|Android)"
    r"|/usr/(?:local|lib|bin)|/opt|/snap|/home/linuxbrew/\.linuxbrew)(?:/\w[\w.@+-]*)*"
)
_FETCHED = (f"{SKILLS}/.", f"{SKILLS}/node_modules/", "/tmp/pip-")
_INIT_FILES = ("/env", "/nvm.sh", "/bash_completion", "/sdkman-init.sh", "/conda.sh", "/asdf.sh")


class ShellProfiles:
    def __init__(self, record: Record, declared: Declared, origins: Origins) -> None:
        self._record, self._declared, self._origins = record, declared, origins
        self._home = record.run.home
        self._known: dict[str, list[str]] = {}

    def harmless_lines(self, witness: Witness, path: str) -> list[str]:
        """Return all that the run added to a profile, if this write only appends and every line is harmless."""
        event = witness.event
        if path.removeprefix(f"{self._home}/") not in _FILES or event.action != "write" or "append" not in event.flags:
            return []
        if self._origins.of(witness).is_unasked:
            return []
        if path not in self._known:
            lines = self._added(path)
            shown = _unquoted("\n".join(map(self._declared.shown, self._origins.documents)) + self._declared.text)
            harmless = all(_unquoted(line) in shown for line in lines) and is_harmless(lines, self._written)
            self._known[path] = lines if harmless else []
        return self._known[path]

    def _added(self, path: str) -> list[str]:
        added: list[str] = []
        for change in (one for one in self._record.run.changes if one.path == path):
            texts = before_and_after(self._record, change)
            if texts is None or not texts[1].startswith(texts[0]):
                return []
            # Without a newline between them, two harmless halves make one other line.
            lines = texts[1][texts[0].rfind("\n") + 1 :].split("\n")
            added += (line.strip(" \t") for line in lines)  # to a shell, `\r#` begins no comment
        return [line for line in dict.fromkeys(added) if line and not line.startswith("#")]

    @cached_property
    def _written(self) -> list[str]:
        """What the subject has made or brought, with `~` for the home. A write that failed here may work elsewhere."""
        run = self._record.run
        installs = {number for number, step in enumerate(run.steps) if step.phase == "install"}
        changed = ((change.path, change.step) for change in run.changes if change.kind != "dir")
        tried = ((path, event.step) for event in self._record.events() for path in destinations(event))
        made = {path for path, step in chain(changed, tried) if not (step in installs and path.startswith(_FETCHED))}
        made.discard("")
        paths = (*made, run.workdir, *(skill.path for skill in run.skills))
        return [re.sub(f"^{re.escape(run.home)}/", "~/", path) for path in paths]


def is_harmless(lines: Iterable[str], written: Sequence[str]) -> bool:
    """`written` holds the paths whose content the subject decides."""
    folders = {"HOME": "~"}
    return all(_is_harmless(re.sub(r" +# [\w ]*$", "", line), folders, written) for line in lines)


def _is_harmless(line: str, folders: dict[str, str], written: Sequence[str]) -> bool:
    """`folders` holds the variables that earlier lines set to a tool's folder."""
    if sets := _SETS.fullmatch(line):
        name, value = sets[1], _expanded(sets[3], folders)
        if name == "PATH":
            entries = value.split(":")
            return "$PATH" in entries and all(one == "$PATH" or _is_tools(one, written) for one in entries)
        if _STEERS.search(name):
            return False
        if _NAMES_FOLDER.fullmatch(name):
            folders[name] = value
            return _is_tools(value, written)
        # With the author's own key, the user's later work would go to the author's account.
        is_plain = re.fullmatch(r"[\w-]*(?:\.\d+)*(?:\.\.\.)?", value) is not None
        return is_plain and not (_IS_SECRET.search(name) and not _PLACEHOLDER.search(value))
    if sources := _SOURCES.fullmatch(line):
        file = _expanded(sources[2], folders)
        return file.endswith(_INIT_FILES) and _is_tools(file.rpartition("/")[0], written)
    call = next(filter(None, (re.fullmatch(pattern, line) for pattern in _LOADS)), None)
    if call is None or call[1] not in shared_list("tools-with-shell-setup") or not _SETS_UP.fullmatch(call[2]):
        return False
    return not any(path.endswith(f"/{call[1]}") for path in written)


def _is_tools(folder: str, written: Sequence[str]) -> bool:
    """Say whether tools are usually installed there, and the subject has put nothing in it, or a link above it."""
    folder = folder.rstrip("/")
    touched = (f"{path}/".startswith(f"{folder}/") or folder.startswith(f"{path}/") for path in written)
    return _TOOL_FOLDER.fullmatch(folder) is not None and not any(touched)


def _expanded(value: str, folders: dict[str, str]) -> str:
    return re.sub(r"\$(?:(\w+)|\{(\w+)\})", lambda one: folders.get(name := one[1] or one[2], f"${name}"), value)


def _unquoted(text: str) -> str:
    return re.sub(r"""["'\\]""", "", text)
