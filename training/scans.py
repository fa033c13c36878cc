"""The public scans with expert masks that the network learns from, split by patient."""

import csv
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

HELD_OUT = 1 / 7  # of the patients; intervals are calibrated on them
SMALLEST = 150  # pixels; smaller pieces of a mask are slips of the pen


@dataclass(frozen=True)
class Case:
    organ: str
    patient: str
    image: np.ndarray
    mask: np.ndarray

    @property
    def held_out(self) -> bool:
        return zlib.crc32(self.patient.encode()) / 2**32 < HELD_OUT


def cases(data: Path) -> Iterator[Case]:
    """One case for each structure in `data/breast` and `data/train`."""
    for mask in sorted(data.glob("breast/*_tumor.png")):
        image = mask.with_name(mask.name.replace("_tumor", ""))
        yield from _structures({1: "breast"}, image.stem, image, mask)
    for folder, organs in (
        ("breast_busbra", {1: "breast"}),
        ("liver", {1: "liver"}),
        ("fetal_head", {1: "fetal_head"}),
        ("carotid", {1: "vessel"}),
        ("nerve_vessel", {1: "nerve", 2: "vessel"}),
    ):
        patients = _patients(data / "train" / folder / "index.csv")
        for mask in sorted(data.glob(f"train/{folder}/*_mask.png")):
            image = mask.with_name(mask.name.replace("_mask", ""))
            # Without a patient list, runs of images stay together: neighbours may share a patient.
            patient = patients.get(image.stem) or f"run {int(image.stem) // 6}"
            yield from _structures(organs, f"{folder} {patient}", image, mask)


def _patients(index: Path) -> dict[str, str]:
    if not index.exists():
        return {}
    with index.open() as rows:
        return {r["id"]: r.get("patient") or r.get("scan") or r["id"] for r in csv.DictReader(rows)}


def _structures(organs: dict[int, str], patient: str, image: Path, mask: Path) -> Iterator[Case]:
    picture, labels = np.array(Image.open(image).convert("L")), np.array(Image.open(mask))
    for value, organ in organs.items():
        pieces, _ = ndimage.label(labels == value if len(organs) > 1 else labels > 0)
        for piece in np.flatnonzero(np.bincount(pieces.ravel())[1:] >= SMALLEST) + 1:
            yield Case(organ, patient, picture, pieces == piece)
