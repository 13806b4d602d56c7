"""Caption tables in the Hugging Face ImageFolder convention: metadata.jsonl and metadata.csv."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pgu_app.errors import Refusal, refusing

TABLES = ("metadata.jsonl", "metadata.csv")
_CAPTIONS = ("text", "prompt", "caption")

Row = tuple[int, Mapping[str, Any]]


def decode(data: bytes, name: str) -> str:
    with refusing(f"{name} is not UTF-8. Save it as UTF-8; a spreadsheet calls that CSV UTF-8."):
        return data.decode("utf-8-sig")


def read_table(data: bytes, name: str) -> Iterator[tuple[str, str, str]]:
    """Each row's place for a message, its file and its caption."""
    rows = _csv_rows if name.lower().endswith(".csv") else _json_rows
    for line, cells in rows(decode(data, name), name):
        where, row = f"{name}, line {line}", {_column(key): cells[key] for key in cells}
        caption = next((row[key] for key in _CAPTIONS if row.get(key)), "")
        if isinstance(caption, list):
            caption = caption[0]
        file = row.get("file_name")
        if not isinstance(file, str) or not file.strip():
            raise Refusal(f"{where} has no file_name.")
        if not isinstance(caption, str) or not caption.strip():
            raise Refusal(f"{where} has no caption. Put it under text, prompt or caption.")
        yield where, file.strip(), " ".join(caption.split())


def _column(title: str) -> str:
    return re.sub(r"^file[ _]?name$", "file_name", title.strip().casefold())


def _json_rows(text: str, name: str) -> Iterator[Row]:
    for line, entry in enumerate(io.StringIO(text, newline=None), 1):
        if entry.strip():
            with refusing(f"{name}, line {line} is not a JSON object. Write one on each line."):
                row = dict(json.loads(entry).items())
            yield line, row


def _csv_rows(text: str, name: str) -> Iterator[Row]:
    """The header is the first row with a file_name cell, which also shows the delimiter."""
    found = re.search(r'file[ _]?name\s*"?\s*([,;\t|])|([,;\t|])\s*"?\s*file[ _]?name', text, re.I)
    delimiter = (found[1] or found[2]) if found else ","
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    with refusing(f"{name} is not valid CSV. Check its quotation marks."):
        rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    start = next((i for i, (_, row) in enumerate(rows) if "file_name" in map(_column, row)), None)
    if start is None:
        raise Refusal(f"{name} has no file_name column. Start it with the row file_name,text.")
    header = rows[start][1]
    for line, row in rows[start + 1 :]:
        if any(map(str.strip, row[len(header) :])):
            raise Refusal(
                f"{name}, line {line} has more cells than the header. "
                f"Put a caption that holds {delimiter!r} in quotation marks."
            )
        yield line, dict(zip(header, row, strict=False))
