"""CSV tables."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.names import legible
from napari_bayes_us.io.results import kind_of
from napari_bayes_us.measuring.measurement import Measurements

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


def write(path: Path, thing: Any) -> None:
    rows = rows_of(thing)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    buffer = io.StringIO()
    table: list[Any] = [columns, *([row.get(column) for column in columns] for row in rows)]
    csv.writer(buffer).writerows([_as_text(cell) for cell in row] for row in table)
    text = legible(buffer.getvalue())
    with replacing(path) as draft:
        # Excel needs the byte order mark for accents, and other readers do best without it.
        draft.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def rows_of(thing: Any) -> list[Mapping[str, Any]]:
    """A segmentation's classes, the measurements of a lesion or of each label, or given rows."""
    kind = kind_of(thing)
    if kind in ("lesion", "mask"):
        from napari_bayes_us.measuring.measure import measure

        if kind == "lesion":
            return rows_of(measure(thing))
        return [
            {"label": value, "name": layer.name(value), **row}
            for layer in (thing, *thing.overlaps)
            for value in layer.values()
            if (layer.labels == value).any()
            for row in rows_of(measure(replace(layer, notes=thing.notes), label=value))
        ]
    if hasattr(thing, "table"):
        return list(thing.table())
    if isinstance(thing, Mapping):
        if not all(hasattr(each, "unit") for each in thing.values()):
            return [thing]
        parts = ("value", "low", "high", "unit")
        whole = thing.row() if isinstance(thing, Measurements) else {}
        caveats = {name: cell for name, cell in whole.items() if name in ("run_status", "notes")}
        return [
            {"measurement": name, **{part: getattr(each, part) for part in parts}, **caveats}
            for name, each in thing.items()
        ]
    rows = list(thing) if isinstance(thing, Iterable) else [thing]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("A CSV file holds measurements or a table. Save images as .nrrd or .tif.")
    return rows


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from taking text for a formula, a number, a date or a truth value."""
    return f"'{cell}" if isinstance(cell, str) and _NOT_TEXT.fullmatch(cell) else cell
