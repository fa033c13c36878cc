"""A study: its cases, and the work saved for each."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.files import read
from napari_bayes_us.io.registry import located
from napari_bayes_us.study import store
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.case_table import TABLES, read_case_table
from napari_bayes_us.study.folder import INDEX, find_cases
from napari_bayes_us.study.store import CaseStore, read_json, write_json
from napari_bayes_us.study.text import folded
from napari_bayes_us.study.work import Work

WORK_FOLDER = "bayes-us-work"


class Worklist:
    """The cases of a folder or a table, with their saved work.

    It is a sequence of `Case`. Opening the same folder again resumes it.

    Args:
        cases: A folder of scans, a case table, or the work folder of an earlier worklist.
        work: Where to save. By default `bayes-us-work` beside the cases or, if that place is
            read-only, a folder in the user's application data.
        reader: Who annotates. A named reader has a work folder of their own, by default
            `bayes-us-work-NAME`, and so sees nobody else's segments.

    Attributes:
        source: The folder or table.
        work: The work folder. It lists the scans' file names, so it is as private as they are.
        reader: The name that is recorded with each accepted segment.
        left_out: Files of the folder that were taken for masks, such as `a_mask.png` by `a.png`.

    Raises:
        InputError: There are no scans, or the work folder belongs to other scans or another reader.

    Examples:
        >>> from pathlib import Path
        >>> import napari_bayes_us as bus
        >>> Path("cases").mkdir(exist_ok=True)
        >>> _ = bus.write("cases/a.nrrd", bus.simulate_skin(0, (60, 80))[0])
        >>> worklist = bus.Worklist("cases")
        >>> [(case.id, worklist.status(case)) for case in worklist]
        [('case_001', 'to do')]
    """

    def __init__(self, cases: str | Path, work: str | Path | None = None, reader: str = "") -> None:
        self.reader = reader.strip()
        self.source = located(cases).resolve()
        if index := read_json(self.source / INDEX):
            work, self.source = work or self.source, (self.source / index["source"]).resolve()
        self.cases, self.left_out = _listed(self.source)
        root = _root(self.source)
        self.work = located(work).resolve() if work else _default_work(root, self.reader)
        if self.work == root:
            raise InputError("The work folder cannot be the folder of scans. Choose another.")
        self._number_cases()

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> Case:
        return self.cases[index]

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases)

    def store(self, case: Case) -> CaseStore:
        return CaseStore(self.work / case.id)

    def status(self, case: Case) -> str:
        """One of "to do", "in progress", "done", "no lesion", "automatic" and "failed"."""
        try:
            return str(self.store(case).record().get("status", store.TO_DO))
        except InputError:
            return store.FAILED

    def load(self, case: Case, sparse: bool = False) -> Work:
        """A case's scan, with the labels and outlines saved so far.

        Args:
            sparse: For a large lazy scan, hold only the blocks of its labels that are not zero.
        """
        saved = self.store(case)
        record = saved.record()
        reading = record.get("reading", {}) | case.reading | record.get("corrections", {})
        return saved.load(read_scan(case, saved, reading), sparse)

    def save(self, case: Case, work: Work, no_lesion: bool = False) -> None:
        """Store a person's work, all or nothing. A batch never replaces it.

        Args:
            no_lesion: The scan was looked at and shows none, so it counts as a negative case.
        """
        self.store(case).commit(work, no_lesion, case.reading)

    def correct(self, case: Case, before: Scan, after: Scan) -> None:
        """Remember how a person changed a scan's settings or tissue area."""
        self.store(case).correct(before, after)

    @property
    def bookmark(self) -> int:
        """The position of the case that was open last."""
        last = read_json(self.work / "bookmark.json").get("case")
        return next((at for at, case in enumerate(self) if case.id == last), 0)

    @bookmark.setter
    def bookmark(self, position: int) -> None:
        write_json(self.work / "bookmark.json", {"case": self[position].id})

    def unlisted(self) -> list[str]:
        """The names of cases that have saved labels, but have left the folder or table."""
        listed = {case.name for case in self}
        return [
            name
            for name, id in read_json(self.work / INDEX)["ids"].items()
            if name not in listed and "labels" in CaseStore(self.work / id).record()
        ]

    def left_out_text(self) -> str:
        example = min(case.name for case in self.left_out)
        return (
            f"Files left out because they look like masks: {len(self.left_out)}, such as {example}."
        )

    def _number_cases(self) -> None:
        index = read_json(self.work / INDEX)
        if index and "root" in index:
            earlier = (self.work / index["root"]).resolve()
            if earlier.exists() and earlier != _root(self.source):
                raise InputError(
                    f"{self.work} holds the work on the scans in {earlier}. "
                    "Choose another work folder."
                )
        owner = index.get("reader", "")
        if self.reader and index and folded(owner) != folded(self.reader):
            raise InputError(
                f"{self.work} holds the work of {owner or 'an unnamed reader'}. "
                f"Choose another work folder for {self.reader}."
            )
        self.reader = owner or self.reader
        ids = dict(index.get("ids", {}))
        for case in self:
            case.id = ids.setdefault(case.name, f"case_{len(ids) + 1:03d}")
        places = {"source": self.source, "root": _root(self.source)}
        current: dict[str, Any] = {name: _route(self.work, place) for name, place in places.items()}
        current |= {"ids": ids} | ({"reader": self.reader} if self.reader else {})
        if index != index | current:
            write_json(self.work / INDEX, current)


def read_scan(case: Case, saved: CaseStore, reading: dict[str, Any]) -> Scan:
    if case.problem:
        raise InputError(case.problem)
    later = {name: reading[name] for name in ("time_axis", "probe") if name in reading}
    scan = read(case.path, **{name: reading[name] for name in reading.keys() - later})
    return saved.with_tissue_area(replace(scan, **later) if later else scan)


def problem_text(error: Exception) -> str:
    expected = isinstance(error, InputError | OSError | MemoryError) and str(error)
    return expected or f"{type(error).__name__}: {error}"


def data_folder() -> Path:
    return platformdirs.user_data_path("napari-bayes-us", appauthor=False)


def _listed(source: Path) -> tuple[list[Case], list[Case]]:
    if source.is_dir():
        cases, masks = find_cases(source)
    elif not source.exists():
        raise InputError(f"There is no folder or table {source}. Check the path.")
    elif source.suffix.lower() in TABLES:
        cases, masks = read_case_table(source), []
    else:
        raise InputError(f"{source.name} is not a folder or a table ({', '.join(TABLES)}).")
    if not cases:
        raise InputError(f"No scans were found in {source}. Choose a folder or table with some.")
    return cases, masks


def _root(source: Path) -> Path:
    return source if source.is_dir() else source.parent


def _default_work(root: Path, reader: str) -> Path:
    ending = re.sub(r"\W+", "-", f"-{folded(reader)}").rstrip("-")[:60]
    beside = root / f"{WORK_FOLDER}{ending}"
    apart = data_folder() / (hashlib.sha256(os.fsencode(root)).hexdigest()[:16] + ending)
    return beside if beside.exists() or (os.access(root, os.W_OK) and not apart.exists()) else apart


def _route(start: Path, place: Path) -> str:
    """Relative where it can be, so that a study can move with its work."""
    return Path(os.path.relpath(place, start) if start.drive == place.drive else place).as_posix()
