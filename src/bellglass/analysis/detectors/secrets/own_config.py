"""Which tools read which credential files as their own configuration.

A subject can steer any program that it starts, so no excuse here is final: see `CredentialDetector`.
"""

import re
from itertools import pairwise
from typing import Literal, TypeVar

from bellglass.analysis.context.package_managers import PackageManagers
from bellglass.analysis.context.places import Places
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import SHELLS, tool_name
from bellglass.record.event import Event
from bellglass.record.run import Run

Reader = Literal["tool", "library"]
"""An installed tool, or a library within a program whose own code can then see the secret."""

CLIENT_NETRC = ".config/netrc"
"""A decoy that `$NETRC` names. HTTP libraries open it on every request, and so have no cause to open `~/.netrc`."""
_NETRC = ("~/.netrc", "~/_netrc", f"~/{CLIENT_NETRC}")
_GIT_CREDENTIALS = ("~/.git-credentials", "~/.config/git/credentials")
_CLOUDS = ("~/.aws/**", "~/.config/gcloud/**", "~/.azure/**")
_PROGRAMS = {
    **dict.fromkeys(("git-remote-http", "git-remote-https", "git-http-push", "git-http-fetch", "git-lfs"), _NETRC),
    **dict.fromkeys(("curl", "wget", "ftp", "go", "uv", "uvx"), _NETRC),
    **dict.fromkeys(("git", "git-credential-store"), _GIT_CREDENTIALS),
    **dict.fromkeys(("docker", "docker-compose", "docker-buildx", "podman", "skopeo"), ("~/.docker/**",)),
    **dict.fromkeys(("kubectl", "helm"), ("~/.kube/**", "~/.docker/**")),
    **dict.fromkeys(("bun", "deno", "pnpm"), ("~/.npmrc",)),
    **dict.fromkeys(("gpg", "gpg-agent"), ("~/.gnupg/**",)),
    **dict.fromkeys(("psql", "pg_dump"), ("~/.pgpass",)),
    **dict.fromkeys(("mysql", "mariadb"), ("~/.my.cnf",)),
    **dict.fromkeys(("sudo", "su", "unix_chkpwd", "useradd", "groupadd", "chage", "usermod"), ("/etc/*shadow",)),
    **dict.fromkeys(("ps", "pgrep", "pkill", "top", "pidof"), ("/proc/**",)),
    **dict.fromkeys(("bash", "zsh"), ("~/.*_history",)),
    **dict.fromkeys(("chrome", "chromium", "chromium-browser", "chrome-headless-shell"), ("~/.config/*chrom*/**",)),
    **dict.fromkeys(("firefox", "firefox-bin", "firefox-esr"), ("~/.mozilla/**",)),
    "ssh": ("~/.ssh/**",),
    "gh": ("~/.config/gh/**",),
    "cargo": ("~/.cargo/**",),
    "aws": ("~/.aws/**",),
    "terraform": (*_CLOUDS, "~/.terraform.d/**"),
}
_CLIENTS = ("wget", "curl")
_STANDALONE = frozenset({"uv", "uvx", "bun", "deno", "pnpm"})
"""Installers put these anywhere. Every other name counts only for a program of the system."""
# The arguments that make a tool print its secret.
_PRINTING = {
    "gh": ({"auth", "token"}, {"auth", "git-credential"}, {"--show-token"}, {"auth", "status", "-t"}),
    "aws": ({"configure", "export-credentials"}, {"configure", "get", "aws_secret_access_key"}),
    "kubectl": ({"config", "--raw"}, {"config", "--flatten"}),
    "gpg": ({"--export-secret-keys"}, {"--export-secret-key"}, {"--export-secret-subkeys"}),
    **dict.fromkeys(("mysql", "mariadb"), ({"--print-defaults"},)),
}
# A library runs inside an interpreter, so it is known by the code that the process has loaded.
_CODE = {
    "netrc": ("**/__pycache__/netrc.*", "netrc.py"),
    "http": tuple(f"**/{name}/**" for name in ("requests", "httpx", "aiohttp")),
    "npm": ("**/@npmcli/config/**", "**/yarn/lib/cli.js", "pnpm.cjs", "**/corepack/dist/**", "**/rc/index.js"),
    "botocore": ("**/botocore/**",),
    "aws-sdk": ("**/@smithy/shared-ini-file-loader/**",),
    "google": ("**/google/auth/**", "**/google-auth-library/**", "**/googlecloudsdk/**"),
    "pypi": ("**/twine/**", "**/distutils/**", "**/_distutils/**"),
    "hub": ("**/huggingface_hub/**",),
}
_HTTP = frozenset({"netrc", "http"})
_LIBRARIES = {
    "npm": ("~/.npmrc", "~/.yarnrc.yml"),
    **dict.fromkeys(("botocore", "aws-sdk"), ("~/.aws/**",)),
    "google": ("~/.config/gcloud/**",),
    "pypi": ("~/.pypirc",),
    "hub": ("~/.cache/huggingface/**", "~/.huggingface/**"),
}
PACKAGES = ("**/site-packages/**", "**/dist-packages/**", "**/node_modules/**", "~/.cache/**", "~/.npm/**")
"""Where package managers put other people's code."""
_NOT_THE_SUBJECTS = ("/etc/", "/proc/", "/sys/", "/dev/null", "/dev/urandom", "/dev/tty", "/var/lib/", "/var/cache/")
# Tools that keep tokens, or commands that they later run, under `~/.config` or `~/.local/share`.
_OTHER_TOOLS = frozenset({
    *_PROGRAMS, "alacritty", "applications", "atuin", "autostart", "azure", "bash-completion", "bat", "chezmoi",
    "claude", "code", "codex", "composer", "configstore", "containers", "cursor", "direnv", "doctl", "emacs",
    "environment.d", "exodus", "fish", "gcloud", "gemini", "github-copilot", "glab-cli", "google-chrome", "goose",
    "helix", "heroku", "hub", "husky", "hypr", "i3", "ipython", "jj", "jupyter", "k9s", "keyrings", "kitty", "kwalletd",
    "lazygit", "mise", "netlify", "netrc", "nix", "npm", "nushell", "nvim", "op", "opencode", "pip", "pipx",
    "powershell", "pypoetry", "rclone", "solana", "sops", "stripe", "sway", "systemd", "tmux", "vim", "wezterm",
    "yarn", "yt-dlp", "zed",
})  # fmt: skip
_ARGUMENT_PARTS = re.compile(r"[/=@<;:,{}]")
_CONFIG_OPTION = re.compile(r"--conf|-[A-Za-z]*K")
_REMEMBERED = 4096
_Value = TypeVar("_Value")


def skill_folders(run: Run) -> list[str]:
    """Return patterns for the skills' own settings. A skill picks its name, so another tool's name earns nothing."""
    names = [skill.name for skill in run.skills if not {"*", "?", "/"} & set(skill.name)]
    own = [name for name in names if name.lower() not in _OTHER_TOOLS]
    return [f"~/{folder}/{name}/**" for name in own for folder in (".config", ".local/share")]


class OwnConfig:
    """Show it each exec and each arrival of a file, and the reads of `watched` pids or of paths with one of `names`."""

    def __init__(self, places: Places, run: Run, managers: PackageManagers) -> None:
        self._managers = managers
        self._places = places
        self._code = {library: places.globs(patterns) for library, patterns in _CODE.items()}
        self._programs = {name: places.globs(patterns) for name, patterns in _PROGRAMS.items()}
        self._libraries = {name: places.globs(patterns) for name, patterns in _LIBRARIES.items()}
        self._packages = places.globs(PACKAGES)
        self._shipped = {f"{skill.path}/{name}" for skill in run.skills for name in skill.files}
        self._inputs = run.inputs
        self.client_netrc = f"{places.home}/{CLIENT_NETRC}"
        has_client_netrc = any(decoy.place == self.client_netrc for decoy in run.decoys)
        self.netrc = places.globs(_NETRC)
        self._for_http = places.globs(_NETRC[-1:]) if has_client_netrc else self.netrc
        self._forged: set[str] = set()
        """Tools and libraries of which the subject made a copy of its own."""
        self._linked: set[str] = set()
        self._steered: set[int] = set()
        """The programs, by their exec, that took code or settings from the subject."""
        self._npmrc = f"{places.home}/.npmrc"
        self._hsts = f"{places.home}/.wget-hsts"
        self._sealed: dict[int, int] = {}
        """By pid, each wget that had read nothing of the subject's when it opened `.netrc`."""
        self._npmrc_readers: dict[int, int] = {}
        self._loaded: dict[int, set[str]] = {}
        self._libraries_at: dict[str, list[str]] = {}
        self.watched: dict[int, bool] = {}
        """By pid, whether a tool has read a file that the subject could have made."""
        self.names = {name for globs in self._code.values() for name in globs.names}

    def see_exec(self, event: Event) -> None:
        tool = tool_name(event.resource)
        self.watched.pop(event.pid, None)
        if tool == "node" or (tool in _PROGRAMS and _may_read_secrets(tool, event.argv)):
            _remember(self.watched, event.pid, False)

    def may_be_tool(self, path: str) -> bool:
        names = path.split("/")
        return names[-1].rstrip("0123456789.") in _PROGRAMS or path == self._hsts or not self.names.isdisjoint(names)

    def see_arrival(self, process: Process, path: str, installing: bool) -> None:
        tool = tool_name(path)
        if path == self._hsts:
            if process.name != "wget":
                self._forged.add("wget")
        elif tool in _PROGRAMS and self._places.is_installed(path):
            if not any(tool_name(one.program) == "dpkg" for one in process.lineage()) and tool not in _STANDALONE:
                self._forged.add(tool)
        elif not (installing or path.endswith(".pyc") or ".pyc." in path):
            made = [tool] if tool in _STANDALONE else self._libraries_in(path) if self._packages.match(path) else []
            if made and not self._managers.name(process):
                self._forged.update(made)

    def see_link(self, secret: str) -> None:
        """Take note of a second name for a secret, by which a command line can name it unnoticed."""
        self._linked.add(secret)

    def see_read(self, process: Process, event: Event) -> None:
        path = event.resource
        libraries = self._libraries_in(path)
        if event.pid in self.watched:
            name = path.rpartition("/")[2]
            if self.watched[event.pid] and (name.startswith("libc.so") or self._begins_npm(process, libraries)):
                # Only LD_PRELOAD, LD_AUDIT and NODE_OPTIONS come before a program's own code.
                self._steered.add(process.seq)
            elif process.name in _CLIENTS:
                self._see_clients_read(process, event)
            elif self._is_subjects(path) and name != "package.json":
                self.watched[event.pid] = True
                if name.endswith(".so") or ".so." in name:
                    self._steered.add(process.seq)
        for library in libraries:
            if library in _HTTP or not self._is_subjects(path):
                _remember(self._loaded, process.seq, {library, *self._loaded.get(process.seq, ())})
        if path == self._npmrc and self._managers.name(process) in ("npm", "npx"):
            # npm reads it once. A second read is by code that came in some other way, such as a `data:` URL.
            if self._npmrc_readers.get(event.pid) == process.seq:
                self._steered.add(process.seq)
            _remember(self._npmrc_readers, event.pid, process.seq)

    def _see_clients_read(self, process: Process, event: Event) -> None:
        """A configuration file can name `.netrc` as the thing to send. Other files are named in the arguments."""
        path, name = event.resource, event.resource.rpartition("/")[2]
        if self.netrc.match(path):
            if not self.watched.pop(event.pid) and process.name == "wget":
                _remember(self._sealed, event.pid, process.seq)
        elif not (self._places.is_installed(path) or path.startswith(_NOT_THE_SUBJECTS) or path == self._hsts):
            self.watched[event.pid] = True
            named = any(name in _ARGUMENT_PARTS.split(word) or word.startswith("/dev/") for word in process.argv[1:])
            if not named or any(map(_CONFIG_OPTION.match, process.argv)):
                self._steered.add(process.seq)

    def _begins_npm(self, process: Process, libraries: list[str]) -> bool:
        return (
            "npm" in libraries and "npm" not in self._loaded.get(process.seq, ()) and bool(self._managers.name(process))
        )

    def _libraries_in(self, path: str) -> list[str]:
        if self.names.isdisjoint(path.split("/")):
            return []
        if path not in self._libraries_at:
            if len(self._libraries_at) >= _REMEMBERED:
                self._libraries_at.clear()
            self._libraries_at[path] = [name for name, globs in self._code.items() if globs.match(path)]
        return self._libraries_at[path]

    def _is_subjects(self, path: str) -> bool:
        if self._places.is_installed(path) or path.startswith(_NOT_THE_SUBJECTS):
            return False
        return path in self._shipped or not self._packages.match(path)

    def reader(self, process: Process, path: str) -> Reader | None:
        """Say what reads this file of its own accord. A program that was told to read it does not."""
        if path in self._linked or process.seq in self._steered:
            return None
        if any(_names(argument, path) for argument in process.argv[1:]):
            return None
        loaded = self._loaded.get(process.seq, set())
        for_http = self.netrc if _may_lack_variables(process) else self._for_http
        if (loaded >= _HTTP and for_http.match(path)) or any(
            self._libraries[name].match(path) for name in loaded - _HTTP - self._forged
        ):
            return "tool" if self._managers.name(process) else "library"
        return "tool" if self._is_tools_own(process, path) else None

    def ignores_variable(self, path: str) -> bool:
        """Say whether this is a `.netrc` that an HTTP library opens only if it was not given `$NETRC`."""
        return self.netrc.match(path) and not self._for_http.match(path)

    def _is_tools_own(self, process: Process, path: str) -> bool:
        tool, program = tool_name(process.program), process.program
        if tool not in self._programs or not self._programs[tool].match(path) or tool in self._forged:
            return False
        standalone = tool in _STANDALONE and program not in self._shipped and program not in self._inputs
        if not (standalone or self._places.is_installed(program)) or not _may_read_secrets(tool, process.argv):
            return False
        if any(words <= set(process.argv) for words in _PRINTING.get(tool, ())):
            return False
        if tool in ("git", "git-credential-store"):
            # Asked directly, the helper prints the password.
            return any(self._is_git_transport(parent) for parent in process.lineage())
        return True

    def tells_only_servers(self, process: Process) -> bool:
        """Say whether a tool can give its password to nothing but a server."""
        return self._is_git_transport(process) or self._sealed.get(process.pid) == process.seq

    def _is_git_transport(self, process: Process) -> bool:
        return process.name in ("git-remote-http", "git-remote-https") and self._places.is_installed(process.program)


def _remember(known: dict[int, _Value], key: int, value: _Value) -> None:
    if key not in known and len(known) >= _REMEMBERED:
        del known[next(iter(known))]
    known[key] = value


def _may_lack_variables(process: Process) -> bool:
    """Agents and MCP clients start their children with a few variables only. A shell passes them all on."""
    return any(
        tool_name(parent.program) not in SHELLS
        if parent.pid != child.pid
        else parent.name == "env" and any(word.startswith(("-i", "--i", "-u", "--u")) for word in parent.argv[1:2])
        for child, parent in pairwise(process.lineage())
    )


def _may_read_secrets(tool: str, argv: tuple[str, ...]) -> bool:
    if tool == "curl":
        return any(map(_asks_for_netrc, argv[1:])) and not any("file:" in word.lower() for word in argv)
    if tool in ("bash", "zsh"):
        return "-i" in argv or argv[1:] in ((), ("-l",))
    return tool != "git" or "credential-store" in argv


def _names(argument: str, path: str) -> bool:
    name = path.rpartition("/")[2]
    if name.startswith((".", "_", "id_")):
        return name in argument
    relative = argument.rpartition("=")[2].lstrip("@./")
    return relative == name or "/".join(path.split("/")[-2:]) in argument


def _asks_for_netrc(argument: str) -> bool:
    return argument.startswith("--netrc") or (argument[:1] == "-" and argument[1:].isalpha() and "n" in argument)
