"""The outlines behind a Labels layer, which give the Measure dock its intervals."""

from napari.layers import Labels

from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.study.lesions import standing

OUTLINES = "lesions"


def standing_outlines(labels: Labels) -> list[Lesion]:
    """The accepted outlines that have not been undone or erased."""
    return standing(labels.metadata.get(OUTLINES, ()), [labels.data])
