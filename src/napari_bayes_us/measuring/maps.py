"""Maps of the speckle's laws: the window, the regions that it stops at, and the tiles."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from napari_bayes_us.core import budget
from napari_bayes_us.core.boxes import Box, Shape, bounds, grown, sides, tiles, whole, within
from napari_bayes_us.core.cluster import computed, held
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.keywords import MapsKeywords
from napari_bayes_us.core.labels import Labels, distinct
from napari_bayes_us.core.layers import marks_on
from napari_bayes_us.core.maps import Map, Maps
from napari_bayes_us.core.options import takes
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.core.scan import Array, Scan, as_scan
from napari_bayes_us.core.scratch import Spool, lazy_array, spooled
from napari_bayes_us.measuring.maps_options import MapsOptions
from napari_bayes_us.speckle.echoes import Echoes, require_non_negative
from napari_bayes_us.speckle.local_laws import FEWEST_ECHOES, QUANTITIES, LocalLaws
from napari_bayes_us.speckle.redundancy import Autocovariance
from napari_bayes_us.speckle.windows import Windows

USUAL_GRAINS = 200  # in a window; α is then known to about 0.1
SAMPLED_VOXELS = 2**18  # from which the correlation is measured
TILE_VOXELS = 2**20
BYTES_PER_VOXEL = 140  # of a tile with its margins
IN_MEMORY_BYTES = 2**30  # larger maps go to temporary files
FAINTEST_WHOLE = 1 / 3  # the amplitude that a 0 stands for among whole numbers
PICTURE_NOTE = (
    "This is a display image, so the maps describe the picture and not the tissue: they change "
    "with the scanner's smoothing and grey map. Grey levels were read as a range of {:.0f} dB."
)


@takes(MapsOptions)
def maps(
    scan: Scan | Array,
    labels: Labels | ArrayLike | None = None,
    *,
    progress: Callable[[Progress], object] | None = None,
    **options: Unpack[MapsKeywords],
) -> Maps:
    """Map α, γ and Nakagami's m over an image or volume, each with its posterior deviation.

    α falls from 2 as bright scatterers stand out from the rest, and γ is the scale of the echoes.
    m is 1 for fully developed speckle, less with few scatterers, and more with a coherent echo.
    The deviations allow for the correlation between neighbouring voxels.

    Args:
        scan: A scan of any signal kind, or an array. Each frame of a loop is mapped by itself.
        labels: A mask, a lesion or a segmentation. A window then keeps to the label at its centre,
            and the background counts as one label.
        progress: Called after each tile; it may raise to stop the work.
        **options: The settings.

    Returns:
        The maps "alpha", "gamma" and "nakagami_m", as float32 on the scan's grid. They are NaN
        outside the field of view and where a window holds no speckle. Large ones are Dask arrays.

    Raises:
        InputError: The window is too small for the speckle, the scan has no speckle, or the
            labels do not lie on it.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> echoes = bus.alpha_rayleigh.rvs(1.5, scale=20, size=(100, 100), random_state=0)
        >>> found = bus.maps(bus.Scan(echoes, "envelope", spacing=0.1), window=2.5)
        >>> found.window, round(float(np.median(found["alpha"].values)), 1)
        ((25, 25), 1.5)
    """
    settings, labels, scan = MapsOptions(**options), marks_on(labels, scan), as_scan(scan)
    if labels is not None:
        labels = labels.on(scan) if isinstance(labels, Labels) else Labels(labels, scan)
    memory = budget.memory_budget(settings.memory)
    data, valid = held(scan.data, memory), held(scan.valid, memory)
    echoes = Echoes.of(replace(scan, data=data, valid=valid), settings.dynamic_range)
    values, region, marks = spooled(
        echoes.values, echoes.region, labels and held(labels.labels, memory)
    )
    echoes = replace(echoes, values=values, region=region)
    source = _Source(echoes, marks)
    if data is not scan.data:
        memory -= memory // 4  # the scan and its envelope
    in_time = np.arange(scan.ndim) == scan.time_axis
    widths = np.where(in_time, 0, echoes.widths)
    usual = _usual_window(scan, np.where(in_time, 1, echoes.grain))
    window = usual if settings.window is None else _given_window(scan, settings.window)
    voxels_per_echo = _voxels_per_echo(source, widths, usual, window)
    count = prod(np.minimum(window, scan.shape)) / voxels_per_echo[1]
    if count < 2 * FEWEST_ECHOES:
        raise InputError(
            f"A window holds about {count:.0f} independent echoes, and a map needs "
            f"{2 * FEWEST_ECHOES}. Widen the window or leave it out, or use a larger scan."
        )
    arrays = _mapped(source, window, voxels_per_echo, memory, settings.workers, progress)
    grey_map = echoes.grey_map
    notes = () if grey_map is None else (PICTURE_NOTE.format(grey_map.range_db),)
    units = ("1", "scan units" if grey_map is None else "share of white", "1")
    members = zip(QUANTITIES, arrays[::2], units, arrays[1::2], strict=True)
    return Maps(
        tuple(Map(name, values, scan, unit, std, notes) for name, values, unit, std in members),
        window,
        float(count),
    )


@dataclass(frozen=True, eq=False)
class _Source:
    """The echoes and their labels, read one box at a time."""

    echoes: Echoes
    labels: Array | None

    @cached_property
    def _sample(self) -> np.ndarray:
        sample = np.concatenate([each[~np.isnan(each)] for each in self.echoes.lines])
        if not self.echoes.compressed:
            require_non_negative(sample)
        return sample

    @cached_property
    def scale(self) -> float:
        """A typical amplitude. Levels are counted from it, so that any unit fits float32."""
        positive = self._sample[self._sample > 0]
        return 1.0 if self.echoes.compressed or not positive.size else float(np.median(positive))

    @cached_property
    def _zeros_are_faint(self) -> bool:
        """Rounding makes scattered zeros of faint echoes. Any other zero was never measured."""
        zeros, ones = (np.count_nonzero(self._sample == value) for value in (0, 1))
        return bool(zeros < ones) and not (self._sample % 1).any()

    def regions(self, box: Box, window: Shape) -> Iterator[tuple[Box, LocalLaws]]:
        """For each label in `box`: its bounds within `box`, and the laws there."""
        echoes = self.echoes
        parts = (a if a is None else a[box] for a in (echoes.values, echoes.region, self.labels))
        values, region, labels = computed(*parts, serial=True)
        known = np.isfinite(values) if region is None else np.isfinite(values) & region
        if echoes.grey_map is not None:
            levels = echoes.grey_map.log_amplitude(np.where(known, values, 0))
        else:
            values = np.maximum(values, FAINTEST_WHOLE) if self._zeros_are_faint else values
            known &= values > 0
            levels = np.log(np.where(known, values / self.scale, 1), dtype=np.float32)
        levels = levels.clip(-36, 36)
        for value in [None] if labels is None else distinct(labels):
            inside = known if labels is None else known & (labels == value)
            if all(sides(part := bounds(inside))):
                yield part, LocalLaws(levels[part], Windows(inside[part], window))


def _window_of(scan: Scan, voxels: np.ndarray) -> Shape:
    """The nearest odd sides. More than twice the scan's would add nothing."""
    halves = np.minimum(voxels // 2, np.array(scan.shape) - 1)
    return tuple(1 if axis == scan.time_axis else 2 * int(n) + 1 for axis, n in enumerate(halves))


def _given_window(scan: Scan, side: float) -> Shape:
    return _window_of(scan, side / np.array(scan.steps if scan.spacing else [1] * scan.ndim))


def _usual_window(scan: Scan, grain: np.ndarray) -> Shape:
    """The smallest cube with enough grains. Without a spacing, it has the shape of a grain."""
    steps = np.array(scan.steps) if scan.spacing else 1 / grain
    in_space = np.arange(scan.ndim) != scan.time_axis
    for side in np.geomspace(steps[in_space].min(), 2 * (steps * scan.shape)[in_space].max(), 400):
        window = _window_of(scan, side / steps)
        if prod(np.maximum(np.minimum(window, scan.shape) / grain, 1)) >= USUAL_GRAINS:
            break
    return window


def _tile_shape(shape: Shape, window: Shape, most: float, fewest_windows: float) -> Shape:
    """Halve the side that spans most windows, until the tile and its margins are small enough."""
    tile, margins = np.array(shape), 2 * (np.array(window) - 1)
    while prod(np.minimum(tile + margins, shape).tolist()) > most:
        spans = np.where(tile > 1, tile / np.maximum(margins / 2, 0.01), 0)
        if spans.max() < 2 * fewest_windows:
            break
        tile[spans.argmax()] = -(-tile[spans.argmax()] // 2)
    return tuple(tile.tolist())


def _voxels_per_echo(
    source: _Source, widths: np.ndarray, usual: Shape, window: Shape
) -> np.ndarray:
    """For each quantity, from tiles that are spread over the scan."""
    shape = source.echoes.values.shape
    boxes = list(tiles(whole(shape), _tile_shape(shape, usual, SAMPLED_VOXELS / 4, 2)))
    covariance = Autocovariance(widths, window, len(QUANTITIES))
    for number in np.argsort((0.5 + np.arange(len(boxes))) * (5**0.5 - 1) / 2 % 1):
        for _, laws in source.regions(boxes[number], usual):
            covariance.add(laws.influences(), laws.windows.inside)
        if covariance.voxels >= SAMPLED_VOXELS:
            break
    if not covariance.products[1].max() > 1e-6 * covariance.voxels:
        raise InputError("The scan is blank or constant in its field of view: it has no speckle.")
    return covariance.voxels_per_echo()


def _mapped(
    source: _Source,
    window: Shape,
    voxels_per_echo: np.ndarray,
    memory: int,
    workers: int | None,
    progress: Callable[[Progress], object] | None,
) -> list[Array]:
    """Each quantity's values and deviations. No tiling changes a bit of them."""
    shape, workers, count = (
        source.echoes.values.shape,
        workers or budget.cores(),
        2 * len(QUANTITIES),
    )
    affordable = memory / 2 / BYTES_PER_VOXEL
    tile = _tile_shape(shape, window, min(TILE_VOXELS, prod(shape) / workers), 4)
    tile = tuple(map(min, tile, _tile_shape(shape, window, affordable, 0.5)))
    margins = np.array(window) - 1  # half a window for the mean level, and half for the rest
    in_hand = prod(np.minimum(tile + 2 * margins, shape).tolist())
    remedy = "Raise `memory`, or narrow the window."
    budget.require_memory(2 * BYTES_PER_VOXEL * in_hand, memory, remedy)
    size = 4 * count * prod(shape)
    outputs: list[Array]
    if in_memory := size <= min(memory / 2, IN_MEMORY_BYTES):
        outputs = [np.empty(shape, np.float32) for _ in range(count)]
    else:
        outputs = [Spool(shape, np.float32, 0) for _ in range(count)]
        budget.require_disk(size, outputs[0].scratch.folder)

    def fill(box: Box) -> None:
        outer = grown(box, margins, shape)
        found = np.full((count, *sides(outer)), np.nan, np.float32)
        for part, laws in source.regions(outer, window):
            for target, values in zip(found, laws.posteriors(voxels_per_echo), strict=True):
                np.copyto(target[part], values, where=laws.windows.inside)
        found[2:4] *= source.scale
        for output, values in zip(outputs, found, strict=True):
            output[box] = values[within(box, outer)]

    boxes = list(tiles(whole(shape), tile))
    pool = ThreadPoolExecutor(int(min(workers, affordable // in_hand)))
    try:
        for done, _ in enumerate(pool.map(fill, boxes), 1):
            if progress is not None:
                progress(Progress("Mapping", done, len(boxes)))
    finally:
        pool.shutdown(cancel_futures=True)
    if in_memory:
        return outputs
    return [lazy_array(each.__getitem__, shape, np.float32, tile) for each in outputs]
