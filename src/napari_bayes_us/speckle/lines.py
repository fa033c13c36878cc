"""A bounded sample of whole lines along each axis, from which speckle is judged."""

import numpy as np

from napari_bayes_us.core.cluster import computed
from napari_bayes_us.core.scan import Array

SAMPLES = 120_000  # per axis: enough for correlations to two decimals


def sample_lines(data: Array, inside: Array | None = None) -> list[np.ndarray]:
    """For each axis, evenly spread lines as floats of shape (line, position); NaN outside.

    The choice depends on the shape alone, so NumPy and Dask data give the same lines.
    """
    picks = []
    for axis, length in enumerate(data.shape):
        others = [other for other in range(data.ndim) if other != axis]
        wanted, index = max(8, SAMPLES // length), [slice(None)] * data.ndim
        for place, other in enumerate(sorted(others, key=lambda a: data.shape[a])):
            count = min(data.shape[other], max(1, round(wanted ** (1 / (len(others) - place)))))
            step = data.shape[other] // count
            index[other] = slice(step // 2, None, step)
            wanted = max(1, wanted * step // data.shape[other])
        picks.append(tuple(index))
    arrays = (None if each is None else each[pick] for each in (data, inside) for pick in picks)
    lines, masks = (found := computed(*arrays))[: data.ndim], found[data.ndim :]
    for axis, mask in enumerate(masks):
        values = _narrowest(lines[axis])
        values[~np.isfinite(values)] = np.nan
        if mask is not None:
            values[mask == 0] = np.nan
        lines[axis] = np.moveaxis(values, axis, -1).reshape(-1, data.shape[axis])
    return lines


def _narrowest(values: np.ndarray) -> np.ndarray:
    """A single-precision copy if that is exact, so that rounding follows values and not types."""
    with np.errstate(over="ignore"):
        single = values.astype(np.complex64 if values.dtype.kind == "c" else np.float32)
    is_exact = np.array_equal(single, values, equal_nan=True)
    return single if is_exact else values.astype(np.result_type(values, np.float64))
