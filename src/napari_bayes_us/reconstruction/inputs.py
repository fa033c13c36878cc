"""From what the user passed to a checked model and its fields."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import scipy

from napari_bayes_us.core.boxes import Box, Shape
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, Scan, as_array, require_possible
from napari_bayes_us.core.scratch import spooled
from napari_bayes_us.core.signal_kind import rf_offset
from napari_bayes_us.reconstruction import psf
from napari_bayes_us.reconstruction.calibration import DESPECKLING
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.deconvolving import deconvolving
from napari_bayes_us.reconstruction.despeckling import despeckling, grain_sizes
from napari_bayes_us.reconstruction.misfit import amended_for_misfit
from napari_bayes_us.reconstruction.model import Fields, Model
from napari_bayes_us.reconstruction.operators import AnyMatrix
from napari_bayes_us.reconstruction.options import ReconstructOptions
from napari_bayes_us.reconstruction.priors import Prior
from napari_bayes_us.reconstruction.psf import Psf
from napari_bayes_us.reconstruction.tuning import Variances
from napari_bayes_us.speckle.field_of_view import field_of_view


@dataclass(frozen=True)
class Arrays:
    """The arguments of `reconstruct` that are not plain settings."""

    psf: Psf | None = None
    wire: Box | None = None
    operator: AnyMatrix | None = None
    shape: Shape | None = None
    subsampling: int | Shape | None = None
    missing: Array | None = None
    noise_variances: Array | None = None
    noise_spectrum: Array | None = None
    noise_covariance: AnyMatrix | None = None
    prior_spectrum: Array | None = None
    prior_mean: Array | None = None


def prepare(
    scan: Scan, arrays: Arrays, options: ReconstructOptions, effort: Effort
) -> tuple[Model, Fields, Scan]:
    """The model, its fields, and a scan with the result's geometry."""
    _one_of("blur", psf=arrays.psf, wire=arrays.wire, frequency=options.frequency)
    _one_of("acquisition", operator=arrays.operator, subsampling=arrays.subsampling)
    _one_of("prior", prior=options.prior, prior_spectrum=arrays.prior_spectrum)
    _one_of(
        "noise",
        noise_variance=arrays.noise_variances,
        noise_spectrum=arrays.noise_spectrum,
        noise_covariance=arrays.noise_covariance,
    )
    if arrays.shape is not None and arrays.operator is None and arrays.subsampling is None:
        raise InputError("shape is used only with operator or subsampling. Leave it out.")
    if scan.signal == "rf" and (offset := rf_offset(scan.data)):
        scan = replace(scan, data=scan.data - np.float32(offset))
    if arrays.missing is not None:
        missing = _broadcast("missing", arrays.missing, scan.shape).astype(bool)
        scan = replace(scan, data=np.where(missing, np.float32("nan"), scan.data))
    in_log = _in_log(scan, arrays, options)
    if in_log:
        [inside] = spooled(field_of_view(scan))  # or each tile would seek it in whole slices
        is_flat = scan.valid is None and isinstance(inside, np.ndarray) and not inside.any()
        if not is_flat:  # a flat picture is all surround
            scan = replace(scan, valid=inside)
    acquired, factors = scan, np.ones(scan.ndim, int)
    if arrays.subsampling is not None:
        scan, factors = _on_fine_grid(scan, arrays.subsampling, arrays.shape)
    result = scan if arrays.operator is None else _image_for(scan, arrays.operator, arrays.shape)
    if arrays.subsampling is not None:  # the noise is described on the grid that was acquired
        if arrays.noise_variances is not None:
            variances = _broadcast("noise_variance", arrays.noise_variances, acquired.shape)
            arrays = replace(arrays, noise_variances=_stretched(variances, factors, scan.shape))
        elif _correlated_subsampling(arrays):
            scan, arrays = acquired, replace(arrays, operator=_selection(scan.shape, factors))
    model, fields = _as_given(scan, result, arrays, options)
    if in_log:
        sizes = grain_sizes(acquired, model, arrays.wire) * factors
        model = despeckling(model, scan, fields, tuple(sizes), effort)
    elif arrays.psf is None and arrays.operator is None and scan.signal in ("rf", "iq"):
        if arrays.subsampling is not None and options.frequency is None:
            raise InputError("Subsampled RF or IQ needs a psf, or the probe's frequency.")
        model = deconvolving(model, scan, fields, arrays.wire, effort)
    elif arrays.wire is not None:
        model = replace(model, kernels={0.0: psf.wire_psf(scan, arrays.wire)})
    elif options.frequency is not None:
        model = replace(model, kernels={0.0: psf.probe_psf(result, options)})
    return amended_for_misfit(model, fields, effort), fields, result


def _one_of(what: str, **given: object) -> None:
    names = [name for name, value in given.items() if value is not None]
    if len(names) > 1:
        raise InputError(f"{' and '.join(names)} each describe the {what}. Give only one.")


def _in_log(scan: Scan, arrays: Arrays, options: ReconstructOptions) -> bool:
    possible = scan.signal in ("envelope", "display")
    possible = possible and arrays.psf is None and arrays.operator is None
    possible = possible and not _correlated_subsampling(arrays)
    if possible and options.domain != "linear" and scan.signal == "envelope":
        # Values that are often negative are no envelope. A few come from interpolation.
        sample = np.asarray(scan.data[tuple(slice(None, None, 1 + n // 64) for n in scan.shape)])
        possible = int(np.count_nonzero(sample < 0)) <= 0.02 * sample.size
    if options.domain == "log" and not possible:
        raise InputError(
            "The log domain is for an envelope or display image with no psf or operator, since "
            "blur is not linear there and negative values have no log. Use domain='linear'."
        )
    return possible and options.domain != "linear"


def _as_given(
    scan: Scan, result: Scan, arrays: Arrays, options: ReconstructOptions
) -> tuple[Model, Fields]:
    dtype = np.result_type(scan.data.dtype, np.float32)
    fields: Fields = {"data": scan.data}
    if scan.valid is not None:
        fields["valid"] = scan.valid
    if arrays.prior_mean is not None:
        fields["prior_mean"] = _broadcast("prior_mean", arrays.prior_mean, result.shape)
        if not np.isfinite(fields["prior_mean"]).all():
            raise InputError("prior_mean must be finite. Replace its NaN and infinite values.")
    noise = options.noise_variance
    if arrays.noise_variances is not None:
        variances = _broadcast("noise_variance", arrays.noise_variances, scan.shape)
        fields["noise_variances"] = _positive("noise_variance", variances)
        noise = float(variances.mean(dtype=np.float64))
    by_depth = arrays.psf if isinstance(arrays.psf, Mapping) else {0: arrays.psf}
    kernels = {
        float(depth): psf.checked_psf(kernel, result.shape)
        for depth, kernel in by_depth.items()
        if kernel is not None
    }
    covariance = _covariance(arrays.noise_covariance, prod(scan.shape))
    parts: list[Any] = [*kernels.values(), arrays.operator, covariance, fields.get("prior_mean")]
    if dtype.kind != "c" and any(np.iscomplexobj(part) for part in parts):
        raise InputError(
            "The psf, operator, covariance or prior mean is complex, but the data are real. "
            "Give complex data, or take the real part."
        )
    model = Model(
        result.shape,
        dtype,
        scan.signal,
        result.depth_axis,
        options,
        _prior(result, options, _spectrum("prior_spectrum", arrays.prior_spectrum, result.ndim)),
        Variances(noise, options.prior_variance),
        kernels,
        arrays.operator,
        _spectrum("noise_spectrum", arrays.noise_spectrum, scan.ndim),
        covariance,
    )
    return model, fields


def _prior(scan: Scan, options: ReconstructOptions, spectrum: np.ndarray | None) -> Prior:
    name = options.prior or ("identity" if scan.signal in ("rf", "iq") else "gradient")
    couplings = tuple((axis != scan.time_axis) / h**2 for axis, h in enumerate(scan.steps))
    if spectrum is not None:
        return Prior("spectrum", couplings, spectrum=spectrum)
    anchor = options.anchor or max(couplings) / DESPECKLING.markov_range**2
    return Prior(name, couplings, anchor if name == "markov" else 0.0)


def _broadcast(name: str, values: Scan | Array, shape: Shape) -> Array:
    array = as_array(values.data if isinstance(values, Scan) else values)
    try:
        if array.dtype.kind in "buifc":
            return np.broadcast_to(array, shape)
    except ValueError:
        pass
    raise InputError(f"{name} must be numbers of shape {shape}, not {array.dtype} {array.shape}.")


def _positive(name: str, values: Array) -> Array:
    if values.dtype.kind not in "uif" or not ((values > 0) & np.isfinite(values)).all():
        raise InputError(f"{name} must be real, positive and finite everywhere.")
    return values


def _spectrum(name: str, values: Array | None, ndim: int) -> np.ndarray | None:
    if values is None:
        return None
    if np.ndim(values) != ndim or not np.size(values):
        raise InputError(f"{name} must have {ndim} dimensions, with frequencies in fftn's order.")
    return _positive(name, np.asarray(values)).astype(np.float64)


def _covariance(matrix: AnyMatrix | None, size: int) -> np.ndarray | None:
    if matrix is None:
        return None
    if np.shape(matrix) != (size, size):
        raise InputError(f"noise_covariance must be {size} × {size}, not {np.shape(matrix)}.")
    matrix = (
        scipy.sparse.coo_array(matrix).toarray()
        if scipy.sparse.issparse(matrix)
        else np.asarray(matrix)
    )
    symmetric = np.abs(matrix - matrix.conj().T).max() <= 1e-6 * np.abs(matrix).max()
    if np.isfinite(matrix).all() and symmetric and np.linalg.eigvalsh(matrix)[0] > 0:
        return matrix
    raise InputError("noise_covariance must be finite, symmetric and positive definite.")


def _on_fine_grid(
    scan: Scan, subsampling: int | Shape, shape: Shape | None
) -> tuple[Scan, np.ndarray]:
    """The scan as every n-th voxel of a finer one, whose other voxels are missing."""
    factors = np.asarray(subsampling)
    if (
        factors.dtype.kind not in "iu"
        or factors.shape not in ((), (scan.ndim,))
        or factors.min() < 1
    ):
        raise InputError(f"subsampling must be {scan.ndim} whole numbers from 1 up, one per axis.")
    factors = np.broadcast_to(factors, scan.ndim)
    shape = tuple(map(int, scan.shape * factors if shape is None else shape))
    if len(shape) != scan.ndim or tuple(-(-np.array(shape) // factors)) != scan.shape:
        raise InputError(f"Subsampling an image of shape {shape} does not give {scan.shape}.")
    require_possible(shape)

    data = _stretched(scan.data, factors, shape)
    for index, factor in zip(np.ix_(*map(np.arange, shape)), factors, strict=True):
        data = np.where(index % factor == 0, data, np.float32("nan"))
    spacing = scan.spacing and tuple(
        h and h / f for h, f in zip(scan.spacing, factors, strict=True)
    )
    valid = None if scan.valid is None else _stretched(scan.valid, factors, shape)
    probe = scan.probe and scan.probe.refined(tuple(factors), scan.depth_axis)
    return replace(scan, data=data, spacing=spacing, valid=valid, probe=probe), factors


def _stretched(array: Array, factors: np.ndarray, shape: Shape) -> Array:
    if prod(shape) > 1 << 26:  # made a tile at a time, within the budget
        import dask.array

        array = dask.array.asarray(array)
    for axis, factor in enumerate(factors):
        array = np.repeat(array, factor, axis=axis)
    return array[tuple(map(slice, shape))]


def _correlated_subsampling(arrays: Arrays) -> bool:
    correlated = arrays.noise_spectrum is not None or arrays.noise_covariance is not None
    return correlated and arrays.subsampling is not None


def _selection(shape: Shape, factors: np.ndarray) -> AnyMatrix:
    """Subsampling as a sparse matrix."""

    kept = np.arange(prod(shape)).reshape(shape)[tuple(slice(None, None, f) for f in factors)]
    return scipy.sparse.eye_array(prod(shape), format="csr")[kept.ravel()]


def _image_for(scan: Scan, operator: AnyMatrix, shape: Shape | None) -> Scan:
    """An empty scan of the shape that `operator` acts on."""
    if len(getattr(operator, "shape", ())) != 2 or operator.shape[0] != prod(scan.shape):
        raise InputError(
            f"operator must be a matrix or LinearOperator with {prod(scan.shape)} rows, one for "
            "each value of the data."
        )
    if isinstance(operator, np.ndarray) and not np.isfinite(operator).all():
        raise InputError("operator must be finite. Replace its NaN and infinite values.")
    unknowns = operator.shape[1]
    shape = tuple(shape or (scan.shape if unknowns == prod(scan.shape) else (1, unknowns)))
    if prod(shape) != unknowns:
        raise InputError(f"operator has {unknowns} columns, which is not the size of {shape}.")
    if shape == scan.shape:
        return replace(scan, valid=None)
    return Scan(np.broadcast_to(np.zeros((), scan.data.dtype), shape), scan.signal)
