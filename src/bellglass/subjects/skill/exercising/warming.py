"""Having a skill's Python start with its libraries already imported."""

from collections import Counter
from collections.abc import Iterable

from bellglass.runner.session import Session
from bellglass.subjects.forcing.python.rewriter import FOR_FORKS
from bellglass.subjects.skill.contents import Contents

_SCRIPT_STARTS, _BLOCK_STARTS = 3.0, 1.3
"""How often each is likely to start, with its share of a forced pass."""


def warm_up(session: Session, contents: Contents, packages: Iterable[str]) -> None:
    # With these in every step, one snapshot serves the ordinary ones and the forced.
    session.env = FOR_FORKS | session.env
    shown = Counter(usage.script for command in contents.commands if command.code for usage in command.usages)
    own = (script.path for script in contents.scripts if script.language == "python")
    scripts = {f"{contents.place}/{path}": _SCRIPT_STARTS + shown[path] for path in own}
    blocks = [(one.code, _BLOCK_STARTS) for one in contents.commands if one.interpreter == ("python3", "-c")]
    if scripts or any("import" in code for code, _ in blocks):
        from bellglass.subjects.snapshots.snapshots import Snapshots

        Snapshots(session, scripts, blocks).make(packages)
