"""Rows of tensors that wait in a file, so that memory does not grow with the number of steps."""

import math
import shutil
import weakref
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import torch
from torch import Tensor

IN_MEMORY = 2**24
"""Bytes up to which no file is made."""


class Spool:
    """Each row has one fp32 tensor of each of the shapes."""

    def __init__(self, *shapes: tuple[int, ...], source: Path | None = None) -> None:
        """With a `source`, it reads what `save` wrote there."""
        self._shapes, self._widths = shapes, list(map(math.prod, shapes))
        self.row_bytes = 4 * sum(self._widths)
        self._file: IO[bytes] = source.open("rb") if source else SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, start: int, *columns: Tensor) -> None:
        """Rows may be written in any order."""
        rows = torch.cat([each.cpu().float().reshape(len(each), -1) for each in columns], dim=1)
        if start * self.row_bytes > IN_MEMORY:
            self._file.fileno()  # This makes the file, where seeking would fill the gap in memory.
        self._file.seek(start * self.row_bytes)
        self._file.write(rows.numpy().tobytes())

    def read(self, rows: range) -> list[Tensor]:
        self._file.seek(rows.start * self.row_bytes)
        data = bytearray(self._file.read(len(rows) * self.row_bytes))
        columns = torch.frombuffer(data, dtype=torch.float32).view(len(rows), -1)
        pairs = zip(columns.split(self._widths, dim=1), self._shapes, strict=True)
        return [column.reshape(len(rows), *shape).contiguous() for column, shape in pairs]

    def save(self, path: Path) -> None:
        self._file.seek(0)
        with path.open("wb") as file:
            shutil.copyfileobj(self._file, file)
