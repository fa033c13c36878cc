"""CSV tables."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.names import legible

_MONTH = (
    "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    "(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
)
_NOT_TEXT = re.compile(
    r"\s*[=+\-@].*|[\t\r].*|true|false"
    # A plain whole number is left alone: a spreadsheet shows it, and saves it, as it was.
    r"|(?!(?:0|[1-9]\d{0,10})$)[\s.,$€£(]*\d[\d\s.,:/%)-]*(?:e[+-]?\d+|[ap]m)?"
    rf"|{_MONTH}[\s./-]*\d[\d\s.,/-]*|\d+[\s./-]*{_MONTH}[\d\s.,/-]*",
    re.IGNORECASE | re.DOTALL,
)


def write(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    buffer = io.StringIO()
    table: list[Sequence[object]] = [
        columns,
        *([row.get(column) for column in columns] for row in rows),
    ]
    csv.writer(buffer).writerows([_as_text(cell) for cell in row] for row in table)
    text = legible(buffer.getvalue())
    with replacing(path) as draft:
        # Excel needs the byte order mark for accents, and other readers do best without it.
        draft.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from taking text for a formula, a number, a date or a truth value."""
    return f"'{cell}" if isinstance(cell, str) and _NOT_TEXT.fullmatch(cell) else cell
