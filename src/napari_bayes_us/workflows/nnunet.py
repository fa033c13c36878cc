"""A training set in the layout of nnU-Net v2."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_bayes_us.io.formats import write
from napari_bayes_us.io.mask import Mask
from napari_bayes_us.scan import Scan
from napari_bayes_us.speckle.envelope import envelope
from napari_bayes_us.speckle.field_of_view import field_of_view
from napari_bayes_us.workflows.text import folded

_RESERVED = ("background", "ignore")  # nnU-Net gives these label names a meaning of its own


class Dataset:
    """Cases are added one at a time. A label's name gives it one number in all of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._labels: dict[str, tuple[str, int]] = {}
        self._cases = 0
        for part in ("imagesTr", "labelsTr"):
            (folder / part).mkdir(parents=True)

    def add(self, name: str, mask: Mask) -> Mask:
        """Write a case, and return its mask with the numbers that its labels have here."""
        labels = np.asarray(mask.labels)
        numbered, names = np.zeros(labels.shape, np.uint16), {}
        for value in mask.values():
            if (inside := labels == value).any():
                numbered[inside] = number = self.number(mask.name(value))
                names[number] = mask.name(value)
        numbered = numbered.astype(np.min_scalar_type(len(self._labels)))
        image = _tissue_only(mask.scan, labels > 0)
        write(self.folder / "imagesTr" / f"{name}_0000.nii.gz", image)
        write(self.folder / "labelsTr" / f"{name}.nii.gz", Mask(numbered, image), label_table=False)
        self._cases += 1
        return Mask(numbered, mask.scan, names)

    def finish(self) -> None:
        description = {
            "channel_names": {"0": "US"},
            "labels": {"background": 0, **dict(self._labels.values())},
            "numTraining": self._cases,
            "file_ending": ".nii.gz",
        }
        (self.folder / "dataset.json").write_text(json.dumps(description, indent=2))

    def number(self, name: str) -> int:
        name = f"{name} label" if folded(name) in _RESERVED else name
        return self._labels.setdefault(folded(name), (name, len(self._labels) + 1))[1]


def _tissue_only(scan: Scan, labelled: np.ndarray) -> Scan:
    """The envelope, blank outside the field of view, which is where scanners burn names in."""
    image = np.asarray(envelope(scan))
    keep = np.isfinite(image)
    if (field := field_of_view(scan)) is not None:
        keep &= np.asarray(field) | labelled
    signal = "display" if scan.signal == "display" else "envelope"
    return replace(scan, data=np.where(keep, image, 0), signal=signal, valid=None)
