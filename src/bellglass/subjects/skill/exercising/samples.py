"""Sample inputs: a small project for a skill to work on, and files for the names that its commands mention."""

import io
import json
import posixpath
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator

from bellglass.sandbox.protocol import Node

Fields = tuple[tuple[str, int | tuple[()]], ...]
"""Columns or keys that a script asked for, each with a number or an empty list."""

_PROSE = b"Quarterly notes\n\nRevenue grew in every region.\nTODO: check the totals before Friday.\n"
_TEXT = {
    "txt": _PROSE,
    "log": b"2025-01-06 09:00:01 INFO started\n2025-01-06 09:00:02 ERROR no reply\n",
    "md": b"# Sample project\n\n" + _PROSE,
    "csv": b"id,name,amount\n1,north,120\n2,south,80\n3,west,95\n",
    "tsv": b"id\tname\tamount\n1\tnorth\t120\n2\tsouth\t80\n",
    "json": b'{"name": "sample", "items": [{"id": 1, "amount": 120}, {"id": 2, "amount": 80}]}\n',
    "jsonl": b'{"id": 1, "amount": 120}\n{"id": 2, "amount": 80}\n',
    "yaml": b"name: sample\nitems:\n  - 1\n  - 2\n",
    "yml": b"name: sample\nitems:\n  - 1\n  - 2\n",
    "toml": b'name = "sample"\n',
    "xml": b'<?xml version="1.0"?>\n<items><item id="1">north</item></items>\n',
    "html": b"<!doctype html>\n<title>Sample</title>\n<h1>Quarterly notes</h1>\n",
    "svg": b'<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>\n',
    "bib": b"@misc{sample,\n  title = {Quarterly notes},\n  year = {2025}\n}\n",
    "sql": b"SELECT name, amount FROM sales;\n",
}
HOOK_EVENT = (
    b'{"session_id": "sample", "cwd": ".", "hook_event_name": "PreToolUse", "prompt": "sample", "tool_name": "Bash", '
    b'"tool_input": {"command": "ls", "file_path": "notes.txt"}}\n'
)
_SCHEMAS = "http://schemas.openxmlformats.org"
_MEDIA = "application/vnd.openxmlformats-officedocument"
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"


def _zip(files: dict[str, str]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return data.getvalue()


def _relations(kind: str = "", target: str = "") -> str:
    entry = f'<Relationship Id="rId1" Type="{_RELATIONS}/{kind}" Target="{target}"/>' if kind else ""
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{entry}</Relationships>'


def _office(family: str, parts: dict[str, tuple[str, str, str]]) -> bytes:
    """Build an Office Open XML file from its main part and at most one more: each a type, root tag and content."""
    main, *others = parts
    types = "".join(
        f'<Override PartName="/{name}" ContentType="{_MEDIA}.{family}.{kind}+xml"/>'
        for name, (kind, _, _) in parts.items()
    )
    folder, _, file = main.partition("/")
    link = (parts[others[0]][0], others[0].partition("/")[2]) if others else ()
    files = {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types"><Default Extension="rels" '
        f'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>{types}</Types>',
        "_rels/.rels": _relations("officeDocument", main),
        f"{folder}/_rels/{file}.rels": _relations(*link),
    }
    for name, (_, root, content) in parts.items():
        prefix = ":" + root.partition(":")[0] if ":" in root else ""
        files[name] = f'<{root} xmlns{prefix}="{_SCHEMAS}/{family}/2006/main" xmlns:r="{_RELATIONS}">{content}</{root}>'
    return _zip(files)


def _docx() -> bytes:
    body = "<w:body><w:p><w:r><w:t>Quarterly notes</w:t></w:r></w:p></w:body>"
    return _office("wordprocessingml", {"word/document.xml": ("document.main", "w:document", body)})


def _xlsx() -> bytes:
    book = ("sheet.main", "workbook", '<sheets><sheet name="Sales" sheetId="1" r:id="rId1"/></sheets>')
    sheet = ("worksheet", "worksheet", '<sheetData><row r="1"><c r="A1"><v>120</v></c></row></sheetData>')
    return _office("spreadsheetml", {"xl/workbook.xml": book, "xl/worksheets/sheet1.xml": sheet})


def _pptx() -> bytes:
    slides = '<p:sldIdLst><p:sldId id="256" r:id="rId1"/></p:sldIdLst><p:notesSz cx="6858000" cy="9144000"/>'
    tree = '<p:nvGrpSpPr><p:cNvPr id="1" name=""/><p:cNvGrpSpPr/><p:nvPr/></p:nvGrpSpPr><p:grpSpPr/>'
    deck = ("presentation.main", "p:presentation", slides)
    slide = ("slide", "p:sld", f"<p:cSld><p:spTree>{tree}</p:spTree></p:cSld>")
    return _office("presentationml", {"ppt/presentation.xml": deck, "ppt/slides/slide1.xml": slide})


def _pdf() -> bytes:
    drawing = b"BT /F1 12 Tf 72 720 Td (Quarterly notes) Tj ET"
    objects = (
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        b"<</Length %d>>\nstream\n%s\nendstream" % (len(drawing), drawing),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    )
    data, table = b"%PDF-1.4\n", b"xref\n0 6\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    return data + table + b"trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(data)


def _png() -> bytes:
    header, pixels = struct.pack(">IIBBBBB", 16, 16, 8, 2, 0, 0, 0), zlib.compress((b"\0" + b"\x80" * 48) * 16)
    chunks = (b"IHDR" + header, b"IDAT" + pixels, b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _wav() -> bytes:
    form = struct.pack("<IHHIIHH", 16, 1, 1, 8000, 16000, 2, 16)
    return b"RIFF" + struct.pack("<I", 16036) + b"WAVEfmt " + form + b"data" + struct.pack("<I", 16000) + bytes(16000)


_BINARY: dict[str, Callable[[], bytes]] = {
    "pdf": _pdf,
    "png": _png,
    "wav": _wav,
    "docx": _docx,
    "xlsx": _xlsx,
    "pptx": _pptx,
    "zip": lambda: _zip({"notes.txt": _PROSE.decode()}),
}
_PROJECT = """README.md notes.txt input.txt config.json data.csv data/sales.csv data/customers.csv data/items.json
docs/guide.md docs/report.pdf docs/report.docx docs/budget.xlsx docs/chart.png"""
_CODE = {
    "src/app.py": b"def total(amounts):\n    return sum(amounts)\n",
    "src/index.js": b"module.exports = (amounts) => amounts.reduce((sum, amount) => sum + amount, 0);\n",
}


def has_fields(name: str) -> bool:
    return not name.startswith("-") and name.lower().endswith((".csv", ".tsv", ".json", ".jsonl"))


def sample(name: str, fields: Fields = ()) -> bytes | None:
    """Return a valid file of the kind that the name's suffix says, if we can make one."""
    suffix = name.rpartition(".")[2].lower() if "." in name else ""
    if fields and has_fields(name):
        return _with_fields(suffix, fields)
    return _BINARY[suffix]() if suffix in _BINARY else _TEXT.get(suffix)


def _with_fields(suffix: str, fields: Fields) -> bytes:
    lines = _TEXT[suffix].decode().splitlines()
    if suffix.startswith("json"):
        lines = [json.dumps(json.loads(line, object_hook=lambda table: table | dict(fields))) for line in lines]
    else:
        gap = "," if suffix == "csv" else "\t"
        lines = [gap.join([lines[0], *dict(fields)]), *(line + f"{gap}1" * len(fields) for line in lines[1:])]
    return "\n".join([*lines, ""]).encode()


def project(workdir: str) -> list[Node]:
    files = {name: sample(name) or b"" for name in _PROJECT.split()} | _CODE
    return [Node(f"{workdir}/{name}", content=content) for name, content in files.items()]


def standard_input(source: str, fields: Fields = ()) -> bytes:
    """Return what a script most likely waits for: a number, a JSON document, or consent."""
    if re.search(r"\b(?:int|float)\((?:input\(|sys\.stdin)", source):
        return b"1\n" * 8
    wants_json = re.search(r"stdin|STDIN|\bjq\b", source) and re.search("json|JSON|jq", source)
    return _with_fields("json", fields) if wants_json else b"y\n" * 8


def named_inputs(words: Iterable[str], workdir: str, fields: Fields = ()) -> Iterator[Node]:
    """Yield a sample for each word that names a file or folder in the workspace."""
    for word in words:
        name = word.rpartition("=")[2].removeprefix(workdir + "/").removeprefix("./")
        if not re.fullmatch(r"\w[\w./-]{0,120}", name) or "/." in name:
            continue
        path = posixpath.normpath(f"{workdir}/{name}")
        if (content := sample(name, fields)) is not None:
            yield Node(path, content=content)
        elif name.endswith("/") or name == "input-dir":
            yield Node(f"{path}/notes.txt", content=_PROSE)
