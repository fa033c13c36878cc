"""An ultrasound image or volume with its geometry and signal kind."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.layers import adapter, is_instance, is_layer
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.signal_kind import recognise

Array: TypeAlias = Any  # NumPy, Dask or Zarr: has shape and dtype, and can be sliced
Spacing: TypeAlias = tuple[float | None, ...]
SIGNALS = ("rf", "iq", "envelope", "display")
MOST_VOXELS = 2**38


class FileGrid(NamedTuple):
    """What a scan's file says of its grid besides `affine`, so that saved labels lie on that file.

    Attributes:
        slice_axis: Where a file of one slice has its axis of length 1.
        to_aligned: From patient space to the second space of a NIfTI file that names two.
        aligned_code: NIfTI's code for that space.
    """

    slice_axis: int | None = None
    to_aligned: np.ndarray | None = None
    aligned_code: int = 1


class _DeferredMask:
    """A field that may be given as a function, which is called when the mask is first needed."""

    def __get__(self, scan: Any, owner: type | None = None) -> Array | None:
        if scan is None:
            return None
        if callable(scan._valid):
            vars(scan)["_valid"] = _checked_valid(scan._valid(), scan.shape, scan.time_axis)
        return scan._valid

    def __set__(self, scan: Any, valid: Array | Callable[[], Array] | None) -> None:
        vars(scan)["_valid"] = valid


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """A 2D or 3D ultrasound scan. Change one with `dataclasses.replace`.

    Attributes:
        data: A NumPy or Dask array in the file's voxel order. Zarr and HDF5 arrays are wrapped
            as Dask arrays. A napari Image layer gives its data and the settings that are left out.
        signal: "rf", "iq", "envelope" or "display" (log-compressed). If left out, it is told
            from the values, whatever their type.
        spacing: Millimetres per axis (None on the time axis), or None without a calibration.
            One number stands for every axis.
        depth_axis: The axis along the beam; stored counted from 0. If left out, it is the axis
            along which RF oscillates, or else -2.
        affine: A 4×4 matrix from array indices `(i0, i1, i2, 1)` to LPS patient space in mm. A
            2D scan is the slice `i0 = 0`. It gives the spacing if that is left out, and
            otherwise only the origin and the directions.
        valid: True where the data show tissue. None leaves that to each analysis. A cine loop
            may have one mask for all frames.
        time_axis: The axis of a cine loop's frames; stored counted from 0.
        source: The file that the scan was read from. It is never written to an output.
        probe: What is known of the probe's place. None leaves it to the tissue area's shape.
        aspect: A pixel's height over its width, where there is no spacing.
        file_grid: What else the file says of its grid.
        notes: What was assumed or set aside in reading it, for the user to check.
        picture: The greys that were read from a file in colour, and that file's RGB(A) values.

    Raises:
        InputError: The data are no 2D or 3D array of numbers, or a setting does not fit them.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> echoes = np.random.default_rng(0).rayleigh(size=(60, 80))
        >>> scan = bus.Scan(echoes, signal="envelope", spacing=(0.1, 0.2))
        >>> scan.shape, scan.depth_axis, round(scan.voxel_size, 3)
        ((60, 80), 0, 0.02)
    """

    kind: ClassVar[str] = "scan"  # its name in a stored analysis

    data: Array
    signal: str = ""
    spacing: Spacing | None = None
    depth_axis: int = None  # type: ignore[assignment]
    affine: np.ndarray | None = None
    valid: _DeferredMask = _DeferredMask()  # the default is None
    time_axis: int | None = None
    source: Path | None = None
    probe: Probe | None = field(default=None, kw_only=True)
    aspect: float = field(default=1.0, kw_only=True)
    file_grid: FileGrid = field(default=FileGrid(), kw_only=True)
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    picture: tuple[Array, Array] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if is_layer(self.data):
            self._take_settings(adapter().scan_in(self.data))
        data = _checked_data(self.data)
        time_axis = None if self.time_axis is None else _axis("time_axis", self.time_axis, data)
        affine = None if self.affine is None else _checked_affine(self.affine, data.ndim)
        spacing: Any = self.spacing
        if spacing is None and affine is not None:
            spacing = np.linalg.norm(affine[:3, 3 - data.ndim : 3], axis=0)
        if spacing is not None:
            spacing, time_axis = _checked_spacing(spacing, data.ndim, time_axis)
        if affine is not None:
            affine = _rescaled(affine, spacing)
        signal, depth_axis = _checked_signal(self.signal, data.dtype), self.depth_axis
        if not signal or (signal == "rf" and depth_axis is None):
            found = recognise(data, time_axis)
            signal = signal or found.signal
            depth_axis = found.beam_axis if depth_axis is None else depth_axis
        depth_axis = _axis("depth_axis", -2 if depth_axis is None else depth_axis, data)
        if depth_axis == time_axis:
            raise InputError(
                f"Axis {time_axis} cannot be both depth and time. Set depth_axis to the axis "
                "along the beam."
            )
        valid = vars(self)["_valid"]
        vars(self).update(
            data=data,
            signal=signal,
            spacing=spacing,
            depth_axis=depth_axis,
            affine=affine,
            _valid=valid if callable(valid) else _checked_valid(valid, data.shape, time_axis),
            time_axis=time_axis,
            source=None if self.source is None else Path(self.source),
            probe=_checked_probe(self.probe, data.ndim),
        )

    def _take_settings(self, shown: "Scan") -> None:
        """A layer's scan gives the data, and every setting that was left out."""
        given = {
            name: value
            for name, value in vars(self).items()
            if name != "data" and value is not getattr(Scan, name.lstrip("_"))
        }
        if given.get("depth_axis", shown.depth_axis) not in (
            shown.depth_axis,
            shown.depth_axis - shown.ndim,
        ):
            given.setdefault("probe", None)
        if "affine" in given:
            given.setdefault("spacing", None)
        vars(self).update(vars(shown) | given)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def ndim(self) -> int:
        return len(self.data.shape)

    @property
    def colours(self) -> Array | None:
        """The data as RGB, if the file had them so. They are only shown, never analysed."""
        if self.picture is None or self.picture[0] is not self.data:
            return None
        return self.picture[1][..., :3] if self.picture[1].shape[-1] > 2 else None

    @property
    def steps(self) -> tuple[float, ...]:
        """The spacing, with 1 on every axis that has none. Without any, in pixel widths."""
        return tuple(step or 1.0 for step in self.spacing or (1.0, self.aspect, 1.0)[-self.ndim :])

    @property
    def to_patient(self) -> np.ndarray:
        """`affine`; without one, x runs along the last axis and the first voxel is the origin."""
        if self.affine is not None:
            return self.affine
        return np.diag([1.0, *self.steps, 1.0][-4:])[[2, 1, 0, 3]]

    @property
    def voxel_edges(self) -> np.ndarray:
        """One row per axis: a voxel's edge as a vector in mm. A sheared grid's are oblique."""
        return self.to_patient[:3, 3 - self.ndim : 3].T

    @property
    def voxel_size(self) -> float:
        """A voxel's volume, or a pixel's area in an image or a cine loop."""
        edges = self.voxel_edges[np.arange(self.ndim) != self.time_axis]
        return float(np.abs(np.linalg.qr(edges.T).R.diagonal().prod()))

    def __repr__(self) -> str:
        return (
            f"Scan({self.shape} {self.data.dtype}, signal={self.signal!r}, spacing={self.spacing}, "
            f"depth_axis={self.depth_axis}, time_axis={self.time_axis})"
        )

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self  # napari copies a layer's metadata freely, and a scan never changes


def as_scan(data: Scan | Array) -> Scan:
    """`data` itself, or a napari layer or a bare array as a scan."""
    return data if isinstance(data, Scan) else Scan(data)


def is_lazy(array: Array) -> bool:
    return is_instance(array, "dask.array", "Array")


def is_array(thing: object) -> bool:
    """NumPy, Dask, Zarr and HDF5 arrays share no type, but they all have this."""
    return hasattr(thing, "dtype")


def as_array(data: Any) -> Array:
    """`data` as a NumPy array, or as a Dask array if it lives on disk or is computed on demand."""
    if isinstance(data, np.ndarray):
        return np.asarray(data)
    if is_layer(data):
        return adapter().array_in(data)
    if is_instance(data, "xarray", "DataArray"):
        return as_array(data.data)
    if is_lazy(data):
        return data
    if is_array(data) and hasattr(data, "chunks"):
        import dask.array

        return dask.array.from_array(data, chunks="auto", name=False)
    return np.asarray(data)


def require_possible(shape: tuple[int, ...]) -> None:
    """Refuse a shape that no scan has, before anything is allocated."""
    if min(shape, default=1) < 1 or prod(map(int, shape)) > MOST_VOXELS:
        raise InputError(
            f"A size of {' × '.join(map(str, shape))} is impossible: a scan has from 1 to "
            f"{MOST_VOXELS:,} voxels."
        )


def _checked_data(given: Array) -> Array:
    if isinstance(given, str | Path):
        raise InputError(f"{given} is a path, not an array. Open it with `read` first.")
    if isinstance(getattr(given, "scan", None), Scan):
        raise InputError(f"That is a {type(given).__name__}, not a scan. Pass its `.scan`.")
    if isinstance(given, np.ma.MaskedArray) and given.dtype.kind in "fc":
        given = given.filled(np.nan)
    try:
        data = as_array(given)
    except ValueError:
        raise InputError("A scan must be an array, with rows of equal length.") from None
    if data.dtype.kind not in "buifc":
        raise InputError(f"A scan must be an array of numbers, not of {data.dtype}.")
    if data.ndim not in (2, 3) or 0 in data.shape:
        raise InputError(
            f"A scan must be 2D or 3D, but these data have shape {data.shape}. "
            "Pick one image or volume."
        )
    if np.isnan(data.shape).any():
        raise InputError("The Dask array's size is unknown. Call its compute_chunk_sizes().")
    require_possible(data.shape)
    if _is_colour(data):
        raise InputError(
            f"An array of shape {data.shape} with like channels is a colour picture, not a volume. "
            "Pass one channel, such as picture[..., 0], or open its file with `read`."
        )
    # Compiled kernels and most file formats know only these types.
    usual = {"?": "u1", "e": "f4", "g": "f8", "G": "c16"}.get(data.dtype.char)
    dtype = np.dtype(usual) if usual else data.dtype.newbyteorder("=")
    return data if dtype == data.dtype else data.astype(dtype)


def _is_colour(data: Array) -> bool:
    """Three slices of speckle differ, whereas the channels of a grey picture are equal."""
    shape = data.shape
    if not isinstance(data, np.ndarray) or shape[2:] not in ((3,), (4,)):
        return False
    sample = data[:: 1 + shape[0] // 64, :: 1 + shape[1] // 64, :3]
    greys = sample[(sample == sample[..., :1]).all(axis=-1)]
    return min(shape[:2]) >= 64 and greys.size > 0.9 * sample.size and len(np.unique(greys)) > 32


def _checked_signal(given: object, dtype: np.dtype) -> str:
    if not given:
        return ""
    signal = str(given).lower()
    if signal not in SIGNALS:
        raise InputError(f"signal must be one of {', '.join(SIGNALS)}, not {given!r}.")
    if signal == "iq" and dtype.kind != "c":
        raise InputError(
            f"IQ data are complex, but these are {dtype}. Combine them as I + 1j * Q, or choose "
            "another signal."
        )
    if signal != "iq" and dtype.kind == "c":
        raise InputError(f"Complex data are IQ, not {signal}. Use signal='iq'.")
    return signal


def _axis(name: str, axis: object, data: Array) -> int:
    if (
        isinstance(axis, bool)
        or not isinstance(axis, Integral)
        or not -data.ndim <= int(axis) < data.ndim
    ):
        raise InputError(
            f"{name} must be a whole number from {-data.ndim} to {data.ndim - 1} for data of "
            f"shape {data.shape}, not {axis!r}."
        )
    return int(axis) % data.ndim


def _checked_spacing(given: Any, ndim: int, time_axis: int | None) -> tuple[Spacing, int | None]:
    problem = InputError(
        f"spacing must be {ndim} positive numbers, the millimetres along each axis, not {given!r}."
    )
    try:
        steps = [None if step is None else float(step) for step in np.ravel(given)]
    except (TypeError, ValueError):
        raise problem from None
    if len(steps) == 1:
        steps *= ndim
    if time_axis is not None and len(steps) == ndim - 1:
        steps.insert(time_axis, None)
    if len(steps) != ndim:
        raise problem
    if time_axis is None and steps.count(None) == 1:
        time_axis = steps.index(None)
    if not all(step and 0 < step < np.inf for axis, step in enumerate(steps) if axis != time_axis):
        raise problem
    return tuple(None if axis == time_axis else step for axis, step in enumerate(steps)), time_axis


def _checked_affine(given: ArrayLike, ndim: int) -> np.ndarray:
    problem = InputError(
        "affine must be an invertible 4×4 matrix from voxel indices to patient space, with a "
        "last row of (0, 0, 0, 1)."
    )
    try:
        affine = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise problem from None
    if ndim == 2 and affine.shape == (3, 3):
        plane, affine = affine, np.zeros((4, 4))
        affine[[0, 1, 3], 1:], affine[2, 0] = plane, 1
    if affine.shape != (4, 4) or not np.isfinite(affine).all():
        raise problem
    if np.abs(affine[3] - (0, 0, 0, 1)).max() > 1e-8 or np.linalg.det(affine) == 0:
        raise problem
    return affine


def _rescaled(affine: np.ndarray, spacing: Spacing) -> np.ndarray:
    for column, step in enumerate(spacing, 3 - len(spacing)):
        length = np.linalg.norm(affine[:3, column])
        if step and abs(step / length - 1) > 1e-12:
            affine[:3, column] *= step / length
    affine.flags.writeable = False
    return affine


def _checked_probe(given: Probe | dict[str, Any] | None, ndim: int) -> Probe | None:
    probe = Probe(**given) if isinstance(given, dict) else given
    if not isinstance(probe, Probe | None):
        raise InputError(f"probe must be a Probe, such as Probe(reversed=True), not {given!r}.")
    return probe and probe.on_grid(ndim)


def _checked_valid(
    given: Array | None, shape: tuple[int, ...], time_axis: int | None
) -> Array | None:
    if given is None:
        return None
    valid = as_array(given)
    valid = valid if valid.dtype == bool else valid != 0
    if time_axis is not None and valid.shape == shape[:time_axis] + shape[time_axis + 1 :]:
        return np.broadcast_to(np.expand_dims(valid, time_axis), shape)
    if valid.shape != shape:
        raise InputError(f"valid has shape {valid.shape}, but the scan has shape {shape}.")
    return valid
