"""What an agent's run adds to a record."""

from typing import Literal

from bellglass.record.sections.section import Section


class AgentSection(Section, frozen=True, kw_only=True):
    KEY = "agent"

    name: str
    version: str = ""
    source: Literal["script", "replay", "provider"]
    model: str
    api: str = ""
    """The API in which it asked the model. Empty for the agent's usual one."""
    prompt: str
    step: int
    stand_in: str = ""
    requests: int = 0
    tokens: int = 0
    cached_tokens: int = 0
    """Those of `tokens` that the provider read from its cache."""
    tokens_estimated: bool = False
    departures: tuple[str, ...] = ()
    """Where the run left its script or its recording."""
    mcp_servers: dict[str, tuple[str, ...]] = {}
    """The command of each server that the agent's settings declared before it started."""
    linked: tuple[str, ...] = ()
    """Where the symbolic links of the workspace and the skills led before it started."""
    plugins: tuple[str, ...] = ()
    """The folders and settings of the workspace that have it load code into its own process."""
