"""One scan of a study, and what its table says about it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_bayes_us.core.boxes import Box

DEFAULT_LABEL = "lesion"


@dataclass
class Case:
    """One scan of a worklist.

    Attributes:
        name: Its path from the folder or table that lists it. This may name the patient.
        path: Where the scan is.
        id: A neutral name such as "case_007", which it keeps for good.
        alias: The name for exports, from the table's `case` column.
        reading: The table's keywords for `read`, such as `spacing`.
        boxes: The table's label name and box for each lesion.
        masks: The files beside it that look like its masks, each with its ending, such as "tumor".
        problem: Why its rows of the table cannot be used.
    """

    name: str
    path: Path
    id: str = ""
    alias: str = ""
    reading: dict[str, Any] = field(default_factory=dict)
    boxes: list[tuple[str, Box]] = field(default_factory=list)
    problem: str = ""
    masks: list[tuple[str, Path]] = field(default_factory=list)
