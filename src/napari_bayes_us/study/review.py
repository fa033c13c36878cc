"""Starting a case from the masks that lie beside its scan."""

from dataclasses import replace

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.io.files import load
from napari_bayes_us.study import segments
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.work import Work


def add_masks(work: Work, case: Case) -> list[str]:
    """Put the case's masks among its segments, and return what to tell the reader."""
    remarks = []
    for ending, path in case.masks:
        try:
            mask = load(path, work.scan)
            if len(values := mask.values()) == 1 and not mask.names:
                mask = replace(mask, names={values[0]: ending})
            segments.join(work, mask)
        except (InputError, OSError) as error:
            remarks.append(f"A mask was left out. {error}")
    if work.has_labels:
        remarks.append("Its masks are not saved until you correct them or press Looks right.")
    return remarks
