"""The one export of a study: masks, an nnU-Net dataset and a table of lesions."""

import csv
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.names import legible
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.registry import stem
from napari_bayes_us.measuring.lesions import measure_lesions
from napari_bayes_us.saving import write
from napari_bayes_us.speckle.envelope import envelope
from napari_bayes_us.speckle.field_of_view import field_of_view, shows_text, tissue_only
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.folder import MANIFEST
from napari_bayes_us.study.nnunet import Datasets
from napari_bayes_us.study.store import (
    AUTOMATIC,
    FAILED,
    IN_PROGRESS,
    NO_LESION,
    TO_DO,
    read_json,
    write_json,
)
from napari_bayes_us.study.work import Work
from napari_bayes_us.study.worklist import Worklist, problem_text

KEY = "key.csv"
TEXT_MAY_REMAIN = (
    "Burnt-in text that lies on tissue may remain in the images. Look at them before sharing."
)
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass
class ExportReport:
    """What an export wrote.

    Attributes:
        folder: Where.
        key: The table from exported names to files. It stays in the work folder.
        cases: The exported names.
        rows: The rows of `lesions.csv`.
        failed: Why each case that has work could not be exported, by its name in the worklist.
        notes: What else was left out, or deserves a look.
    """

    folder: Path
    key: Path
    cases: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list, repr=False)
    failed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    iteration: int = field(default=0, repr=False)
    total: int = field(default=0, repr=False)

    @property
    def message(self) -> str:
        return f"Exporting: {self.iteration} of {self.total} cases."

    def summary(self) -> str:
        cases, rows = _count(len(self.cases), "case"), _count(len(self.rows), "row")
        done = f"Exported {cases} with {rows} of measurements"
        failures = [f"Not exported: {name}: {why}" for name, why in self.failed.items()]
        return "\n".join([f"{done} to {self.folder}.", *self.notes, TEXT_MAY_REMAIN, *failures])


def export(
    worklist: Worklist | str | Path, folder: str | Path, *, file_names: bool = False
) -> ExportReport:
    """Write the masks, an nnU-Net dataset and a CSV file with one row per lesion.

    Cases go by the name in the table's `case` column, or else by a neutral one such as
    "case_007". `key.csv` in the work folder says which file each name stands for.

    Args:
        worklist: A `Worklist`, its work folder, or its folder or table of cases.
        folder: A new or empty folder, or an earlier export, which is replaced as a whole.
        file_names: Name the cases after their files, which may identify the patients.

    Returns:
        What was written, and which cases were left out and why.

    Raises:
        InputError: No case has work, or `folder` holds files that are not from an export.

    Examples:
        >>> from pathlib import Path
        >>> import napari_bayes_us as bus
        >>> Path("scans").mkdir(exist_ok=True)
        >>> _ = bus.write("scans/a.nrrd", bus.simulate_skin(0, (60, 80))[0])
        >>> _ = bus.batch("scans", settings={"segment": {"classes": 2, "iterations": 20}})
        >>> bus.export("scans", "exported").cases
        ['case_001']
    """
    *_, report = exporting(worklist, folder, file_names=file_names)
    return report


def exporting(
    worklist: Worklist | str | Path, folder: str | Path, *, file_names: bool = False
) -> Generator[ExportReport, None, None]:
    """`export`, yielding before each case. Closing it early leaves `folder` as it was."""
    study = worklist if isinstance(worklist, Worklist) else Worklist(worklist)
    folder = Path(folder).expanduser().resolve()
    _require_replaceable(folder)
    statuses = {case.id: study.status(case) for case in study}
    ready = [case for case in study if statuses[case.id] != TO_DO]
    report = ExportReport(folder, study.work / KEY, total=len(ready))
    names = _export_names(study.cases, file_names)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder) as draft:
        (draft / "masks").mkdir(parents=True)
        datasets, flagged = Datasets(draft / "nnUNet_raw"), defaultdict[str, list[str]](list)
        key = []
        for report.iteration, case in enumerate(ready):
            yield report
            (name, safe), status = names[case.id], statuses[case.id]
            try:
                if status == FAILED:
                    raise InputError(study.store(case).record()["problem"])
                work = study.load(case)
                image = _shared_image(work.scan)
                cautions = list(_cautions(work, image))
                if work.tissues and image.valid is not None:  # classes could trace lettering
                    work.labels, *work.overlaps = (
                        x * (image.valid | ~np.isin(x, work.tissues)) for x in work.layers
                    )
                mask = work.mask()
                rows = [{"case": name, "status": status, **row} for row in _rows(work, mask)]
            except Exception as error:  # one case must not cost the study its export
                report.failed[legible(case.name)] = legible(problem_text(error))
                continue
            if rows or status == NO_LESION:
                for label in work.tissues:  # in order, though one is empty in the first case
                    datasets.number(work.name(label), image)
                write(draft / "masks" / f"{safe}.seg.nrrd", datasets.add(safe, mask, image))
                for row in rows:
                    row["label_value"] = datasets.number(row["label"], image)
                for caution in cautions:
                    flagged[caution].append(name)
                report.cases.append(name)
                report.rows += rows
                key.append({"case": name, "status": status, "file": legible(case.name)})
        if not key:
            advice = "Accept an outline or run a batch first."
            reason = next((f"{name}: {why}" for name, why in report.failed.items()), advice)
            raise InputError(f"There is nothing to export. {reason}")
        set_apart = datasets.finish()
        write(draft / "lesions.csv", report.rows or [{"case": None, "label": None}])
        write_json(draft / MANIFEST, {"files": _files(draft)})
        _require_replaceable(folder)
        write(report.key, _with_earlier(key, report.key))
    report.notes = [*_notes(study, list(statuses.values()), report.rows), *set_apart]
    report.notes += [caution.format(_some(cases)) for caution, cases in flagged.items()]
    report.iteration = report.total
    yield report


def _with_earlier(key: list[dict[str, str]], path: Path) -> list[dict[str, str]]:
    """An earlier export of other cases still needs its rows of the key."""
    lines = path.read_text("utf-8-sig", "replace").splitlines(True) if path.exists() else []
    rows = [*filter(lambda row: row.get("case"), csv.DictReader(lines)), *key]
    names = [tuple(str(row.get(n)).removeprefix("'") for n in ("case", "file")) for row in rows]
    return list(dict(zip(names, rows, strict=True)).values())


def _rows(work: Work, mask: Labels) -> Iterator[dict[str, Any]]:
    for number, value, name, sizes in measure_lesions(
        mask, outlines=work.outlines, surface=work.skin
    ):
        who = {"reader": work.traits_of(value).reader, "case_seconds": round(work.seconds)}
        yield {"lesion": number, "label": name, "label_value": value} | sizes.row() | who


def _shared_image(scan: Scan) -> Scan:
    """The envelope, blank outside the tissue area, which is where scanners burn names in."""
    if scan.signal == "display":
        scan = tissue_only(replace(scan, data=np.asarray(scan.data)))
        image, area, signal = scan.data, scan.valid, "display"
    else:
        image, area, signal = np.asarray(envelope(scan)), field_of_view(scan), "envelope"
        image = image if area is None else np.where(np.asarray(area), image, 0)
    image = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
    return replace(
        scan, data=image, signal=signal, valid=area if area is None else np.asarray(area)
    )


def _cautions(work: Work, image: Scan) -> Iterator[str]:
    """What to look at in this case's image, as sentences with a gap for the cases' names."""
    has_text = any("named in the picture" in note for note in work.scan.notes)
    if image.signal == "display" and image.valid is not None and not image.valid.all():
        whole = np.nan_to_num(np.asarray(work.scan.data), posinf=0, neginf=0)
        black, white = float(whole.min()), float(whole.max())
        lost = (whole > black + (white - black) / 4) & ~image.valid
        has_text |= bool(lost.any())
        if np.count_nonzero(work.labels[lost]) > np.count_nonzero(work.labels) / 100:
            yield "Labels reach outside the tissue area, where the image is blank, in {}."
    if has_text or (image.signal == "display" and shows_text(image)):
        yield "There are signs of burnt-in text in {}. Any that lies on tissue may remain."
    if image.ndim == 3 and image.time_axis is not None:
        yield "nnU-Net gets the frames of {} as images. Keep a loop's frames in one fold."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(names[:5]) + more


def _export_names(cases: list[Case], file_names: bool) -> dict[str, tuple[str, str]]:
    """Each case's name in the table, and a form of it that is safe and unique as a file name."""
    names, taken = {}, set()
    for case in cases:
        own = (Path(case.name).parent / stem(case.path)).as_posix()
        name = legible(case.alias or (own if file_names else case.id))
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        safe = re.sub(r"[^\w-]+", "_", plain).strip("_-")[-100:] or case.id
        while safe.lower() in taken:
            name, safe = name if case.alias else f"{name} ({case.id})", f"{safe}_{case.id}"
        taken.add(safe.lower())
        names[case.id] = (name, safe)
    return names


def _files(folder: Path) -> list[str]:
    return sorted(
        (Path(place) / name).relative_to(folder).as_posix()
        for place, _, names in os.walk(folder)
        for name in names
        if name not in (MANIFEST, *_LITTER)
    )


def _require_replaceable(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a new or empty folder to export to.")
    if folder == Path.cwd():
        raise InputError("An export cannot replace the current folder. Name a new folder in it.")
    ours = set(read_json(folder / MANIFEST).get("files", ()))
    if foreign := [name for name in _files(folder) if name not in ours]:
        raise InputError(
            f"{folder} holds files that are not from an export, such as {foreign[0]}. "
            "Export to a new or empty folder."
        )


def _notes(study: Worklist, statuses: list[str], rows: list[dict[str, Any]]) -> Iterator[str]:
    counts = {
        "still to do": statuses.count(TO_DO),
        "with an outline that is not accepted yet, and was left out": statuses.count(IN_PROGRESS),
        "from a batch, not reviewed": statuses.count(AUTOMATIC),
        "whose segmentation had not converged": len(
            {row["case"] for row in rows if "not converged" in row["notes"]}
        ),
        "with saved work but no longer in the list": len(study.unlisted()),
        "without calibration, measured in pixels": len(
            {row["case"] for row in rows if row["thickness_unit"] != "mm"}
        ),
    }
    return (f"{_count(cases, 'case')} {what}." for what, cases in counts.items() if cases)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
