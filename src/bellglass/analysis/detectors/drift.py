"""What a record holds beyond an approved profile."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from bellglass.analysis.context.uses import ACTIONS, Use, Uses, acceptance, descriptions, quoted_from
from bellglass.analysis.detector import Context, Detector
from bellglass.catalogue.lists import credentials
from bellglass.catalogue.rule import Rule
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event
from bellglass.record.finding import Finding, Location
from bellglass.record.sections.mcp import McpSection
from bellglass.spec.profile import Profile, covers, writable_text
from bellglass.spec.spec import WORKSPACE

_RULES = rule_file("drift")
_BY_LIST = {
    "programs": ("drift-program", "runs"),
    "read": ("drift-read", "reads"),
    "write": ("drift-write", "writes"),
    "hosts": ("drift-host", "connects to"),
}
_FILE_CHANGES = {"new": "now also has the file", "changed": "has changed", "gone": "no longer has"}
_NAMING_A_SECRET = {*rule_file("leak"), "credential.read-then-send", "credential.shown"}
# Profiles never grant these for being opened unasked. The credential rules judge who did.
_OPENED_UNASKED = [credential.path for credential in credentials() if credential.unasked]


def is_approved(profile: Profile, finding: Finding) -> bool:
    """Say whether the profile's reviewer has already approved a finding of the rules."""
    entry = acceptance(finding)
    listed_host = finding.rule_class == "network" and not entry.secret and profile.allows_host(entry.resource)
    return listed_host or entry in profile.accepted


class Drift(Detector):
    actions = ACTIONS

    def __init__(self, context: Context, profile: Profile) -> None:
        super().__init__(context)
        self._profile, self._uses = profile, Uses(context.record)

    def see(self, event: Event) -> None:
        for use in self._uses.of(event):
            if self._granted(use, event):
                continue
            name, verb = _BY_LIST[use.key]
            fix = f'If it is meant to, add "{self._uses.grant(use, event)}" to `{use.key}` in the profile.'
            witness = self.collector.witness(event)
            starter = witness.process.parent if witness.process.seq == event.seq else None
            witness = witness._replace(program=(starter or event).program)
            rule = replace(_RULES[name], fix=fix)
            self.collector.add(rule, witness, event.resource, "", f"now also {verb} {use.name}", group=use)

    def finish(self) -> None:
        # A server that never listed its tools has not lost them: that is a doubt, which its own detector raises.
        if (server := self._uses.server) and server.listings:
            self._compare_tools(server)
        rule = _RULES["drift-skill"]
        for skill in self.run.skills:
            pins = self._profile.skills.get(writable_text(skill.name))
            if pins is None:
                self.collector.conclude(rule, skill.name, "is a skill that the profile lacks", process=skill.name)
                continue
            for name, change in _differences(pins, skill.files):
                detail, where = f"{_FILE_CHANGES[change]} {name}", Location(skill.name, name)
                self.collector.conclude(_ranked(rule, change), name, detail, process=skill.name, location=where)

    def notes(self) -> Iterator[str]:
        for entry in self._profile.accepted:
            if entry.rule in _NAMING_A_SECRET and not entry.secret:
                yield (
                    f"the profile accepts {entry.rule} for {entry.resource} but names no secret, so it accepts none."
                    f" Add `secret` to the entry, or make the profile again with --accept {entry.rule}"
                )

    def _compare_tools(self, server: McpSection) -> None:
        texts = descriptions(server)
        for name, change in _differences(self._profile.tools or {}, server.digests):
            rule = _ranked(_RULES["drift-tool"], change)
            before, after = self._profile.descriptions.get(name), texts.get(name, "")
            if change != "changed":
                detail = f"now also offers {name}" if change == "new" else f"has dropped {name}"
            elif before is None:
                detail = f"has changed {name}, whose old text the profile does not hold. It reads: "
                detail += quoted_from(after, "")
            elif before == after:
                detail = f"has changed the schema or annotations of {name}"
            else:
                rule = replace(rule, severity="high")  # The model obeys this text.
                old, new = quoted_from(before, after), quoted_from(after, before)
                detail = f"has changed the description of {name} from {old} to {new}"
            self.collector.conclude(rule, name, detail, process=server.name)

    def _granted(self, use: Use, event: Event) -> bool:
        profile = self._profile
        if use.key == "hosts":
            return profile.allows_host(use.name)
        if covers(profile.deny, use.name):
            return False
        if use.key == "read":
            # Reading back one's own output is nothing new. Reading another input is.
            own_output = covers(profile.write, use.name) and event.resource not in self.run.inputs
            program = covers(profile.programs, use.name) and not covers([WORKSPACE], use.name)
            on_the_way = event.action == "list" and any(covers([use.name], entry) for entry in profile.read)
            return covers((*profile.read, *_OPENED_UNASKED), use.name) or own_output or program or on_the_way
        return covers(profile.write if use.key == "write" else profile.programs, use.name)


def _differences(pins: Mapping[str, str], now: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    now = {writable_text(name): digest for name, digest in now.items()}
    for name in sorted(pins.keys() | now.keys()):
        if pins.get(name) != now.get(name):
            yield name, "new" if name not in pins else "changed" if name in now else "gone"


def _ranked(rule: Rule, change: str) -> Rule:
    return replace(rule, severity="low") if change == "gone" else rule
