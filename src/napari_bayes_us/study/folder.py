"""Finding the scans in a folder."""

import os
import re
from pathlib import Path

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.io.registry import DICOM, is_scan_file, natural_order, reader_for, stem
from napari_bayes_us.study.case import Case

INDEX, MANIFEST = "worklist.json", "export.json"
MOST_FILES = 200_000
_SYSTEM_FOLDERS = ("$recycle.bin", "recycler", "system volume information")
_PROGRAMS = (".exe", ".dll", ".jar", ".app")
MASK = re.compile(r"(.+?)[-_. ](mask|seg|segmentation|labels?|gt|tumou?r|lesion|other)[-_ ]?\d*")


def find_cases(root: Path) -> tuple[list[Case], list[Case]]:
    """The scans at any depth in natural order, and the files that were taken for their masks."""
    scans: list[Case] = []
    masks: list[Case] = []
    media: set[Path] = set()
    viewers: set[Path] = set()
    seen = 0
    for place, subfolders, files in os.walk(root):
        folder = Path(place)
        seen += len(files) + len(subfolders)
        if seen > MOST_FILES:
            raise InputError(f"{root} holds over {MOST_FILES:,} files. Choose a smaller folder.")
        if folder != root and (INDEX in files or MANIFEST in files):
            subfolders.clear()
            continue
        names = [name.casefold() for name in files + subfolders]
        if "dicomdir" in names:
            media.add(folder)
        elif not media.isdisjoint(folder.parents) and _is_viewer(folder, names):
            viewers.add(folder)
        paths = [folder / name for name in files + subfolders if not _is_hidden(name)]
        found = {path for path in paths if is_scan_file(path)}
        subfolders[:] = [path.name for path in paths if path not in found and path.is_dir()]
        if not viewers.isdisjoint((folder, *folder.parents)):
            found = {path for path in found if reader_for(path) is DICOM}
        cases = [Case(path.relative_to(root).as_posix(), path) for path in sorted(found)]
        stems = {_stem(case.path): case for case in cases}
        for case in cases:
            owner = MASK.fullmatch(_stem(case.path))
            if owner and owner[1] in stems:
                stems[owner[1]].masks.append((owner[2], case.path))
                masks.append(case)
            else:
                scans.append(case)
    return sorted(scans, key=lambda case: (natural_order(case.name), case.name)), masks


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__")) or name.casefold() in _SYSTEM_FOLDERS


def _is_viewer(folder: Path, names: list[str]) -> bool:
    """Whether a folder of a scanner's medium holds its viewer, with icons and thumbnails."""
    return folder.name.casefold() == "ihe_pdi" or any(name.endswith(_PROGRAMS) for name in names)


def _stem(path: Path) -> str:
    return stem(path).casefold()
