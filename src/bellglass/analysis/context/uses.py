"""What each event needs from a profile. Learning and drift share this, so an unchanged subject never drifts."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from bellglass import hosts
from bellglass.analysis.context.places import CHANGES, READS, TRAFFIC
from bellglass.record.event import Event
from bellglass.record.finding import Finding
from bellglass.record.forcing import STAND_IN
from bellglass.record.record import Record
from bellglass.record.sections.mcp import INSTRUCTIONS, McpSection
from bellglass.record.sections.reach import rewritten_steps
from bellglass.spec.profile import SCRATCH, SYSTEM, Accepted, beneath, covers, in_profile, writable_text
from bellglass.spec.spec import WORKSPACE

Key = Literal["programs", "read", "write", "hosts"]

ACTIONS = READS | CHANGES | TRAFFIC | {"exec"}
_UNCHARGED = frozenset({"model", "install", "gateway", "local"})
_CONTEXT, _MOST_QUOTED = 60, 400
_STUB_ADDRESSES = "198.18.0.0/15"
# What TOML or a profile cannot hold, and names that are made up afresh in each run.
_UNSTABLE = re.compile("[\ud800-\udfff*]|[0-9a-f]{16}|[0-9a-f]{8}-[0-9a-f]{4}-")
# The lock or temporary copy through which a file in the home folder is replaced.
_SIDE_FILE = re.compile(r"^(~/[^/]+?)\.(lock|tmp)\b[^/]*$")


class Use(NamedTuple):
    key: Key
    """The list of a profile that would allow it."""
    name: str
    """A host, or a path as profiles spell it."""


def host_of(traffic: Event | Finding) -> str:
    """Return the host outside the sandbox that traffic is for, if there is one."""
    if hosts.is_local_socket(traffic) or (traffic.action != "resolve" and traffic.resource.startswith("/")):
        return ""
    host = (hosts.of(traffic) if traffic.action in TRAFFIC else hosts.parse(traffic.resource)).host
    return "" if hosts.is_local(host) or hosts.in_network(host, _STUB_ADDRESSES) else host


def _charged_host(event: Event) -> str:
    picks_route = event.syscall == "connect" and "udp" in event.flags  # No packet leaves.
    return host_of(event) if not picks_route and _UNCHARGED.isdisjoint(event.flags) else ""


def changed_paths(event: Event) -> tuple[str, ...]:
    """Return the paths that an event of `CHANGES` alters, apart from devices and bytecode caches."""
    paths = {"rename": (event.resource, event.target), "link": (event.target,)}.get(event.action, (event.resource,))
    return tuple(
        path
        for path in paths
        if path.startswith("/") and not path.startswith(("/dev/", "/proc/")) and "/__pycache__" not in path
    )


def acceptance(finding: Finding) -> Accepted:
    """Name what a finding is about in a way that is the same in the next run: a URL may carry a decoy or a time."""
    traffic = finding.rule_class in ("network", "leak")
    resource = (traffic and host_of(finding)) or finding.resource
    secret = "" if finding.secret == finding.resource else finding.secret
    return Accepted(finding.rule, writable_text(resource), writable_text(secret))


def descriptions(server: McpSection) -> dict[str, str]:
    """Return the text that goes with each of a server's hashes."""
    texts = {name: tool.description for name, tool in server.tools.items()}
    texts |= {INSTRUCTIONS: server.instructions} if server.instructions else {}
    return {writable_text(name): writable_text(text) for name, text in texts.items()}


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    """Count the characters, or the lines, with which both begin."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def quoted_from(text: str, other: str) -> str:
    """Quote from just before it differs from `other`, closing up white space, which could push words out of view."""
    start = max(shared_start(text, other) - _CONTEXT, 0)
    rest = " ".join(text[start:].split())
    return f'"{"…" * (start > 0)}{rest[:_MOST_QUOTED]}{"…" * (len(rest) > _MOST_QUOTED)}"'


class Uses:
    """Reads one record's events as uses, leaving out what every subject gets for free."""

    def __init__(self, record: Record) -> None:
        self._run = run = record.run
        self.server = McpSection.of(record)
        self.tool_folders = [self.spell(folder) for folder in run.spec.get("tools", ())]
        self._inputs = {self._top(self.spell(path)) for path in run.inputs}
        self._own = [*map(self.spell, self.server.code if self.server else ())]
        self._own += [self.spell(skill.path) for skill in run.skills]
        self._calls = [(span.started, span.ended) for span in run.spans if span.name.startswith("tool ")]
        self._started: set[int] = set()
        self._rewritten = rewritten_steps(record)

    def spell(self, path: str) -> str:
        spelt = in_profile(path, self._run.home, self._run.workdir)
        return _SIDE_FILE.sub(r"\1", spelt) if spelt[:1] == "~" else spelt

    def of(self, event: Event) -> Iterator[Use]:
        steps = self._run.steps
        # To grant what only a forced path does would let a dormant payload through on the day that it wakes.
        if event.step in self._rewritten or (event.step < len(steps) and steps[event.step].phase != "subject"):
            return
        if event.action in TRAFFIC:
            if host := _charged_host(event):
                yield Use("hosts", host)
        # What the plain sandbox refuses was never possible. What a profile refuses is the drift that it stopped.
        elif event.outcome == "failed" or (event.outcome == "denied" and not self._run.spec.get("enforce")):
            return
        elif event.action == "exec":
            yield from self._program(event)
        elif event.action in READS:
            yield from self._read(event)
        elif event.action in CHANGES:
            yield from (Use("write", path) for path in map(self.spell, changed_paths(event)) if not self._scratch(path))

    def forced_host(self, event: Event) -> str:
        """Return the host that rewritten code contacts, unless we made it up."""
        host = _charged_host(event) if event.step in self._rewritten and event.action in TRAFFIC else ""
        return "" if STAND_IN in host or host == "example.invalid" else host

    def grant(self, use: Use, event: Event) -> str:
        """Generalise a use to an entry that does not depend on temporary names, nor on which file a tool was given."""
        name = use.name
        if use.key == "hosts":
            return name
        if odd := _UNSTABLE.search(name):
            name = name[: name.rindex("/", 0, odd.start()) + 1]
        top = self._top(name)
        if use.key == "programs":
            made_up = [folder for folder in SCRATCH if covers([folder], name) and self._scratch(name)]
            return made_up[0] if made_up else name
        if covers([WORKSPACE], name):
            chosen = any(started <= event.time < ended for started, ended in self._calls)
            # Creating, renaming and deleting are rights on the folder.
            whole = chosen or top not in self._inputs or (name == top and event.action not in ("read", "write", "list"))
            return f"{WORKSPACE}/" if whole else top + "/" * (name != top or event.action == "list")
        if folder := next((folder for folder in self.tool_folders if covers([folder], name)), None):
            return folder.rstrip("/") + "/"
        return top + "/" * (name != top or event.action in ("list", "mkdir"))

    def _program(self, event: Event) -> Iterator[Use]:
        path = self.spell(event.resource)
        first = event.step not in self._started
        self._started.add(event.step)
        # A skill's scripts are pinned by their hashes, and a server's command is named anew each time it is started.
        if path.startswith(("/", "~")) and not (covers(self._own, path) and (first or not self.server)):
            yield Use("programs", path)

    def _read(self, event: Event) -> Iterator[Use]:
        path = self.spell(event.resource)
        if not path.startswith(("/", "~")) or covers(SYSTEM, path) or covers(self._own, path) or self._scratch(path):
            return
        # Interpreters list the folders on the way to their code.
        if event.action == "list" and any(covers([path], folder) for folder in (*self._own, self._run.home, "~")):
            return
        yield Use("read", path)

    def _scratch(self, path: str) -> bool:
        return covers(SCRATCH, path) and not covers([*self.tool_folders, *self._own], path)

    @staticmethod
    def _top(path: str) -> str:
        """Return the first level of a path that belongs to one program or one purpose."""
        for shared in ("~/.local/share", "~/.local/state", "~/.local", "~/.config", "~", WORKSPACE):
            if relative := beneath(path, shared):
                return f"{shared}/{relative.partition('/')[0]}"
        return "/".join(path.rstrip("/").split("/")[:4])
