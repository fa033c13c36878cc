"""What each result comes to as the rows of a table."""

from collections.abc import Iterable, Mapping
from typing import Any

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.maps import Maps
from napari_bayes_us.measuring.agreement import StudyComparison
from napari_bayes_us.measuring.comparison import Comparison
from napari_bayes_us.measuring.lesions import MeasuredLesion, measure_lesions
from napari_bayes_us.measuring.measure import measure
from napari_bayes_us.measuring.measurement import Measurement, Measurements
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.segmentation.result import Segmentation
from napari_bayes_us.speckle.comparison import LawComparison


def rows_of(thing: object) -> list[Mapping[str, object]]:
    """A segmentation's classes, the measurements of each lesion, or given rows."""
    match thing:
        case Segmentation() | LawComparison() | Comparison() | StudyComparison():
            return list(thing.table())
        case Maps():
            raise InputError("A CSV file holds a table. Save maps as .ome.zarr, .nrrd or .tif.")
        case Lesion():
            return rows_of(measure(thing))
        case Labels():
            return [
                {"label": label, "name": name, **row, "lesion": number}
                for number, label, name, measured in measure_lesions(thing)
                for row in rows_of(measured)
            ]
        case Mapping() if all(isinstance(each, Measurement) for each in thing.values()):
            whole = thing.row() if isinstance(thing, Measurements) else {}
            caveats = {
                name: cell for name, cell in whole.items() if name in ("run_status", "notes")
            }
            return [{"measurement": name, **vars(each), **caveats} for name, each in thing.items()]
        case Mapping():
            return [thing]
    given = thing if isinstance(thing, Iterable) else [thing]
    rows: list[Any] = [each.row() if isinstance(each, MeasuredLesion) else each for each in given]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("A CSV file holds measurements or a table. Save images as .nrrd or .tif.")
    return rows
