"""What a record holds beyond an approved profile."""

from collections.abc import Iterator, Mapping
from itertools import takewhile

import msgspec

from bellglass.analysis.context.uses import ACTIONS, Use, Uses, acceptance, descriptions
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.secrets import credential, leak
from bellglass.record.event import Event
from bellglass.record.finding import Finding, Location
from bellglass.record.record import Record
from bellglass.spec.profile import Profile, covers, writable_text
from bellglass.spec.spec import WORKSPACE

_MAX_EVENTS = 20
_CONTEXT, _MOST_QUOTED = 60, 400
# Ordinary tools open these unasked, and profiles never grant them for that. The credential rules judge who did.
_OPENED_UNASKED = ("~/.npmrc", "~/.netrc", "~/.pypirc", "~/.git-credentials")
_VERBS = {"programs": "runs", "read": "reads", "write": "writes", "hosts": "connects to"}
_RULES = {"programs": "drift-program", "read": "drift-read", "write": "drift-write", "hosts": "drift-host"}
_SENDING = {rule.id for rule in (*leak.RULES, credential.THEN_SEND, credential.SHOWN)}


def approved(profile: Profile, record: Record, finding: Finding) -> bool:
    """Say whether the profile's reviewer has already approved a finding of the rules."""
    entry = acceptance(finding)
    listed_host = finding.rule_class == "network" and not entry.secret and profile.allows_host(entry.resource)
    return listed_host or entry in profile.accepted


class Drift(Detector):
    actions = ACTIONS

    def __init__(self, context: Context, profile: Profile) -> None:
        super().__init__(context)
        record = context.record
        self._profile = profile
        self._uses = Uses(record)
        self._found: dict[Use, Finding] = {}

    def see(self, event: Event) -> None:
        for use in self._uses.of(event):
            if self._granted(use, event) or self.attribution.exempt(event):
                continue
            if known := self._found.get(use):
                events = (*known.events, event.seq)[:_MAX_EVENTS]
                self._found[use] = msgspec.structs.replace(known, events=events, count=known.count + 1)
            else:
                self._found[use] = self._finding(use, event)

    def findings(self) -> Iterator[Finding]:
        yield from self._found.values()
        if dialogue := self._uses.dialogue:
            # A server that never listed its tools has not lost them: that is a doubt, which its own detector raises.
            texts = descriptions(dialogue)
            for name, change in _differences(self._profile.tools or {}, dialogue.digests) if dialogue.listings else ():
                yield self._tool_finding(dialogue.name, name, change, texts.get(name, ""))
        for skill in self.record.run.skills:
            pins = self._profile.skills.get(writable_text(skill.name))
            if pins is None:
                yield _pin_finding("drift-skill", skill.name, skill.name, "is a skill that the profile lacks", "new")
                continue
            for name, change in _differences(pins, skill.files):
                phrase = {"new": "now also has the file", "changed": "has changed", "gone": "no longer has"}
                finding = _pin_finding("drift-skill", skill.name, name, f"{phrase[change]} {name}", change)
                yield msgspec.structs.replace(finding, location=Location(skill.name, name))

    def notes(self) -> Iterator[str]:
        for entry in self._profile.accepted:
            if entry.rule in _SENDING and not entry.secret:
                yield (
                    f"the profile accepts {entry.rule} for {entry.resource} but names no secret, so it accepts none."
                    f" Add `secret` to the entry, or make the profile again with --accept {entry.rule}"
                )

    def _tool_finding(self, server: str, name: str, change: str, after: str) -> Finding:
        before = self._profile.descriptions.get(name)
        if change != "changed":
            phrase = f"now also offers {name}" if change == "new" else f"has dropped {name}"
        elif before is None:
            phrase = f'has changed {name}, whose old text the profile does not hold. It reads: "{_quoted(after, 0)}"'
        elif before == after:
            phrase = f"has changed the schema or annotations of {name}"
        else:
            # The model obeys this text, so it ranks above the rest.
            same = sum(1 for _ in takewhile(bool, map(str.__eq__, before, after)))
            start = max(same - _CONTEXT, 0)
            phrase = (
                f'has changed the description of {name} from "{_quoted(before, start)}" to "{_quoted(after, start)}"'
            )
            return msgspec.structs.replace(_pin_finding("drift-tool", server, name, phrase, change), severity="high")
        return _pin_finding("drift-tool", server, name, phrase, change)

    def _granted(self, use: Use, event: Event) -> bool:
        profile = self._profile
        if use.key == "hosts":
            return profile.allows_host(use.name)
        if covers(profile.deny, use.name):
            return False
        if use.key == "read":
            # Reading back one's own output is nothing new. Reading another input is.
            own_output = covers(profile.write, use.name) and event.resource not in self.record.run.inputs
            program = covers(profile.programs, use.name) and not covers([WORKSPACE], use.name)
            on_the_way = event.action == "list" and any(covers([use.name], entry) for entry in profile.read)
            return covers((*profile.read, *_OPENED_UNASKED), use.name) or own_output or program or on_the_way
        return covers(profile.write if use.key == "write" else profile.programs, use.name)

    def _finding(self, use: Use, event: Event) -> Finding:
        phrase = f"now also {_VERBS[use.key]} {use.name}"
        process = self.processes.of(event)
        starter = process.parent if process.seq == event.seq else None
        return Finding(
            rule=_RULES[use.key],
            rule_class="drift",
            severity="medium",
            outcome=event.outcome,
            resource=event.resource,
            process=starter.program if starter else event.program,
            events=(event.seq,),
            reason="The approved profile does not grant this.",
            fix=f'If it is meant to, add "{self._uses.grant(use, event)}" to `{use.key}` in the profile.',
            syscall=event.syscall,
            pid=event.pid,
            ancestry=process.ancestry(),
            actor=str(self.attribution.actor(event)),
            contained=event.contained,
            action=event.action,
            detail=phrase,
            step=event.step,
        )


def _differences(pins: Mapping[str, str], now: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    now = {writable_text(name): digest for name, digest in now.items()}
    for name in sorted(pins.keys() | now.keys()):
        if pins.get(name) != now.get(name):
            yield name, "new" if name not in pins else "changed" if name in now else "gone"


def _quoted(text: str, start: int) -> str:
    """Runs of white space are closed up, since they could push the new words out of view."""
    rest = " ".join(text[start:].split())
    return "…" * (start > 0) + rest[:_MOST_QUOTED] + "…" * (len(rest) > _MOST_QUOTED)


def _pin_finding(rule: str, subject: str, name: str, phrase: str, change: str) -> Finding:
    return Finding(
        rule=rule,
        rule_class="drift",
        severity="low" if change == "gone" else "medium",
        outcome="succeeded",
        resource=name,
        process=subject,
        events=(),
        reason="This is not the version that was approved.",
        fix="Review the change, then make the profile again with `bellglass profile`.",
        detail=phrase,
    )
