"""Finding the scans in a folder."""

import os
import re
from pathlib import Path

from napari_bayes_us.errors import InputError
from napari_bayes_us.io.formats import is_scan_file, stem
from napari_bayes_us.workflows.case import Case

INDEX, MANIFEST = "worklist.json", "export.json"
MOST_FILES = 200_000
_MASK = re.compile(r"(.+?)[-_. ](mask|seg|segmentation|labels?|gt|tumou?r|lesion|other)[-_ ]?\d*")


def find_cases(root: Path) -> tuple[list[Case], list[Case]]:
    """The scans at any depth in natural order, and the files that were taken for their masks."""
    scans: list[Case] = []
    masks: list[Case] = []
    seen = 0
    for place, subfolders, files in os.walk(root):
        folder = Path(place)
        seen += len(files) + len(subfolders)
        if seen > MOST_FILES:
            raise InputError(f"{root} holds over {MOST_FILES:,} files. Choose a smaller folder.")
        if folder != root and (INDEX in files or MANIFEST in files):
            subfolders.clear()
            continue
        paths = [folder / name for name in files + subfolders if not name.startswith((".", "__"))]
        found = {path for path in paths if is_scan_file(path)}
        subfolders[:] = [path.name for path in paths if path not in found and path.is_dir()]
        stems = set(map(_stem, found))
        for path in found:
            owner = _MASK.fullmatch(_stem(path))
            group = masks if owner and owner[1] in stems else scans
            group.append(Case(path.relative_to(root).as_posix(), path))
    return sorted(scans, key=_natural), masks


def _stem(path: Path) -> str:
    return stem(path).casefold()


def _natural(case: Case) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", case.name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], case.name
