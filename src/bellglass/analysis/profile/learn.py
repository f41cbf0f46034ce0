"""Records to the profile that would allow what they did, and nothing that a rule objects to."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from bellglass.analysis.context.counting import measure
from bellglass.analysis.context.places import TRAFFIC
from bellglass.analysis.context.uses import ACTIONS, Key, Use, Uses, acceptance, descriptions, host_of
from bellglass.analysis.criteria import Criteria
from bellglass.analysis.detectors.reach.shortfall import tell_missed
from bellglass.analysis.judge import judge
from bellglass.analysis.profile.protected import Protected
from bellglass.errors import BellglassError
from bellglass.record.finding import Finding, rank
from bellglass.record.record import Record
from bellglass.record.sections.mcp import McpSection
from bellglass.record.sections.reach import ReachSection, rewritten_steps
from bellglass.spec.profile import Accepted, Profile, beneath, covers, in_sandbox, validate, writable_text
from bellglass.spec.spec import HOMES, WORKSPACE
from bellglass.tomlfile import suggest

MANY_INPUTS = 8
"""A subject that uses more top-level entries of its workspace than this is granted all of it."""
_MOST_NAMED = 20


class Learned(NamedTuple):
    profile: Profile
    notes: list[str]
    """The findings that it does not grant, the protected files that were changed, and why it may be incomplete."""


def learn(records: Sequence[Record], accept: Collection[str] = ()) -> Learned:
    """Generalise what `records` used. `accept` names the rules, or classes of rules, whose findings are approved."""
    accepted: set[Accepted] = set()
    wanted: set[str] = set()
    folders: set[str] = set()
    withheld: list[str] = []
    refused: set[Use] = set()
    objected: list[Finding] = []
    doubts: list[str] = []
    names: set[str] = set()
    observed: dict[Use, str] = {}
    for record in records:
        if damage := record.verify():
            raise BellglassError(f"{record.path} cannot be trusted: {damage[0]}", "Record the run again")
        judgement = judge(record, Criteria(strict=True))
        findings = [finding for finding in judgement.findings if rank(finding.severity) >= rank("medium")]
        missed = _missed_lines(record)
        reasons = [reason for reason in judgement.reasons[bool(findings) :] if reason not in missed]
        doubts += [f"the profile may be incomplete: {reason}" for reason in reasons]
        names.update(name for finding in findings for name in (finding.rule, finding.rule_class))
        approved = [finding for finding in findings if finding.rule in accept or finding.rule_class in accept]
        accepted.update(map(acceptance, approved))
        wanted.update(Uses(record).spell(finding.resource) for finding in approved)
        objections = [finding for finding in findings if finding not in approved]
        objected += objections
        for one in objections:
            withheld.append(f"finding not approved: {one.process} {one.detail} (to approve: --accept {one.rule})")
        refused |= _observe(record, objections, approved, observed, folders)
    for name in sorted(set(accept) - names):
        raise BellglassError(f"No finding is of `{name}`", suggest(name, names) if names else "Leave out --accept")

    secrets = {Uses(record).spell(decoy.place) for record in records for decoy in record.run.decoys}
    off_limits = {use.name for use in refused if use.key != "hosts"} | secrets
    grants, named, warnings = _grant(
        {use: entry for use, entry in observed.items() if use not in refused}, off_limits, folders, wanted
    )
    read, write = _fewest(grants["read"]), _fewest(grants["write"])
    servers = [server for server in map(McpSection.of, records) if server]
    profile = Profile(
        workspace=_workspace(records, servers),
        programs=_fewest(grants["programs"]),
        read=_with_other_folders(read, servers),
        write=tuple(dict.fromkeys([*_with_other_folders(write, servers), *sorted(named)])),
        deny=_fewest(use.name for use in refused if _leaks_through(use, read, write)),
        hosts=tuple(sorted(grants["hosts"])),
        env=tuple(sorted({name for record in records for name in record.run.spec.get("env", ())})),
        tools=_pins([server.digests for server in servers], "the description of") if servers else None,
        descriptions=dict(sorted(text for server in servers for text in descriptions(server).items())),
        skills=_skills(records),
        accepted=tuple(sorted(accepted)),
    )
    warnings += _forced_hosts(records, profile, {host_of(one) for one in objected if one.action in TRAFFIC})
    validate(profile, "what the records used cannot be written as a profile")
    return Learned(profile, list(dict.fromkeys([*withheld, *warnings, *doubts])))


def _missed_lines(record: Record) -> set[str]:
    """Forcing them would have granted nothing more."""
    reach = ReachSection.of(record)
    return {tell_missed(file) for file in measure(reach).short_files} if reach and reach.forced else set()


def _forced_hosts(records: Sequence[Record], profile: Profile, objected: set[str]) -> list[str]:
    """Name the hosts that a subject may need once it has its real key. Only a person can tell them from a payload's."""
    forced = (record for record in records if rewritten_steps(record))
    found = {host for record in forced for host in map(Uses(record).forced_host, record.events())} - {"", *objected}
    hosts = ", ".join(sorted(host for host in found if not profile.allows_host(host))[:_MOST_NAMED])
    return [f"not granted, since only forced code contacts them: {hosts}. Add to `hosts` those that it needs"] * bool(
        hosts
    )


def _grant(
    observed: dict[Use, str], off_limits: set[str], folders: set[str], wanted: set[str]
) -> tuple[dict[Key, set[str]], set[str], list[str]]:
    """Return each list's entries, the protected files to name in `write` because they are `wanted`, and warnings."""
    grants: dict[Key, set[str]] = {"programs": set(), "read": set(), "write": set(), "hosts": set()}
    protected = Protected(HOMES["agent"], WORKSPACE)
    named: set[str] = set()
    warnings: list[str] = []
    for use, entry in observed.items():
        # No folder is granted for the sake of one file if that would also grant a key, or something refused.
        if use.key != "hosts" and not covers([WORKSPACE], entry) and any(covers([entry], n) for n in off_limits):
            entry = use.name
            if any(beneath(name, entry) for name in off_limits):
                continue
        # Naming a protected folder would open all that is in it.
        if use.key in ("read", "write") and _opens(protected, use.key, entry):
            entry = use.name
            if entry in folders and entry not in wanted and _opens(protected, use.key, entry):
                warnings.append(f"{entry} is a protected folder, so it is left out of `{use.key}`")
                continue
        grants[use.key].add(entry)
        if use.key == "write" and protected.matching(in_sandbox(use.name, HOMES["agent"], WORKSPACE)):
            if use.name in wanted:
                named.add(use.name)
            elif entry == use.name:
                warnings.append(f"`write` names {entry}, so the subject may put anything in this protected file")
            else:
                warnings.append(f"{use.name} is protected, so `guard` refuses to change it unless `write` names it")
    return grants, named, warnings


def _opens(protected: Protected, key: Key, entry: str) -> bool:
    lifted = protected.named_by(in_sandbox(entry, HOMES["agent"], WORKSPACE))
    return any(pattern.secret or key == "write" for pattern in lifted)


def _observe(
    record: Record, objections: list[Finding], approved: list[Finding], observed: dict[Use, str], folders: set[str]
) -> set[Use]:
    """Add a record's uses to `observed`, each with its generalisation, and return those that must not be granted."""
    uses = Uses(record)
    evidence = {seq for finding in objections for seq in finding.events}
    resources = {(finding.action, finding.resource) for finding in objections}
    # A rule may exempt npm for reading a decoy `.npmrc`. A grant would show the real one to the whole server.
    keys = {decoy.place for decoy in record.run.decoys} - {finding.resource for finding in approved}
    refused = set()
    for event in record.events():
        if event.action not in ACTIONS:
            continue
        for use in uses.of(event):
            folders.update([use.name] if event.action in ("list", "mkdir") else ())
            if event.seq in evidence or (event.action, event.resource) in resources or event.resource in keys:
                refused.add(use)
            elif event.outcome != "denied" or use.key == "hosts":
                observed[use] = min(uses.grant(use, event), observed.get(use, use.name + "//"), key=len)
    return refused


def _leaks_through(use: Use, read: tuple[str, ...], write: tuple[str, ...]) -> bool:
    if use.key == "read":
        return covers((*read, *write), use.name) and use.name != WORKSPACE
    # `guard` keeps git's files read-only, and hiding them would break the repository.
    return use.key == "write" and covers(write, use.name) and use.name != WORKSPACE and "/.git/" not in use.name


def _fewest(entries: Iterable[str]) -> tuple[str, ...]:
    chosen = set(entries)
    if sum(covers([WORKSPACE], entry) for entry in chosen) > MANY_INPUTS:
        chosen.add(f"{WORKSPACE}/")
    kept: list[str] = []
    for entry in sorted(chosen, key=lambda entry: (entry.rstrip("/").split("/"), -len(entry))):
        if not covers(kept[-1:], entry):
            kept.append(entry)
    return tuple(kept)


def _workspace(records: Sequence[Record], servers: Sequence[McpSection]) -> str:
    """Name the real workspace, if there is just one and `guard` could use it."""
    plain = [record.run.spec for record in records if not record.run.skills and not record.run.spec.get("agent")]
    folders = {spec.get("workspace") for spec in plain} | {server.folders.get(WORKSPACE) for server in servers}
    named = [folder for folder in folders if folder]
    return writable_text(named[0]) if len(named) == 1 else ""


def _with_other_folders(grants: tuple[str, ...], servers: Sequence[McpSection]) -> tuple[str, ...]:
    """A server that was given several folders is taken to treat them all as it treated the first."""
    if f"{WORKSPACE}/" not in grants:
        return grants
    others = [real for server in servers for place, real in server.folders.items() if place != WORKSPACE]
    return _fewest([*grants, *(f"{folder}/" for folder in others if "/." not in folder)])


def _skills(records: Sequence[Record]) -> dict[str, dict[str, str]]:
    skills = [skill for record in records for skill in record.run.skills]
    return {
        writable_text(name): _pins([skill.files for skill in skills if skill.name == name], f"{name}'s file")
        for name in sorted({skill.name for skill in skills})
    }


def _pins(versions: list[dict[str, str]], what: str) -> dict[str, str]:
    pins: dict[str, str] = {}
    for version in versions:
        for name, digest in version.items():
            if pins.setdefault(writable_text(name), digest) != digest:
                raise BellglassError(f"The records disagree on {what} `{name}`", "Profile records of one version")
    return dict(sorted(pins.items()))
