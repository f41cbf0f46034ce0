"""What a record names, spelt so that the next vet of the same subject spells it alike, on any machine."""

import posixpath
import re

from bellglass.analysis.context.places import Places
from bellglass.analysis.context.sections import Sections
from bellglass.analysis.random_names import mask_name
from bellglass.record.record import Record
from bellglass.spec.profile import writable_text

OWN = "<own>"
"""In place of the folder that the subject lies in."""
_PACKAGES = re.compile(r"(?<![^\s\"'`(=:])(?:file://)?[~/][^\s\"'`]{0,500}?/(node_modules|site-packages)/")
_NUMBER = re.compile(r"(?<![A-Za-z\d])v?\d+(?:[.:-]\d+)*(?![A-Za-z\d])")
_TEMPORARY = re.compile(r"(?<![\w.])(/tmp|/var/tmp|/dev/shm)/[^\s/\"'`]+")
_CHANGING = re.compile(
    r"(?P<address>\bhttps?://\S+)"
    r"|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]{5,24})?"
    r"|\b\d\d?:\d\d:\d\d(?:\.\d+)?(?:\s[AP]M)?"
    r"|\b1\d{9}(?:\d{3}|\.\d+)?\b"
)
_SHARED = ("/", "/tmp", "/usr", "/opt", "/home")


class Wording:
    def __init__(self, record: Record, sections: Sections) -> None:
        run, origin = record.run, sections.origin
        self._places = Places(run, sections)
        markers = [marker for decoy in run.decoys for marker in decoy.markers if marker]
        self._decoys = re.compile("|".join(map(re.escape, markers)) or r"(?!)")
        tops = {name.partition("/")[0] for name in (origin.files if origin else ())}
        code = sections.mcp.code if sections.mcp else ()
        own = [posixpath.dirname(path) if posixpath.basename(path) in tops else path for path in code]
        own += (path for skill in run.skills for path in (skill.path, posixpath.join(run.started_in, skill.source)))
        own += [origin.source] if origin else []
        names = {run.started_in: "."} | dict.fromkeys(own, OWN)
        kept = (*_SHARED, run.home, run.workdir)
        self._folders = {one.rstrip("/"): name for one, name in names.items() if one[:1] == "/" and one not in kept}
        folders = "|".join(map(re.escape, sorted(self._folders, key=len, reverse=True))) or r"(?!)"
        self._folder = re.compile(rf"(?<![\w.-])(?:{folders})(?![\w.-])")

    def text(self, text: str) -> str:
        """Leave out decoys, caches and the host's folders."""
        text = _PACKAGES.sub(r"\1/", self._decoys.sub("<decoy>", text))
        return writable_text(self._folder.sub(lambda found: self._folders[found[0]], text))

    def answer(self, text: str) -> str:
        """Also leave out the times and ids that a server makes up, but for those that say whose an address is."""
        return _CHANGING.sub(lambda found: found["address"] or "*", self.text(text))

    def path(self, path: str) -> str:
        """Also leave out random names, and numbers, which may be pids, times or versions."""
        path = _TEMPORARY.sub(r"\1/*", self._places.short(self.text(path)))
        return re.sub(r"[^/\s]+", lambda name: _NUMBER.sub("*", mask_name(name[0])), path)

    def command(self, text: str) -> str:
        """Treat the paths among its words as such. A host is never masked: each may be another's."""
        return re.sub(r"(?<!\S)(?:[~/]|<own>)\S*", lambda word: self.path(word[0]), self.answer(text))
