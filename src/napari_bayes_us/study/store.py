"""The saved work of one case: a folder whose `case.json` names the files that count.

Data files are named after their content and written first. Replacing `case.json` then commits
them all at once, so a crash leaves either the old work or the new.
"""

import hashlib
import json
import re
import uuid
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast
from weakref import WeakKeyDictionary
from zipfile import BadZipFile

import numpy as np

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Provenance
from napari_bayes_us.core.scan import Array, Scan, is_lazy
from napari_bayes_us.core.sparse import Sparse, is_large
from napari_bayes_us.io import analysis
from napari_bayes_us.io.files import load
from napari_bayes_us.io.volume import to_json
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.saving import write
from napari_bayes_us.study.work import Draft, Traits, Work

VERSION = 3
TO_DO, IN_PROGRESS, DONE, NO_LESION = "to do", "in progress", "done", "no lesion"
AUTOMATIC, FAILED = "automatic", "failed"
BY_A_PERSON = (IN_PROGRESS, DONE, NO_LESION)
CORRECTABLE = ("signal", "spacing", "depth_axis", "time_axis", "probe")
_outline_files: WeakKeyDictionary[Lesion, str] = WeakKeyDictionary()  # naming one reads all of it
_OURS = re.compile(r"(labels|outline|draft)-[0-9a-f]{12}\..*")


def read_json(path: Path) -> dict[str, Any]:
    """One of our records, or an empty one if there is no such file."""
    try:
        record = json.loads(path.read_text("utf-8"))
        newer = record["version"] > VERSION
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Restore it from a backup.") from error
    if newer:
        raise InputError(f"{path} is from a newer release. Upgrade napari-bayes-us.")
    return dict(record)


def write_json(path: Path, record: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(record | {"version": VERSION}, indent=1), "utf-8")


@dataclass(frozen=True)
class CaseStore:
    folder: Path

    @property
    def tissue_area(self) -> Path:
        return self.folder / "tissue-area.npz"

    def record(self) -> dict[str, Any]:
        return read_json(self.folder / "case.json")

    def note(self, **entries: Any) -> None:
        """Change some entries of the record, and keep the rest."""
        write_json(self.folder / "case.json", self.record() | entries)

    def save(self, work: Work, **entries: Any) -> None:
        """Store `work`, along with other `entries` of the record."""
        self.folder.mkdir(parents=True, exist_ok=True)
        mask = work.mask()
        identity = (work.scan.spacing, [layer.record() for layer in mask.layers])
        if work.is_sparse:  # a file of the whole grid would take seconds to write at each accept
            labels = self._put_parts("labels", {str(n): x for n, x in enumerate(work.layers)})
        else:
            writer = partial(write, thing=mask)
            labels = self._put("labels", ".seg.nrrd", writer, *work.layers, identity)
        outlines = [self._put_outline(lesion) for lesion in work.outlines]
        draft = self._put_draft(work.draft)
        self.note(
            labels=labels,
            names=work.names,
            traits={label: asdict(traits) for label, traits in work.traits.items()},
            seconds=round(work.seconds, 1),
            outlines=outlines,
            draft=draft,
            tissues=work.tissues,
            provenance=to_json(asdict(work.provenance)),
            notes=work.notes,
            shape=work.scan.shape,
            likeness=_likeness(work.scan),
            slices=_slice_likeness(work.scan),
            **entries,
        )
        work.revision = labels
        for file in self.folder.iterdir():
            if _OURS.fullmatch(file.name) and file.name not in (labels, draft, *outlines):
                file.unlink(missing_ok=True)

    def commit(self, work: Work, no_lesion: bool, reading: dict[str, Any]) -> None:
        """`save` for a person's work, unless someone else has saved since it was loaded."""
        if no_lesion and work.has_labels:
            raise InputError("This case has labels. Erase them before marking it “no lesion”.")
        status = DONE if work.has_labels else TO_DO
        status = NO_LESION if no_lesion else IN_PROGRESS if work.draft else status
        record = self.record()
        if record.get("status") in BY_A_PERSON and record["labels"] != work.revision:
            raise InputError(
                "Someone else has saved this case since you opened it. To keep your labels, save "
                "them to a file. Then close the case and open it again."
            )
        self.save(work, status=status, reading=record.get("reading", {}) | reading, problem="")

    def correct(self, before: Scan, after: Scan) -> None:
        """Remember how a person changed a scan's settings or tissue area."""
        if has_other_area(before, after):
            self.save_tissue_area(after.valid)
        if changed := changed_settings(before, after):
            if changed.get("probe"):
                changed["probe"] = asdict(changed["probe"])
            self.note(corrections=self.record().get("corrections", {}) | changed)

    def save_tissue_area(self, valid: Array | None) -> None:
        """Store a validity mask that a person painted, or forget it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if valid is None:
            self.tissue_area.unlink(missing_ok=True)
        else:
            _write_parts({"valid": np.asarray(valid)}, self.tissue_area)

    def with_tissue_area(self, scan: Scan) -> Scan:
        path = self.tissue_area
        return replace(scan, **_read_parts(path, scan)) if path.exists() else scan

    def load(self, scan: Scan, sparse: bool = False) -> Work:
        """The stored work, or a blank one. If `sparse`, a large scan's labels take little room."""
        record, work = self.record(), Work.blank(scan, sparse)
        if "labels" not in record:
            return replace(work, surface=record.get("surface", []))
        if not _is_same_scan(scan, record):
            raise InputError(
                "This is not the scan that the saved labels were drawn on. Put the original "
                f"back, or start again by deleting {self.folder}."
            )
        path, keep = self.folder / record["labels"], Sparse.of if work.is_sparse else np.array
        if path.suffix == ".npz":
            layers = [*_read_parts(path, scan).values()]
        else:
            layers = [layer.labels.reshape(scan.shape) for layer in load(path).layers]
        labels, *overlaps = map(keep, layers)
        return Work(
            scan,
            labels,
            {int(label): name for label, name in record["names"].items()},
            [_read_outline(self.folder / name, work) for name in record["outlines"]],
            Draft(**_read_parts(self.folder / record["draft"], scan)),
            tuple(record["tissues"]),
            record.get("surface", []),
            record["labels"],
            *_run_of(record),
            overlaps=overlaps,
            traits={int(n): _traits(**each) for n, each in record.get("traits", {}).items()},
            seconds=record.get("seconds", 0.0),
        )

    def _put_outline(self, lesion: Lesion) -> str:
        name = _outline_files.get(lesion)
        if name is None or not (self.folder / name).exists():
            arrays, record = analysis.pack_result(lesion)
            arrays[analysis.LABELS] = lesion.mask  # its blocks are known
            parts: dict[str, Any] = {name: Sparse.of(each) for name, each in arrays.items()}
            parts |= {"record": json.dumps(to_json(record))}
            name = _outline_files[lesion] = self._put_parts("outline", parts)
        return name

    def _put_draft(self, draft: Draft) -> str:
        box = draft.box and [[int(side.start), int(side.stop)] for side in draft.box]
        parts = vars(draft) | {"box": box}
        return self._put_parts("draft", {n: part for n, part in parts.items() if part is not None})

    def _put_parts(self, kind: str, parts: dict[str, Any]) -> str:
        parts = dict(each for name, part in parts.items() for each in _entries(name, part))
        return self._put(kind, ".npz", partial(_write_parts, parts), [*parts], *parts.values())

    def _put(self, kind: str, suffix: str, writer: Callable[[Path], Any], *content: Any) -> str:
        digest = hashlib.sha1(usedforsecurity=False)
        for part in content:
            if isinstance(part, np.ndarray):
                digest.update(np.ascontiguousarray(part).data)
            else:  # hashing a lazy array would compute it twice
                digest.update(uuid.uuid4().bytes if is_lazy(part) else repr(part).encode())
        path = self.folder / f"{kind}-{digest.hexdigest()[:12]}{suffix}"
        if not path.exists():
            writer(path)
        return path.name


def changed_settings(before: Scan, after: Scan) -> dict[str, Any]:
    return {n: getattr(after, n) for n in CORRECTABLE if getattr(before, n) != getattr(after, n)}


def has_other_area(before: Scan, after: Scan) -> bool:
    areas: list[Array] = [before.valid, after.valid]
    return areas[0] is not areas[1] and (
        any(x is None for x in areas) or bool((areas[0] != areas[1]).any())
    )


def _traits(colour: list[float] | None, **rest: Any) -> Traits:
    return Traits(None if colour is None else tuple(colour), **rest)


def _entries(name: str, part: Any) -> Iterator[tuple[str, Any]]:
    """A sparse array is stored as none of its kind under "name@", and blocks: "name@0,64,128"."""
    if not isinstance(part, Sparse):
        yield name, part
        return
    yield f"{name}@", np.zeros((0, *part.shape), part.dtype)
    for box, block in part.parts():
        yield f"{name}@{','.join(str(side.start) for side in box)}", block


def _read_outline(path: Path, work: Work) -> Lesion:
    parts = _read_parts(path, work.scan)
    for name, part in parts.items():
        if isinstance(part, Sparse) or np.ndim(part) > 1:
            parts[name] = Sparse.of(part).lazy() if work.is_sparse else np.asarray(part)
    if "record" not in parts:  # version 1 kept the lesion's fields by name
        return Lesion(work.scan, **parts)
    lesion = cast(Lesion, analysis.unpack(parts, json.loads(parts["record"]), work.scan).thing)
    return replace(lesion, mask=parts[analysis.LABELS])


def _run_of(record: dict[str, Any]) -> tuple[Provenance, tuple[str, ...]]:
    if "provenance" in record:
        return Provenance(**record["provenance"]), tuple(record["notes"])
    # The first release kept only the summary of a segmentation.
    summary = record.get("remark", "")
    endings = {"Converged": "converged", "Not": "capped", "Ran": "completed"}
    status = endings.get(summary.partition(" ")[0], "")
    return Provenance(status=status), (summary,) if status in ("capped", "completed") else ()


def _write_parts(parts: dict[str, Any], path: Path) -> None:
    with replacing(path) as temporary:
        np.savez_compressed(temporary, **parts)


def _read_parts(path: Path, scan: Scan) -> dict[str, Any]:
    try:
        with np.load(path) as file:
            parts = {name: part if part.ndim else part.item() for name, part in file.items()}
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged. Restore it from a backup.") from error
    for entry in [entry for entry in parts if "@" in entry]:
        (name, corner), block = entry.split("@"), parts.pop(entry)
        if not corner:
            parts[name] = Sparse(block.shape[1:], block.dtype)
            continue
        starts = np.array(corner.split(","), int)
        parts[name][tuple(map(slice, starts, starts + block.shape))] = block
    if "box" in parts:
        parts["box"] = tuple(slice(*ends) for ends in parts["box"].tolist())
    if scan.ndim == 2:  # the first release took a single slice for a volume
        for name, part in parts.items():
            if name == "box":
                parts[name] = part[-2:]
            elif np.ndim(part) == 3:
                parts[name] = np.squeeze(part)
    return parts


def _likeness(scan: Scan) -> list[float]:
    """Block means of the middle image. Unlike a hash, they survive a change of JPEG decoder."""
    image = _magnitude(np.asarray(scan.data[scan.shape[0] // 2] if scan.ndim == 3 else scan.data))
    blocks = [b for band in np.array_split(image, 6) for b in np.array_split(band, 6, axis=1)]
    return [float(f"{block.mean():.4g}") for block in blocks if block.size]


def _slice_likeness(scan: Scan) -> list[float]:
    """The mean of every image of a volume, so that a change away from the middle shows too."""
    if scan.ndim == 2 or 1 in scan.shape or is_large(scan.data):  # which would all be read
        return []
    means = np.asarray(_magnitude(scan.data[:, ::4, ::4]).mean(axis=(1, 2)))
    return [float(f"{mean:.4g}") for mean in means]


def _magnitude(values: Array) -> Array:
    size = np.abs(values.astype(np.result_type(values.dtype, np.float32)))
    return np.where(np.isfinite(size), size, 0)


def _is_same_scan(scan: Scan, record: dict[str, Any]) -> bool:
    def alike(now: list[float], then: list[float]) -> bool:
        return len(now) == len(then) and np.allclose(now, then, rtol=0, atol=0.01 * max(then))

    means = _slice_likeness(scan) if record.get("slices") else []
    return (
        [n for n in scan.shape if n > 1] == [n for n in record["shape"] if n > 1]
        and alike(_likeness(scan), record["likeness"])
        and (not means or alike(means, record["slices"]))
    )
