"""Reading a lazy scan once. The survey, every round and the result each need a pass over it."""

from contextlib import suppress
from dataclasses import replace
from math import prod

from napari_bayes_us.core.boxes import Box, bounds, sides
from napari_bayes_us.core.cluster import held
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, Scan, is_lazy
from napari_bayes_us.core.scratch import spooled
from napari_bayes_us.evidence.echoes import Echoes, region_of

PASSES = 8  # roughly; a region that is smaller by more is cheaper to read for each of them


def read_once(
    scan: Scan, roi: Array | Box | None, scribbles: Array | None, budget: int
) -> tuple[Scan, Echoes]:
    """The scan and its echoes, from a copy in memory if that fits, or else on disk."""
    if is_lazy(scan.data) and (roi is None or _share(roi, scan) > 1 / PASSES):
        if (data := held(scan.data, budget)) is not scan.data:
            scan = replace(scan, data=data, valid=held(scan.valid, budget))
        else:
            with suppress(InputError):  # the disk has no room
                return _on_disk(scan, roi, scribbles)
    return scan, Echoes.of(scan, roi, scribbles)


def _share(roi: Array | Box, scan: Scan) -> float:
    return prod(sides(bounds(region_of(roi, scan)))) / prod(scan.shape)


def _on_disk(scan: Scan, roi: Array | Box | None, scribbles: Array | None) -> tuple[Scan, Echoes]:
    if scan.signal in ("rf", "iq"):  # only their envelope is looked at
        echoes = Echoes.of(scan, roi, scribbles)
        values, region = spooled(echoes.values, echoes.region)
        return scan, replace(echoes, values=values, region=region)
    data, valid = spooled(scan.data, scan.valid)
    scan = replace(scan, data=data, valid=valid)
    echoes = Echoes.of(scan, roi, scribbles)
    if valid is None:  # then the tissue area would be sought again in each pass
        echoes = replace(echoes, region=spooled(echoes.region)[0])
    return scan, echoes
