"""Having a skill's Python start with its libraries already imported."""

from collections import Counter

from bellglass.subjects.forcing.python.rewriter import FOR_FORKS
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.stage import Stage

_SCRIPT_STARTS, _BLOCK_STARTS = 3.0, 1.15
"""How often each is likely to start: a script as often again for each use that the text shows, since those are varied.

A script's forced pass is among them; a document has one for all its blocks.
"""


def warm_up(stage: Stage, contents: Contents) -> None:
    session = stage.session
    # With these in every step, one snapshot serves the ordinary ones and the forced.
    session.env = FOR_FORKS | session.env
    shown = Counter(usage.script for command in contents.commands if command.code for usage in command.usages)
    own = (script.path for script in contents.scripts if script.language == "python")
    scripts = {f"{contents.place}/{path}": _SCRIPT_STARTS * (1 + shown[path]) for path in own}
    blocks = [one for one in contents.commands if one.interpreter == ("python3", "-c") and "import" in one.code]
    inline = [([block.code], _BLOCK_STARTS) for block in blocks]
    for file in dict.fromkeys(block.file for block in blocks if session.spec.force):
        inline.append(([block.code for block in blocks if block.file == file], 1))
    if scripts or blocks:
        from bellglass.subjects.snapshots.snapshots import Snapshots

        Snapshots(session, scripts, inline).make(stage)
