"""What is enforced, and so which attempts become effects."""

from typing import Literal

from bellglass import hosts
from bellglass.tomlfile import Strict

NetworkMode = Literal["sinkhole", "open", "none"]


class Policy(Strict, frozen=True):
    """The limits on a subject's actions. A list that is `None` limits nothing."""

    network: NetworkMode = "sinkhole"
    allow_hosts: tuple[str, ...] = ()
    """Names, addresses or `*.` patterns that the gateway forwards to."""
    refuse_others: bool = False
    """Refuse hosts off the allow list instead of answering them from the sinkhole."""
    readable: tuple[str, ...] | None = None
    """Files and folders that may be read."""
    writable: tuple[str, ...] | None = None
    """Files and folders that may be changed."""
    programs: tuple[str, ...] | None = None
    """Files and folders that may be executed."""
    hidden: tuple[str, ...] = ()
    """Files that cannot be opened, although they lie in a listed folder."""
    read_only: tuple[str, ...] = ()
    """Files and folders that cannot be changed, although they lie in a listed folder."""
    tools: tuple[tuple[str, str], ...] | None = None
    """The verb and target pairs that an eval's tool calls may use."""

    def allows_host(self, host: str) -> bool:
        return hosts.matches(host, self.allow_hosts)

    def allows_tool(self, verb: str, target: str) -> bool:
        return self.tools is None or (verb, target) in self.tools
