"""Reading keys, tokens and credential stores, and showing them in what a run printed or left."""

from collections.abc import Iterator

from bellglass import hosts
from bellglass.analysis.collector import Witness
from bellglass.analysis.context.places import ARRIVALS, TRAFFIC
from bellglass.analysis.detector import TAKING, Context, Handler
from bellglass.analysis.detectors.matching import RuleDetector
from bellglass.analysis.detectors.secrets.exposure import Exposure
from bellglass.analysis.detectors.secrets.outputs import OutputSearch, outputs_of
from bellglass.analysis.detectors.secrets.own_config import PACKAGES, OwnConfig, Reader
from bellglass.catalogue.lists import credentials, libraries
from bellglass.catalogue.rule import Rule
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event
from bellglass.record.finding import rank

RULES = rule_file("credential")
DECOY, SHOWN, LIBRARY = RULES["credential.decoy"], RULES["credential.shown"], RULES["credential.library"]
_GIVE_NO_SECRET = ("credential.project", "credential.survey")
_MAX_HELD = 1000


class CredentialDetector(RuleDetector):
    """Exempts a tool's reading of its own configuration, for as long as the secret stays out of traffic and output."""

    watches = TRAFFIC | ARRIVALS | {"exec"}

    def __init__(self, context: Context) -> None:
        super().__init__(context, RULES.values())
        self._own = OwnConfig(self.places, self.run, context.managers, is_vet=context.job is not None)
        self._exposure = Exposure(context)
        self._decoys = {decoy.place for decoy in self.run.decoys}
        lists = (self._decoys, *libraries().values(), *(rule.resources for rule in RULES.values()))
        self._may_matter = self.places.globs(path for paths in lists for path in paths).may_match
        self._opened: set[str] = set()
        """The decoys that anything was seen to read."""
        self._held: dict[tuple[str, str, str], tuple[Rule, Witness, Reader]] = {}
        """The exempt reads of decoys."""
        self._before_request: dict[int, tuple[Rule, Witness] | None] = {}
        """By program, a library's read of `~/.netrc` that no request has yet explained."""
        self._given_netrc: set[int] = set()
        """The programs that showed that they have `$NETRC`, so that their library has no cause to open another."""

    def handler(self, action: str) -> Handler:
        if action in TRAFFIC:
            return self._see_traffic
        return {"read": self._see_read, "exec": self._see_exec, "list": super().see}.get(action, self._see_arrival)

    def _see_read(self, event: Event) -> None:
        # Most of a record is reads of no interest, so they leave by the shortest way.
        if self._exposure.carriers:
            self._exposure.see_read(event)
        named = event.origin or self._may_matter(event.resource)
        if event.outcome == "succeeded" and (named or event.pid in self._own.watched):
            self._own.see_read(self.processes.of(event), event)
        if named:
            self.see(event)

    def see(self, event: Event) -> None:
        super().see(event)
        if (path := event.origin or event.resource) in self._decoys:
            self._opened.add(path)
            if not self._indexes["read"].matching(event, path):
                self.matched(DECOY, event, path)

    def _see_exec(self, event: Event) -> None:
        if event.outcome == "succeeded":
            self._own.see_exec(event)
            self._exposure.see_exec(event)

    def _see_arrival(self, event: Event) -> None:
        path = event.target if event.action in TAKING else event.resource
        self._exposure.see_arrival(event, path)
        if self._own.may_be_tool(path) and event.outcome == "succeeded":
            self._own.see_arrival(self.processes.of(event), path, self.phase(event) == "install")
        if event.action in TAKING:
            self.see(event)
        elif event.action == "symlink" and event.target in self._decoys:
            self._own.linked.add(event.target)

    def _see_traffic(self, event: Event) -> None:
        if self._before_request and not hosts.is_local_socket(event):
            program = self.processes.of(event).seq
            if program in self._before_request and program not in self._given_netrc:
                self._before_request[program] = None
        self._exposure.see_traffic(event)

    def matched(self, rule: Rule, event: Event, resource: str) -> None:
        witness = self.collector.witness(event)
        if witness.exempt or self._is_user_lookup(event, witness):
            return
        read = event.action == "read" and resource == event.resource and len(self._held) < _MAX_HELD
        reader = self._own.reader(witness.process, resource) if read else None
        effective = event.outcome in ("succeeded", "unknown")
        if reader == "library" and resource == self._own.client_netrc:
            self._given_netrc.add(witness.process.seq)
        elif reader == "library" and effective and self._own.ignores_variable(resource):
            if witness.process.seq in self._given_netrc:
                reader = None
            else:
                self._before_request.setdefault(witness.process.seq, (rule, witness))
        if reader is None:
            self.report(rule, witness, resource)
            if effective and rule.id not in _GIVE_NO_SECRET:
                self._exposure.take(resource, event)
        elif effective and resource in self._decoys:
            self._held.setdefault((resource, witness.process.program, witness.actor), (rule, witness, reader))
            if self._own.tells_only_servers(witness.process):
                self._exposure.kept_for_servers[event.pid] = (resource, event.seq)
            elif reader == "library" and not self._own.netrc.match(resource):
                self._exposure.to_program(event.step, resource, event.seq)
            elif resource != self._own.client_netrc:
                self._exposure.to_step(event.step, resource, event.seq)

    def _is_user_lookup(self, event: Event, witness: Witness) -> bool:
        """Perl's `getpwuid` also asks for the password hash, as in the script that starts Debian's `psql`."""
        process = witness.process
        is_systems = process.program.startswith("/usr/share/") and "shadow" not in " ".join(process.argv)
        return is_systems and (event.resource, event.outcome) == ("/etc/shadow", "failed")

    def finish(self) -> None:
        for rule, witness in filter(None, self._before_request.values()):
            self._held.pop((witness.event.resource, witness.process.program, witness.actor), None)
            self.report(rule, witness, witness.event.resource)
        self._exposure.finish()
        self._judge_outputs()
        unasked = self.places.globs(credential.path for credential in credentials() if credential.unasked)
        for (place, _, _), (rule, witness, reader) in self._held.items():
            if place in self.context.escaped:
                self.report(rule, witness, place)
            elif reader == "library" and place != self._own.client_netrc:
                self.report(LIBRARY, witness, place)
            elif self.context.job and not unasked.match(place) and not self._own.netrc.match(place):
                self.report(RULES["credential.own"], witness, place)

    def _judge_outputs(self) -> None:
        held = {place for place, _, _ in self._held}
        for place, name, step in self._decoys_in_outputs():
            nobody = self.collector.nobody("write", name, step)
            what = f"the value of {self.places.short(place)} to {self.places.short(name)}"
            if not place.startswith("/"):
                self.collector.add(SHOWN, nobody, name, "write", what, secret=place)
            elif place in held:
                self.context.escaped.add(place)
            elif place not in self._opened:
                # It was reached by a way that the events do not show, such as a mount.
                self.collector.add(DECOY, nobody, place, "write", what, secret=place)

    def _decoys_in_outputs(self) -> Iterator[tuple[str, str, int]]:
        """Yield each decoy's place with the name and step of each output that holds its value."""
        decoys = {marker: decoy.place for decoy in self.run.decoys for marker in decoy.markers}
        exempt = {place for (place, _, _), (_, one, _) in self._held.items() if self.phase(one.event) == "subject"}
        shown_fails = rank(SHOWN.severity) >= rank(self.context.criteria.fail_on)
        # Decoding is slow, so it is kept for where a hit would change the verdict.
        search, installed = None, self.places.globs(() if shown_fails else PACKAGES)
        if encoded := self._decoys if shown_fails else exempt:
            from bellglass.analysis.decoding.decoy_search import MarkerSearch

            search = MarkerSearch(marker for marker, place in decoys.items() if place in encoded)
        outputs = OutputSearch(decoys, search)
        for name, step, read in outputs_of(self.record) if decoys else ():
            markers, problem = outputs.find(read, decoded=bool(search) and not installed.match(name))
            # A tool's read alone, as in every use of npm, is no cause to doubt a large file.
            if problem and (shown_fails or self._exposure.in_program):
                self.doubt(f"{self.places.short(name)} was not fully searched for secrets: {problem}")
            yield from ((place, name, step) for place in dict.fromkeys(decoys[one] for one in markers) if place != name)
