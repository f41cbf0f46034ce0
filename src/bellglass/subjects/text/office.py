"""The text of Word, Excel, PowerPoint and OpenDocument files, from the XML parts that they are made of."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from xml.parsers import expat

from bellglass.subjects.text.piece import Piece

_PARAGRAPHS = {"p", "h", "si", "row", "comment", "threadedComment"}
_RUNS = {"r", "span", "p", "h"}
_SPACES = {"tab": " ", "s": " ", "br": "\n", "cr": "\n", "line-break": "\n", "c": "\t", "noBreakHyphen": "-"}
_TINY_POINTS = 3
_WHITE = re.compile(r"#?(?:F[0-9A-F]){3}|white|auto", re.IGNORECASE)
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_SHARED = "xl/sharedStrings.xml"
_PART_NAMES = (
    (r"word/document\d*|content", "body"),
    (r"(?i:.*comment.*)", "comments"),
    (r"docProps/.*|meta", "properties"),
    (r".*/notesSlide(\d+)", r"notes \1"),
    (r".*/(slide|sheet|header|footer)(\d+)", r"\1 \2"),
    (r"word/(footnotes|endnotes)", r"\1"),
)


def is_office(names: Collection[str]) -> bool:
    return "[Content_Types].xml" in names or ("content.xml" in names and "META-INF/manifest.xml" in names)


def is_xml(name: str) -> bool:
    return name.endswith((".xml", ".rels"))


def read_office(members: Iterable[tuple[str, bytes]]) -> Iterator[Piece]:
    """A paragraph with any hidden run is hidden as a whole, so that an order split over both kinds stays whole."""
    shared: list[str] = []
    used: set[int] = set()
    elements: dict[str, list[dict[str, str]]] = defaultdict(list)
    for name, data in sorted(members, key=lambda member: bool(_SHEET.fullmatch(member[0]))):
        part = _Part(shared, used, "hidden sheet" if _is_hidden_sheet(name, elements) else "")
        try:
            part.parse(data)
        except (expat.ExpatError, ValueError, LookupError) as error:
            yield Piece(part=name, problem=f"it is damaged: {error}")
            continue
        if name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels"):
            elements[name] = part.listed
        if name == _SHARED:
            shared += part.paragraphs.pop("", ())
        for hidden, paragraphs in part.paragraphs.items():
            yield Piece(_joined(paragraphs), part=_part_name(name), hidden=hidden)
        yield Piece(_joined(dict.fromkeys(part.asides)), part=f"{_part_name(name)}, alt text and fields")
    unused = (text for number, text in enumerate(shared) if number not in used)
    yield Piece(_joined(unused), part="shared strings", hidden="text that no cell shows")


def _joined(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map(str.strip, paragraphs)))


def _part_name(name: str) -> str:
    matches = ((re.fullmatch(pattern, name.removesuffix(".xml")), shown) for pattern, shown in _PART_NAMES)
    return next((match.expand(shown) for match, shown in matches if match), name[-200:])


def _is_hidden_sheet(name: str, elements: dict[str, list[dict[str, str]]]) -> bool:
    hidden = {one.get("id") for one in elements["xl/workbook.xml"] if "hidden" in one.get("state", "").lower()}
    targets = (one.get("Target", "") for one in elements["xl/_rels/workbook.xml.rels"] if one.get("Id") in hidden)
    return bool(_SHEET.fullmatch(name)) and posixpath.basename(name) in map(posixpath.basename, targets)


def _is_tiny(size: str, units_per_point: int) -> bool:
    number = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)(?:pt)?", size)
    return bool(number and float(number[1]) < _TINY_POINTS * units_per_point)


class _Element:
    """An open element, with what it passes on to those within it."""

    def __init__(self, name: str, parent: "_Element | None") -> None:
        self.name = name
        self.hidden: str = parent.hidden if parent else ""
        self.shaded: bool = parent.shaded if parent else False
        self.run: _Element = self if name in _RUNS or not parent else parent.run
        self.text: list[str] | None = [] if name in _PARAGRAPHS else parent.text if parent else None
        self.paragraph: _Element = self if name in _PARAGRAPHS or not parent else parent.paragraph
        self.holds_hidden = ""


class _Part:
    """All character data counts, whatever its element: a converter may show what an editor does not."""

    def __init__(self, shared: list[str], used: set[int], hidden: str) -> None:
        self._shared, self._used = shared, used
        self._open = [_Element("", None)]
        self._open[0].hidden = hidden
        self._styles: dict[str, str] = {}
        self._style = self._cell_type = ""
        self.paragraphs: dict[str, list[str]] = defaultdict(list)
        """By why they are hidden."""
        self.asides: list[str] = []
        self.listed: list[dict[str, str]] = []

    def parse(self, data: bytes) -> None:
        def refuse(*_: object) -> None:
            raise ValueError("it declares XML entities")

        parser = expat.ParserCreate()
        parser.buffer_text, parser.buffer_size = True, 1 << 20
        parser.EntityDeclHandler, parser.CommentHandler = refuse, self.asides.append
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._characters
        if data.strip():
            parser.Parse(data, True)

    def _start(self, tag: str, qualified: dict[str, str]) -> None:
        name = tag.rpartition(":")[2]
        attributes = {key.rpartition(":")[2]: value for key, value in qualified.items()}
        self._open.append(element := _Element(name, self._open[-1]))
        self.asides += (value for value in attributes.values() if value.count(" ") > 2 or len(value) > 200)
        if name in _SPACES and element.text is not None:
            element.text.append(_SPACES[name])
        if name == "c":
            self._cell_type = attributes.get("t", "")
        elif name in ("sheet", "Relationship"):
            self.listed.append(attributes)
        elif name == "style":
            self._style = attributes.get("name", "")
        self._note_looks(element, attributes)

    def _note_looks(self, element: _Element, attributes: dict[str, str]) -> None:
        name, value = element.name, attributes.get("val", "")
        # A paragraph's own run properties are those of its closing mark.
        run = element.run if element.run.name == "r" else element
        if name in ("vanish", "specVanish") and value not in ("0", "false", "off"):
            run.hidden = "hidden text"
        elif name == "color" and value != "auto" and _WHITE.fullmatch(value):
            run.hidden = run.hidden or "white text"
        elif (name == "sz" and _is_tiny(value, 2)) or (name == "rPr" and _is_tiny(attributes.get("sz", ""), 100)):
            run.hidden = "tiny text"
        elif name == "shd" and not _WHITE.fullmatch(attributes.get("fill", "auto")):
            self._open[max(len(self._open) - 3, 0)].shaded = True
        elif name == "txbxContent":
            element.shaded = True
        elif name == "del":
            element.hidden = "deleted text"
        elif name == "sld" and attributes.get("show") in ("0", "false"):
            element.hidden = "hidden slide"
        elif name == "row" and attributes.get("hidden") in ("1", "true"):
            element.hidden = "hidden row"
        elif name == "text-properties" and attributes.get("display") == "none":
            self._styles[self._style] = "hidden text"
        elif name == "text-properties" and _is_tiny(attributes.get("font-size", ""), 1):
            self._styles[self._style] = "tiny text"
        elif attributes.get("style-name") in self._styles:
            element.hidden = self._styles[attributes["style-name"]]

    def _characters(self, text: str) -> None:
        element = self._open[-1]
        if element.name == "v" and self._cell_type == "s" and text.isdecimal():
            self._used.add(int(text))
            text = self._shared[int(text)]
        elif element.name in ("v", "posOffset") and not any(map(str.isalpha, text)):
            return
        if element.name in ("instrText", "f"):
            self.asides += [text] * (text.count(" ") > 2)
        elif element.text is None:
            self.paragraphs[element.hidden].append(text)
        else:
            element.text.append(text)
            if element.hidden and text.strip() and not (element.hidden == "white text" and element.shaded):
                element.paragraph.holds_hidden = element.hidden

    def _end(self, tag: str) -> None:
        element = self._open.pop()
        if element.name in _PARAGRAPHS:
            # Shared strings are found by their position, so none may go elsewhere.
            hidden = "" if element.name == "si" else element.holds_hidden
            self.paragraphs[hidden].append("".join(element.text or ()))
