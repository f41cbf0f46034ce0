"""What the system's Chromium does at every start, whoever drives it. It can be told to do much else."""

import posixpath
import re

from bellglass.analysis.context.places import Places
from bellglass.analysis.context.processes import Process
from bellglass.record.event import Event

_PROGRAMS = frozenset({"chromium", "chrome", "chrome_crashpad_handler"})
_FOLDERS = re.compile(
    r"/var/cache|~/\.cache(/fontconfig)?|~/\.local(/share)?|~/(\.|\.local/share/)pki(/nssdb)?"
    r"|~/\.config(/chromium(/Crash Reports(/\w+)?)?)?|/usr/lib/chromium/extensions"
)
_FILES = re.compile(
    r"~/\.config/chromium/Crash Reports/settings\.dat"
    r"|~/(\.|\.local/share/)pki/nssdb/(pkcs11\.txt|(cert9|key4)\.db(-journal)?)"
)
_FONT_CACHE = re.compile(r"~/\.cache/fontconfig/(CACHEDIR\.TAG|[\w-]+\.cache-\d+)(\.LCK)?")
_PROFILE = "--user-data-dir="


def is_browser(places: Places, process: Process) -> bool:
    return process.name in _PROGRAMS and places.is_installed(process.program)


def tests_own_filter(places: Places, process: Process, event: Event) -> bool:
    """Each of its sandboxed processes checks that `fchmod(-1, 07777)` is refused."""
    return (event.syscall, event.resource, event.outcome) == ("fchmod", "", "denied") and is_browser(places, process)


def keeps_house(places: Places, process: Process, event: Event, path: str) -> bool:
    """Say whether a change is to its crash reports, certificates or font cache, and was not asked of it."""
    if not is_browser(places, process):
        return False
    spelt = places.short(path)
    if event.action == "mkdir" or (event.action, spelt) == ("chmod", "~/.cache/fontconfig"):
        return bool(_FOLDERS.fullmatch(spelt))
    # A download arrives by a rename, and a log or a printed page is named in an option.
    is_asked = event.action in ("rename", "link", "symlink") or posixpath.basename(path) in " ".join(process.argv)
    return bool(_FONT_CACHE.fullmatch(spelt) or (_FILES.fullmatch(spelt) and not is_asked))


def profile_of(places: Places, process: Process) -> str:
    """Return the folder that a browser was given for its profile, if the process is one."""
    given = (word for one in process.lineage() if is_browser(places, one) for word in reversed(one.argv))
    word = next((word for word in given if word.startswith(_PROFILE)), "") if is_browser(places, process) else ""
    return word.removeprefix(_PROFILE).rstrip("/")
