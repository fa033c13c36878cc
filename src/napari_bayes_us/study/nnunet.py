"""Training sets in the layout of nnU-Net v2."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import FileGrid, Scan
from napari_bayes_us.saving import write
from napari_bayes_us.study.text import folded

_RESERVED = ("background", "ignore")  # nnU-Net gives these label names a meaning of its own


@dataclass
class _Dataset:
    folder: Path
    cases: int = 0


class Datasets:
    """Cases are added one at a time, each to the dataset of its kind.

    nnU-Net resamples a dataset to its median spacing, so images are kept apart from volumes, and
    millimetres from pixels. A label's name gives it one number in all images, and in all volumes.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._datasets: dict[tuple[int, bool], _Dataset] = {}
        self._labels: dict[int, dict[str, tuple[str, int]]] = {2: {}, 3: {}}

    def add(self, name: str, mask: Labels, image: Scan) -> Labels:
        """Write a case, and return its mask with the numbers that its labels have here."""
        first, *overlaps = (self._numbered(layer, image) for layer in mask.layers)
        mask = replace(first, overlaps=tuple(overlaps))
        numbered = _innermost(mask) if overlaps else first.labels
        dataset = self._dataset(image)
        for case, part, marks in _in_space(name, image, numbered):
            write(dataset.folder / "imagesTr" / f"{case}_0000.nii.gz", part)
            target = dataset.folder / "labelsTr" / f"{case}.nii.gz"
            write(target, Labels(marks, part), label_table=False)
            dataset.cases += 1
        return mask

    def _numbered(self, mask: Labels, image: Scan) -> Labels:
        labels = np.asarray(mask.labels)
        numbered, values = np.zeros(labels.shape, np.uint16), {}
        for value in mask.values():
            if (inside := labels == value).any():
                numbered[inside] = number = self.number(mask.name(value), image)
                values[number] = value
        return Labels(
            numbered.astype(np.min_scalar_type(max(values, default=0))),
            mask.scan,
            {number: mask.name(value) for number, value in values.items()},
            {n: mask.colours[value] for n, value in values.items() if value in mask.colours},
            tags={n: mask.tags[value] for n, value in values.items() if value in mask.tags},
            notes=mask.notes,
            tissues=[number for number, value in values.items() if value in mask.tissues],
            provenance=mask.provenance,
        )

    def number(self, name: str, scan: Scan) -> int:
        name = f"{name} label" if folded(name) in _RESERVED else name
        labels = self._labels[_dimensions(scan)]
        return labels.setdefault(folded(name), (name, len(labels) + 1))[1]

    def finish(self) -> list[str]:
        """Describe each dataset, and return a note on each that holds cases set apart."""
        notes = []
        for (ndim, calibrated), dataset in self._datasets.items():
            description = {
                "channel_names": {"0": "US"},
                "labels": {"background": 0, **dict(self._labels[ndim].values())},
                "numTraining": dataset.cases,
                "file_ending": ".nii.gz",
            }
            (dataset.folder / "dataset.json").write_text(json.dumps(description, indent=2))
            if not calibrated and (ndim, True) in self._datasets:
                apart = dataset.folder.rename(f"{dataset.folder}Uncalibrated")
                notes.append(f"Cases without calibration are in the nnU-Net dataset {apart.name}.")
        return notes

    def _dataset(self, scan: Scan) -> _Dataset:
        kind = (_dimensions(scan), scan.spacing is not None and sum(map(bool, scan.spacing)) > 1)
        if kind not in self._datasets:
            folder = self.folder / f"Dataset{len(self._datasets) + 1:03d}_Ultrasound{kind[0]}D"
            for part in ("imagesTr", "labelsTr"):
                (folder / part).mkdir(parents=True)
            self._datasets[kind] = _Dataset(folder)
        return self._datasets[kind]


def _innermost(mask: Labels) -> np.ndarray:
    """nnU-Net takes one label for a voxel. Where segments overlap, it is the smallest one's."""
    parts = [(value, np.asarray(layer.labels == value)) for layer, value in mask.segments()]
    flat = np.zeros(mask.shape, np.result_type(*(layer.labels for layer in mask.layers)))
    for value, inside in sorted(parts, key=lambda part: -np.count_nonzero(part[1])):
        flat[inside] = value
    return flat


def _dimensions(scan: Scan) -> int:
    return scan.ndim if scan.time_axis is None else 2


def _in_space(name: str, scan: Scan, labels: np.ndarray) -> Iterator[tuple[str, Scan, np.ndarray]]:
    """The case itself, or the frames of a loop. A frame that nobody labelled is no negative."""
    time = scan.time_axis
    if time is None or scan.ndim == 2:  # one line in time, as in M-mode, is itself an image
        yield name, replace(scan, valid=None, notes=(), file_grid=FileGrid()), labels
        return
    spacing = scan.spacing and tuple(step for step in scan.spacing if step)
    depth, is_negative = scan.depth_axis - (scan.depth_axis > time), not labels.any()
    frames = zip(np.moveaxis(scan.data, time, 0), np.moveaxis(labels, time, 0), strict=True)
    for number, (frame, marks) in enumerate(frames):
        if is_negative or marks.any():
            yield f"{name}-frame{number:04d}", Scan(frame, scan.signal, spacing, depth), marks
