"""The saved work on a scan that was opened by itself, outside any study."""

import hashlib
from dataclasses import replace

import numpy as np

from napari_bayes_us.core.scan import Scan
from napari_bayes_us.core.sparse import is_large
from napari_bayes_us.study.store import CaseStore, changed_settings, has_other_area
from napari_bayes_us.study.worklist import data_folder

_SLICES = 7


def store_for(scan: Scan) -> CaseStore:
    """A folder in the user's data, named after the voxels: a path could name the patient."""
    digest = hashlib.sha256(repr(scan.shape).encode())
    places = np.unique(np.linspace(0, scan.shape[0], _SLICES + 2)[1:-1].astype(int))
    if is_large(scan.data) and np.ptp(middle := np.asarray(scan.data[scan.shape[0] // 2])):
        images = [middle]  # it is read anyway, to be shown
    else:
        images = [scan.data] if scan.ndim == 2 else [scan.data[at] for at in places]
    for image in images:
        digest.update(np.ascontiguousarray(image).data)
    return CaseStore(data_folder() / "scans" / digest.hexdigest()[:24])


def as_left(store: CaseStore, as_read: Scan, now: Scan) -> tuple[Scan, Scan]:
    """A scan with the corrections that were saved, and with those made since on top of them."""
    corrections = store.record().get("corrections", {})
    saved = store.with_tissue_area(replace(as_read, **corrections) if corrections else as_read)
    since = changed_settings(as_read, now)
    if has_other_area(as_read, now):
        since["valid"] = now.valid
    return saved, now if saved is as_read else replace(saved, **since)
