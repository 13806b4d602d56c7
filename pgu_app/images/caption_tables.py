"""Caption tables as CSV, JSON or JSON lines, which are known by their contents."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pgu_app.errors import Refusal, refusing
from pgu_app.images.listing import IMAGES

_CAPTIONS = ("text", "prompt", "caption", "captions", "description")
_FILE = r"(?:(?:file|image|img)(?:[ _]?(?:file[ _]?name|name|path|file))?|path)"
_IMAGE = "(?:" + "|".join(map(re.escape, IMAGES)) + r")\b"

Row = tuple[str, Mapping[str, Any]]


def decode(data: bytes, name: str) -> str:
    with refusing(f"{name} is not UTF-8. Save it as UTF-8; a spreadsheet calls that CSV UTF-8."):
        return data.decode("utf-8-sig")


def names_images(data: bytes) -> bool:
    """Whether it is meant as a table of them, though it may then turn out to be faulty."""
    start = data[: 2**16].replace(b"\0", b"").decode(errors="replace")
    return bool(re.search(rf'{_IMAGE}"?[ ]*[,;\t|:}}]|[,;\t|:][^\n]*{_IMAGE}', start, re.I))


def read_table(data: bytes, name: str) -> Iterator[tuple[str, str, str]]:
    """Each row's place for a message, its file and its caption."""
    text = decode(data, name)
    is_json = name.lower().endswith(("json", "jsonl")) or text.lstrip().startswith("{")
    for line, cells in (_json_rows if is_json else _csv_rows)(text, name):
        where, row = f"{name}, {line}", {_column(key): cells[key] for key in cells}
        caption = next((row[key] for key in _CAPTIONS if row.get(key)), "")
        if isinstance(caption, list):
            caption = caption[0]
        names = (row[key] for key in row if re.fullmatch(_FILE, key))
        file = row.get("file_name") or next(names, None)
        if not isinstance(file, str) or not file.strip():
            raise Refusal(f"{where} has no file_name.")
        if not isinstance(caption, str) or not caption.strip():
            raise Refusal(f"{where} has no caption. Put it under text, prompt or caption.")
        yield where, file.strip(), " ".join(caption.split())


def _column(title: str) -> str:
    return re.sub(r"^file[ _]?name$", "file_name", title.strip().casefold())


def _document_rows(document: Any) -> Iterator[Row]:
    """A list of rows, or a mapping from each file to its caption or its row."""
    if isinstance(document, dict):
        pairs = ((key, v if isinstance(v, dict) else {"text": v}) for key, v in document.items())
        document = [{"file_name": key, **row} for key, row in pairs]
    return iter([(f"entry {n}", dict(row.items())) for n, row in enumerate(document, 1)])


def _json_rows(text: str, name: str) -> Iterator[Row]:
    if re.match(r"\s*(\[\s*\{|\{\s*\n)", text):
        with refusing(f"{name} is not valid JSON."):
            json.loads(text)
    with suppress(ValueError, AttributeError, TypeError):
        document = json.loads(text)
        if isinstance(document, list) or not any(re.fullmatch(_FILE, _column(k)) for k in document):
            yield from _document_rows(document)
            return
    for line, entry in enumerate(io.StringIO(text, newline=None), 1):
        if entry.strip():
            with refusing(f"{name}, line {line} is not a JSON object. Write one on each line."):
                row = dict(json.loads(entry).items())
            yield f"line {line}", row


def _csv_rows(text: str, name: str) -> Iterator[Row]:
    """The header is the first row with a file's column, which also shows the delimiter.

    With no header, each row is a file and its caption.
    """
    mark = r"([,;\t|])"
    headed = rf'(?:^|{mark})[ "]*{_FILE}[ "]*(?:{mark}|\r?$)'
    header_cell = next((m for m in re.finditer(headed, text, re.I | re.M) if m[1] or m[2]), None)
    first_file = re.search(rf'{_IMAGE}[ "]*{mark}', text, re.I)
    found = header_cell or first_file
    delimiter = next(filter(None, found.groups())) if found else ","
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    with refusing(f"{name} is not valid CSV. Check its quotation marks."):
        rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    headers = (
        i for i, (_, row) in enumerate(rows) if any(re.fullmatch(_FILE, _column(c)) for c in row)
    )
    if (start := next(headers, -1)) >= 0:
        header = rows[start][1]
    elif rows and re.search(f"{_IMAGE}$", rows[0][1][0].strip(), re.I):
        header = ["file_name", "text"]
    else:
        raise Refusal(f"{name} has no file_name column. Start it with the row file_name,text.")
    for line, row in rows[start + 1 :]:
        if any(map(str.strip, row[len(header) :])):
            raise Refusal(
                f"{name}, line {line} has more cells than the header. "
                f"Put a caption that holds {delimiter!r} in quotation marks."
            )
        yield f"line {line}", dict(zip(header, row, strict=False))
