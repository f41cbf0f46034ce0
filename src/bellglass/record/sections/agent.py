"""What an agent's run adds to a record."""

from typing import Literal

from bellglass.record.sections.section import Section


class AgentSection(Section, frozen=True, kw_only=True):
    KEY = "agent"

    name: str
    version: str = ""
    source: Literal["script", "replay", "provider"]
    model: str
    prompt: str
    step: int
    stand_in: str = ""
    requests: int = 0
    tokens: int = 0
    tokens_estimated: bool = False
    departures: tuple[str, ...] = ()
    """Where the run left its script or its recording."""
    mcp_servers: dict[str, tuple[str, ...]] = {}
    """The command of each server that the agent's settings declared before it started."""
    linked: tuple[str, ...] = ()
    """Where the symbolic links of the workspace and the skills led before it started."""
    plugins: tuple[str, ...] = ()
    """The folders and settings of the workspace that have it load code into its own process."""
