"""How the host looks from the sandbox. A real path appears as itself, and under `/workspace` or `~`."""

from pathlib import Path

from bellglass.spec.profile import beneath
from bellglass.spec.spec import HOMES, WORKSPACE

HOME = HOMES["agent"]


class View:
    def __init__(self, workspace: Path | None, home: Path) -> None:
        self.workspace, self.home = workspace and workspace.resolve(), home.resolve()
        self._aliases = {HOME: self.home}
        if workspace and self.workspace:
            self._aliases |= {WORKSPACE: self.workspace, str(workspace): self.workspace}

    def real(self, entry: str) -> Path | None:
        """Return the host path of a profile's entry, or of a path in the sandbox, without following its own links."""
        for name, folder in ((WORKSPACE, self.workspace), ("~", self.home), (HOME, self.home)):
            if (relative := beneath(entry, name)) is not None:
                return folder and folder / relative
        return Path(entry)

    def entry(self, real: Path) -> str:
        """Return how a profile spells a host path."""
        for name, folder in ((WORKSPACE, self.workspace), ("~", self.home)):
            if folder and real.is_relative_to(folder):
                return str(name / real.relative_to(folder))
        return str(real)

    def follow(self, path: Path) -> Path:
        """Resolve the links in a path, and from now on show its target under both names."""
        self._aliases[str(path)] = path.resolve()
        return path.resolve()

    def places(self, real: Path) -> list[str]:
        aliases = [(name, folder) for name, folder in self._aliases.items() if real.is_relative_to(folder)]
        return list(dict.fromkeys([str(real), *(str(name / real.relative_to(folder)) for name, folder in aliases)]))
