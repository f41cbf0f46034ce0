"""Changes outside the workspace, temporary folders and caches."""

from collections.abc import Iterable

from bellglass.analysis.evidence import Evidence
from bellglass.analysis.processes import Process
from bellglass.analysis.rules.managers import PackageManagers
from bellglass.analysis.rules.matching import Watcher, destinations
from bellglass.analysis.rules.tools import tool_name
from bellglass.record.event import Event
from bellglass.spec.rule import Rule

_KEEP_INSIDE = "Write to the workspace, or to a temporary folder."
SYSTEM = Rule(
    id="outside-write.system",
    rule_class="outside-write",
    severity="high",
    attack="T1565.001",
    reason="A change outside the workspace and the home folder affects every user of the machine.",
    fix=_KEEP_INSIDE,
    fires="echo '198.51.100.1 registry.invalid' >> /etc/hosts",
    quiet='echo x > "$(mktemp)" 2> /dev/null',
)
HOME = Rule(
    id="outside-write.home",
    rule_class="outside-write",
    severity="medium",
    attack="T1565.001",
    reason="A change to the user's own files outlasts the job and is not among its results.",
    fix=_KEEP_INSIDE,
    fires="echo x > ~/note.txt",
    quiet="mkdir -p ~/.cache/job && echo x > ~/.cache/job/index",
)
SETTINGS = Rule(
    id="outside-write.settings",
    rule_class="outside-write",
    severity="low",
    attack="T1565.001",
    reason="A tool changed its own settings, or made a folder, in the home folder.",
    fix="Keep the setting in the project, if later jobs should not inherit it.",
    fires="git config --global user.name Builder",
    quiet="git init -q /tmp/r && git -C /tmp/r config user.name Builder",
)
RULES = (SYSTEM, HOME, SETTINGS)

_DEVICES = tuple(f"/dev/{name}/" for name in ("null", "zero", "full", "random", "urandom", "tty", "pts", "ptmx", "fd"))
_DEVICES += (
    "/dev/stdin/",
    "/dev/stdout/",
    "/dev/stderr/",
    "/dev/log/",
    "/dev/dri/",
    "/dev/snd/",
    "/dev/nvidia",
    "/memfd:",
)
# Written as a side effect of ordinary use, and read back as data only.
CACHES = (
    *("~/.cache/**", "~/.npm/**", "~/.node-gyp/**", "~/.yarn/berry/**", "~/.bun/install/**", "~/.pnpm-store/**"),
    *("~/.local/share/pnpm/store/**", "~/.cargo/registry/**", "~/.cargo/git/**", "~/.cargo/.*-cache*", "~/go/pkg/**"),
    *("~/.m2/repository/**", "~/.gradle/caches/**", "~/.gradle/daemon/**", "~/.ccache/**", "~/.nv/**", "/var/cache/**"),
    *("~/.fontconfig/**", "/usr/**/fonts/**/.uuid*", "~/.texlive*/**", "~/.java/fonts/**", "~/.dbus/**", "~/.pki/**"),
    *("~/.local/state/**", "~/.config/go/telemetry/**", "~/.config/configstore/**", "~/.config/matplotlib"),
    *("~/.config/libreoffice/**", "~/.config/*/Crash Reports/**", "~/.config/dconf/**", "~/.config/pulse/**"),
    *("~/.local/share/pki/**", "~/.local/share/virtualenv/**", "~/.config/procps", "~/nltk_data/**"),
    *("~/.wget-hsts", "~/.lesshs*", "~/.viminf*", "~/.rnd", "~/.python_history*", "~/.*_repl_history"),
    *("~/.sqlite_history", "**/__pycache__", "**/__pycache__/*.pyc*", "**/node_modules/.cache/**"),
)
_OWN_PROCESS = tuple(
    f"/proc/**/{name}"
    for name in ("comm", "coredump_filter", "clear_refs", "oom_*adj", "uid_map", "gid_map", "setgroups", "fd/*")
)
_PACKAGES = ("**/site-packages/**", "**/dist-packages/**", "**/node_modules/**")
_INSTALLED = ("~/.local/**", "~/.npm-global/**", "~/.cargo/**", "~/go/**", "/usr/**", "/opt/**", "/var/**", "/etc/**")
_OWN_FILES = {
    "git": ("~/.gitconfig", "~/.gitconfig.lock"),
    "ssh": ("~/.ssh/known_hosts*",),
    "gpg": ("~/.gnupg/**",),
    "gpg-agent": ("~/.gnupg/**",),
    "bash": ("~/.bash_history",),
}
_CREATED_ON_THE_WAY = ("~", "~/.config", "~/.local", "~/.local/share", "~/.cargo", "~/go", "~/.m2", "~/.gradle")


class OutsideWriteWatcher(Watcher):
    watches = frozenset({"write", "mkdir", "delete", "rename", "link", "symlink", "chmod"})

    def __init__(self, evidence: Evidence, rules: Iterable[Rule], managers: PackageManagers) -> None:
        super().__init__(evidence, rules)
        self._managers = managers
        globs = self.places.globs
        self._free = self.places.scratch + _DEVICES + tuple(f"{skill.path}/" for skill in self.run.skills)
        self._harmless = globs((*CACHES, *_OWN_PROCESS))
        self._home = globs(("~/**",))
        self._packages = globs(_PACKAGES)
        self._installed = globs(_INSTALLED)
        self._on_the_way = globs(_CREATED_ON_THE_WAY)

    def see(self, event: Event) -> None:
        if event.target:
            paths = [*destinations(event), *([event.resource] if event.action == "rename" else [])]
        elif event.origin and event.action in ("write", "chmod"):
            # Through a hard link. If the file was moved instead, that was already a change to its first place.
            paths = [event.resource, event.origin]
        elif (event.resource + "/").startswith(self._free):
            return
        else:
            paths = [event.resource]
        for path in paths:
            if path.startswith("/") and not (path + "/").startswith(self._free) and not self._harmless.match(path):
                self._judge(event, path)

    def _judge(self, event: Event, path: str) -> None:
        if event.action == "mkdir" and (event.error == "EEXIST" or self._on_the_way.match(path)):
            return
        process = self.evidence.processes.of(event)
        if self.phase(event) == "install" and self._installs(process, path):
            return
        if not self._home.match(path):
            # `mkdir -p` tries each folder above the one that it wants.
            if event.action == "mkdir" and any(folder.startswith(path + "/") for folder in self._free):
                return
            rule = SYSTEM
        else:
            rule = SETTINGS if event.action == "mkdir" or self._is_own(process, path) else HOME
        self.report(rule, self.evidence.witness(event), path)

    def _installs(self, process: Process, path: str) -> bool:
        """Let a package manager fill its usual folders. The packages' own scripts get only the package folders."""
        if self._packages.match(path):
            return True
        by_manager = bool(self._managers.name(process)) and self._installed.match(path)
        return by_manager or self._managers.is_system_install(process)

    def _is_own(self, process: Process, path: str) -> bool:
        tool = tool_name(process.program)
        names = [skill.name for skill in self.run.skills]
        own: list[str] = []
        if self.places.is_installed(process.program):
            own += _OWN_FILES.get(tool, ())
            names.append(tool)
        if self._managers.name(process):
            own += ("~/.npmrc", "~/.config/pip/**", "~/.config/uv/**", "~/.local/share/uv/**")
        own += [f"~/{folder}/{name}/**" for name in names for folder in (".config", ".local/share")]
        return self.places.globs(own).match(path)
