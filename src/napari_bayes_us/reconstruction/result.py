"""What a reconstruction returns."""

from dataclasses import asdict, dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.maps import Map
from napari_bayes_us.core.scan import Array, Scan, is_lazy
from napari_bayes_us.reconstruction import resolution
from napari_bayes_us.reconstruction.options import ReconstructOptions

if TYPE_CHECKING:
    from napari_bayes_us.reconstruction.posterior import Posterior
    from napari_bayes_us.reconstruction.tiles import TiledPosterior


def lazy_like(model: Array, image: Array) -> Array:
    """`image`, as a Dask array if `model` is one."""
    return import_module("dask.array").asarray(image, name=False) if is_lazy(model) else image


@dataclass(frozen=True, eq=False)
class _Stored:
    std: Array
    std_error: float
    residual: Array
    log_evidence: float | None
    point_response: np.ndarray

    def sample(self, count: int, seed: int) -> Array:
        raise InputError("A stored result cannot draw samples. Reconstruct the scan again.")


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A reconstructed scan with its posterior.

    Attributes:
        scan: The posterior mean with the input's signal kind and geometry, ready to segment.
        noise_variance: σ², given or estimated, in the units of `domain`.
        prior_variance: τ², likewise. None for the flat prior.
        prior: The prior's name, or "spectrum".
        domain: "linear" for the values as they are, or "log" for log amplitude.
        solver: "fft", "dct", "cg" or "dense".
        psf: The blur that was undone (the middle one, if it varies with depth), or None.
        options: The settings used.

    Examples:
        >>> import napari_bayes_us as bus
        >>> image = bus.reconstruct(bus.simulate_skin(shape=(60, 80))[0])
        >>> image.domain, image.sample(3).shape
        ('log', (3, 60, 80))
        >>> image.contrast_kept(0.1) < image.contrast_kept(0.5)
        True
    """

    kind: ClassVar[str] = "reconstruction"  # its name in a stored analysis

    scan: Scan
    noise_variance: float
    prior_variance: float | None
    prior: str
    domain: str
    solver: str
    psf: np.ndarray | None = field(repr=False)
    options: ReconstructOptions = field(repr=False)
    details: "Posterior | TiledPosterior | _Stored" = field(repr=False)  # made on first use

    @property
    def mean(self) -> Array:
        """The reconstructed image, in the input's units."""
        return self.scan.data

    @property
    def std(self) -> Array:
        """The posterior standard deviation of each voxel, in the input's units."""
        return lazy_like(self.mean, self.details.std)

    @property
    def std_map(self) -> Map:
        """`std` with its name, grid and unit."""
        return Map("std", self.std, self.scan, unit="scan units")

    @property
    def std_error(self) -> float:
        """The typical relative error of `std`: 0 where it is exact."""
        return self.details.std_error

    @property
    def residual(self) -> Array:
        """The data less what the mean predicts, in the units of `domain`; 0 where missing."""
        return lazy_like(self.mean, self.details.residual)

    @property
    def log_evidence(self) -> float | None:
        """The log density of the data under the model, or None without a closed form."""
        return self.details.log_evidence

    @property
    def boundary(self) -> str:
        return self.options.boundary

    @property
    def unit(self) -> str:
        """The unit of `resolution` and of a lesion's diameter."""
        return "pixels" if self.scan.spacing is None else "mm"

    @property
    def resolution(self) -> tuple[float, ...]:
        """How wide a point appears along each axis (full width at half maximum), in `unit`."""
        voxels = resolution.widths(self.details.point_response)
        return tuple(width * step for width, step in zip(voxels, self.scan.steps, strict=True))

    def contrast_kept(self, diameter: float) -> float:
        """The share of its contrast that a round lesion keeps, averaged over the lesion.

        Args:
            diameter: The lesion's diameter in `unit`.
        """
        if not diameter > 0:
            raise InputError(f"A lesion's diameter must be positive, not {diameter}.")
        response = self.details.point_response
        if self.scan.signal in ("rf", "iq"):  # echoes of unrelated scatterers add in power
            response = np.abs(response) ** 2
            response = response / (response.sum() or 1)
        return resolution.contrast_kept(response, diameter, self.scan.steps)

    def lesion_summary(self, diameter: float) -> str:
        """`contrast_kept` as a sentence."""
        kept = self.contrast_kept(diameter)
        return f"A lesion {diameter:g} {self.unit} wide keeps {kept:.0%} of its contrast."

    def sample(self, count: int = 1, seed: int = 0) -> Array:
        """Images drawn from the posterior, of shape (count, *shape)."""
        if count < 1:
            raise InputError(f"count must be at least 1, not {count}.")
        return self.details.sample(count, seed)

    def summary(self) -> str:
        """A few sentences on what was done and what it kept."""
        action = "Despeckled" if self.domain == "log" else "Denoised"
        action = action if self.psf is None else "Deconvolved"
        sizes = enumerate(self.resolution)
        widths = " × ".join(f"{width:.3g}" for axis, width in sizes if axis != self.scan.time_axis)
        variances = f"Noise variance {self.noise_variance:.3g}"
        if self.prior_variance is not None:
            variances += f", prior variance {self.prior_variance:.3g}"
        return (
            f"{action} with the {self.prior} prior ({self.solver.upper()} solver). {variances}. "
            f"A point appears {widths} {self.unit} wide."
        )

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Everything but `scan`, as named arrays and JSON-able values.

        "std" and "residual" are as large as the scan and may be Dask arrays; the rest are small.
        """
        arrays = {name: getattr(self.details, name) for name in _ARRAYS}
        values = {name: getattr(self, name) for name in (*_FIELDS, "std_error", "log_evidence")}
        if self.psf is not None:
            arrays["psf"] = self.psf
        return arrays, values | {"options": asdict(self.options)}

    @classmethod
    def restored(cls, scan: Scan, arrays: dict[str, Array], values: dict[str, Any]) -> Self:
        """The inverse of `stored`."""
        details = _Stored(
            arrays["std"],
            values["std_error"],
            arrays["residual"],
            values["log_evidence"],
            np.asarray(arrays["point_response"]),
        )
        options = {k: v for k, v in values["options"].items() if k in ReconstructOptions.specs()}
        return cls(
            scan,
            psf=np.asarray(arrays["psf"]) if "psf" in arrays else None,
            options=ReconstructOptions(**options),
            details=details,
            **{name: values[name] for name in _FIELDS},
        )


_ARRAYS = ("std", "residual", "point_response")
_FIELDS = ("noise_variance", "prior_variance", "prior", "domain", "solver")
