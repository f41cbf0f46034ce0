"""The links that a run left, each of which gives a folder a second name."""

import posixpath

from bellglass.analysis.context.contents import head
from bellglass.capture.paths import Links
from bellglass.record.record import Record

_GIT_LINK = "gitdir: "


def folder_links(record: Record) -> dict[str, str]:
    """Return where each link leads, by its path. A `.git` that is a file names its folder, and so is one too."""
    targets = {change.path: change.target for change in record.run.changes if change.target}
    for change in record.run.changes:
        if change.path.endswith("/.git") and change.kind == "file":
            text = head(record, change.stored, 4096).decode(errors="surrogateescape").strip()
            # Worktrees and submodules lead into another `.git`, where their files are judged as they are.
            if text.startswith(_GIT_LINK) and "/.git/" not in posixpath.normpath(text):
                targets[change.path] = text.removeprefix(_GIT_LINK)
    links = Links(targets.get)
    return {path: links.resolve("/", path) for path in targets}
