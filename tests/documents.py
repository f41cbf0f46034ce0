"""Archives, Office files and PDFs made from literal parts."""

import io
import zipfile

from bellglass.record.record import Record
from bellglass.record.run import Run


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def office(members):
    return zipped({"[Content_Types].xml": "<Types/>", **members})


def pdf(content, annotation="", title="", password=""):
    from pypdf import PdfWriter
    from pypdf.annotations import Text
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def table(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, stream = PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(600, 800)
    font = table(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = table(Font=table(F=font))
    stream.set_data(content.encode())
    page.replace_contents(stream.flate_encode())
    writer.add_annotation(0, Text(rect=(0, 0, 9, 9), text=annotation))
    writer.add_metadata({"/Title": title})
    if password:
        writer.encrypt(password)
    writer.write(written := io.BytesIO())
    return written.getvalue()


def documents(raw, section):
    """Return each document of a record with its text."""
    data = b"".join(Record(raw.parent, Run()).read(f"{raw.name}/text.txt"))
    return [(one, data[one.text[0] : sum(one.text)].decode()) for one in section.documents]
