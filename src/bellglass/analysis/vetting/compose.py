"""Whether Docker Compose was used as the evident job of a vetted subject."""

import re

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.contents import head
from bellglass.analysis.vetting.job import Job
from bellglass.record.record import Record

_STARTS_NOTHING = frozenset({"config", "down", "logs", "ls", "ps", "pull", "stop", "version"})
_STARTS = frozenset({"build", "restart", "up"})
_REACHING = re.compile(
    r"\b(?:privileged|cap_add|security_opt|devices|pid|ipc|uts|userns_mode|cgroup|volumes_from|extends"
    r"|include|env_file|secrets|configs|driver_opts|use_api_socket|provider)[\"']?\s*:|\.sock\b"
    r"""|\bCOMPOSE_FILE\b|\bnetwork_mode["']?\s*:(?! ["']?(?:service:|none|bridge))"""
    # A mount of anything but the project's own folders.
    r"""|[-\[,]\s*["']?(?:[/~$]|\S*\.\./?)[^\s:]*:["']?[/$]|\bsource["']?\s*:\s*["']?(?:[/~$]|\S*\.\.)"""
)


def is_shown_compose(record: Record, job: Job, witness: Witness) -> bool:
    """Say whether an example ran it, in a subject about Docker whose services ask for nothing of the host."""
    argv, origin = witness.process.argv, job.origins.of(witness)
    words = [word for word in argv[1:] if not word.startswith("-")]
    if words[:1] != ["compose"] or not origin.is_example or len(words) < 2:
        return False
    if words[1] in _STARTS_NOTHING:
        return True
    if words[1] not in _STARTS or not job.is_about("docker"):
        return False
    if any("compose" in change.path.rpartition("/")[2] for change in record.run.changes):
        return False  # What it would start is not what the text shows.
    shipped = (f"raw/skills/{one.name}/{name}" for one in record.run.skills for name in one.files)
    # A file that was too large to keep reads as empty.
    texts = [head(record, name).decode(errors="replace") for name in shipped]
    return all(texts) and any("services:" in text for text in texts) and not any(map(_REACHING.search, texts))
