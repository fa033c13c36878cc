"""The table of cases: one row per scan or lesion, as spreadsheets save it."""

import csv
import io
import os
import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from napari_bayes_us.core.boxes import parse_box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.names import legible
from napari_bayes_us.study.case import DEFAULT_LABEL, Case
from napari_bayes_us.study.reading import MILLIMETRES, READING, checked_reading
from napari_bayes_us.study.text import folded, keyword, plain, read_text, require_small

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
_HEADINGS = {
    **dict.fromkeys(["path", "file", "filename", "filepath", "imagepath", "image", "scan"], "path"),
    **dict.fromkeys(["spacing", "pixel", "pixelsize", "pixelspacing", "voxelsize"], "spacing"),
    **dict.fromkeys(["box", "boundingbox", "bbox"], "box"),
    **dict.fromkeys(["case", "caseid", "casename"], "case"),
    **dict.fromkeys(["label", "labelname"], "label"),
    "signal": "signal",
    "depthaxis": "depth_axis",
    "variable": "variable",
}
_UNIT = re.compile(f"({'|'.join(MILLIMETRES)})$")
_BLANKS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "none", "null"}
_NOT_A_CASE = re.compile(r"#.*|```.*|((grand )?total|sum|mean|average):?", re.IGNORECASE)
Rows = list[list[str]]


def read_case_table(path: Path) -> list[Case]:
    """The cases of a CSV file or workbook. Rows that share a path are lesions of one case."""
    rows, start = _rows_and_header(path)
    columns = _columns(rows[start], path)
    named = _UNIT.search(keyword(rows[start][columns["spacing"]])) if "spacing" in columns else None
    unit = named[0] if named else "mm"
    listing = cache(_listing)
    cases: dict[str, Case] = {}
    for line, row in enumerate(rows[start + 1 :], start + 2):
        cells = {name: row[at] if at < len(row) else "" for name, at in columns.items()}
        if not any(cells.values()) or row == rows[start]:
            continue
        scan = _located(path.parent, cells["path"], listing)
        if not (cells["path"] and os.path.exists(scan)):  # noqa: PTH110
            if not cases and keyword(cells.get("spacing", "")) in MILLIMETRES:  # a row of units
                unit = keyword(cells["spacing"])
                continue
            if _NOT_A_CASE.fullmatch(row[0]) or _BLANKS.issuperset(map(folded, cells.values())):
                continue
        where = f"{path.name}, row {line}"
        if not cells["path"]:
            raise InputError(f"{where} has no path. Fill it in, or delete the row.")
        name = (scan.relative_to(path.parent) if path.parent in scan.parents else scan).as_posix()
        case = cases.setdefault(name, Case(name, scan))
        try:
            if any(row[len(rows[start]) :]):
                raise InputError("It has more cells than the header. Put the box in quotes.")
            _add_row(case, cells, unit)
        except InputError as error:
            case.problem = f"{where}: {error}"
    _require_distinct_aliases(list(cases.values()), path)
    return list(cases.values())


def _rows_and_header(path: Path) -> tuple[Rows, int]:
    """The sheet, or the split into cells, with the best header, and that header's row."""
    headers = [
        (len(found), -at, rows)
        for rows in _readings(path)
        for at, row in enumerate(rows[:50])
        if "path" in (found := {_meaning(cell) for cell in row} - {None})
    ]
    if not headers:
        raise InputError(
            f"{path.name} has no column headed 'path'. Add a header row with path and, if you "
            "have them, spacing and box."
        )
    _, at, rows = max(headers, key=lambda header: header[:2])
    return rows, -at


def _readings(path: Path) -> list[Rows]:
    sheets: list[Any]
    if path.suffix.lower() in WORKBOOKS:
        from python_calamine import CalamineError, CalamineWorkbook

        require_small(path)
        try:
            with CalamineWorkbook.from_path(path) as book:
                found = [
                    book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names
                ]
                sheets = [sheet.to_python(skip_empty_area=False) for sheet in found]
        except CalamineError as error:
            raise InputError(f"{path.name} cannot be read ({error}). Save it again.") from error
    else:
        text = read_text(path)
        try:
            sheets = [
                list(csv.reader(io.StringIO(text, None), delimiter=mark, skipinitialspace=True))
                for mark in ",;\t|"
            ]
        except csv.Error as error:
            raise InputError(f"{path.name} cannot be read ({error}). Save it as CSV.") from error
    return [[[_cell(cell) for cell in row] for row in sheet] for sheet in sheets]


def _cell(value: Any) -> str:
    text = f"{value:.15g}" if isinstance(value, float) else str(value).replace("\0", "").strip()
    # Explorer's "Copy as path" adds quotes, and ="007" is how a CSV keeps zeros in Excel.
    return re.sub(r'^=?"(.*)"$', r"\1", text)


def _meaning(heading: str) -> str | None:
    word = keyword(heading)
    return _HEADINGS.get(word) or _HEADINGS.get(_UNIT.sub("", word))


def _columns(header: list[str], path: Path) -> dict[str, int]:
    """Where each recognised column is. Others are ignored, unless they look like a slip."""
    columns: dict[str, int] = {}
    words = set(map(keyword, header))
    for at, heading in enumerate(header):
        name, word = _meaning(heading), keyword(heading)
        if name is None or (word != keyword(name) and keyword(name) in words):
            continue
        if columns.setdefault(name, at) != at:
            raise InputError(
                f"{path.name} has two {name} columns, {header[columns[name]]!r} and {heading!r}. "
                "Rename or delete one."
            )
    for name, example in (("spacing", "0.1 0.2"), ("box", "10:80, 20:90")):
        for heading in [] if name in columns else header:
            if name in keyword(heading) or get_close_matches(keyword(heading), [name], cutoff=0.75):
                raise InputError(
                    f"{path.name} has a column {heading!r}, which is not understood. Use one "
                    f"column headed {name!r}, with cells like {example}."
                )
    return columns


def _listing(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for entry in folder.iterdir() if folder.is_dir() else ():
        # A name from Windows that was never converted to UTF-8 is typed with its accents.
        typed = Path(os.fsencode(entry.name).decode("cp1252", "replace"))
        own = entry if legible(entry.name) == entry.name else typed
        for name in {legible(entry.name), own.name, own.stem, own.name.partition(".")[0]}:
            found.setdefault(folded(name), []).append(entry)
    return found


def _located(root: Path, text: str, listing: Callable[[Path], dict[str, list[Path]]]) -> Path:
    """The file that a cell names, also if typed on Windows, in other case or without its suffix."""
    path = Path(os.path.normpath(root / os.path.expanduser(text.replace("\\", "/"))))  # noqa: PTH111
    if os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it accepts any text)
        return path
    alike = listing(path.parent).get(folded(path.name), [])
    return alike[0] if len(alike) == 1 else path


def _add_row(case: Case, cells: dict[str, str], unit: str) -> None:
    given = {name: text for name, text in cells.items() if text.casefold() not in _BLANKS}
    reading = checked_reading({name: given[name] for name in READING if name in given}, unit)
    for name, value in reading.items():
        if case.reading.setdefault(name, value) != value:
            raise InputError(f"An earlier row gives this scan another {name}. Make them agree.")
    if alias := cells.get("case"):
        if case.alias not in ("", alias):
            raise InputError(f"An earlier row calls this scan {case.alias!r}. Make them agree.")
        case.alias = alias
    if "box" in given:
        label = " ".join(cells.get("label", "").split())  # a no-break space is no other label
        lesion = (label or DEFAULT_LABEL, parse_box(plain(given["box"])))
        if lesion not in case.boxes:
            case.boxes.append(lesion)


def _require_distinct_aliases(cases: list[Case], path: Path) -> None:
    first: dict[str, Case] = {}
    for case in cases:
        if case.alias and first.setdefault(case.alias, case) is not case:
            raise InputError(
                f"{path.name} calls two scans {case.alias!r}: {first[case.alias].name} and "
                f"{case.name}. Give each scan its own name in the case column."
            )
