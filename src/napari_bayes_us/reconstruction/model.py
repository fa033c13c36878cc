"""A scan's model, which turns any box of its voxels into a linear-Gaussian problem."""

from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from napari_bayes_us.core.boxes import Box, Shape, on_axis
from napari_bayes_us.core.cluster import computed
from napari_bayes_us.core.scan import Array, is_lazy
from napari_bayes_us.reconstruction.basis import Basis
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.dense import MOST_DENSE, Dense
from napari_bayes_us.reconstruction.diagonal import Diagonal
from napari_bayes_us.reconstruction.gaps import Gaps
from napari_bayes_us.reconstruction.general import General
from napari_bayes_us.reconstruction.local_power import LocalPrior
from napari_bayes_us.reconstruction.noise import Noise
from napari_bayes_us.reconstruction.operators import (
    AnyMatrix,
    Blur,
    DepthBlur,
    Identity,
    Matrix,
    Operator,
)
from napari_bayes_us.reconstruction.options import ReconstructOptions
from napari_bayes_us.reconstruction.priors import Prior
from napari_bayes_us.reconstruction.problem import Problem
from napari_bayes_us.reconstruction.solver import Solver
from napari_bayes_us.reconstruction.tuning import Variances

# What varies from voxel to voxel: "data", and perhaps "valid", "noise_variances" and "prior_mean".
Fields = dict[str, Array]


def read(fields: Fields, box: Box) -> Fields:
    """That box of each field, in memory."""
    parts = computed(*(backing_store(array)[box] for array in fields.values()))
    return dict(zip(fields, parts, strict=True))


def backing_store(array: Array) -> Array:
    """The store that a Dask array merely wraps, if any: it reads a box without whole chunks."""
    return array.dask.get(f"original-{array.name}", array) if is_lazy(array) else array


@dataclass(frozen=True, eq=False)
class Model:
    """All that is the same for every voxel. It is small enough to send to a cluster's workers.

    Attributes:
        shape: The whole image's.
        variances: σ² and τ², where they are known.
        kernels: The PSF by the depth index at which it holds; empty for no blur.
        matrix: Applied after the blur.
        domain: "linear" or "log".
        log_floor: For an envelope in the log domain, the amplitude that zeros are raised to.
        level: The prior mean where none is given, in the domain's units.
        carrier: Cycles per voxel of depth that are taken out of IQ data, and put back afterwards.
        prior_factor: Multiplies τ² after EM has estimated it; see `misfit`.
        local_prior: How τ² follows the echo power. `variances` then hold its mean.
        zones: Models that hold around these depth indices. This one is then the middle zone's.
    """

    shape: Shape
    dtype: np.dtype
    signal: str
    depth_axis: int
    options: ReconstructOptions
    prior: Prior
    variances: Variances
    kernels: dict[float, np.ndarray] = field(default_factory=dict)
    matrix: AnyMatrix | None = None
    noise_spectrum: np.ndarray | None = None
    noise_covariance: np.ndarray | None = None
    domain: str = "linear"
    log_floor: float | None = None
    level: float = 0.0
    carrier: float = 0.0
    prior_factor: float = 1.0
    local_prior: LocalPrior | None = None
    zones: dict[float, "Model"] = field(default_factory=dict)

    @property
    def psf(self) -> np.ndarray | None:
        """The middle kernel, as it acts on the scan's own values."""
        if not self.kernels:
            return None
        kernel = self.kernels[sorted(self.kernels)[len(self.kernels) // 2]]
        return self.modulated(kernel, -(kernel.shape[self.depth_axis] // 2), 1)

    @property
    def reach(self) -> Shape:
        """The least that holds every kernel."""
        shapes = [kernel.shape for kernel in self.kernels.values()] or [(1,) * len(self.shape)]
        return tuple(map(int, np.max(shapes, axis=0)))

    @property
    def local(self) -> bool:
        """Whether a box of the scan makes a problem of its own."""
        return self.matrix is None and self.noise_covariance is None

    def is_tunable(self, fields: Fields) -> bool:
        """Whether the caller has left the noise's form, and the variances, to be chosen."""
        described = self.noise_spectrum is not None or "noise_variances" in fields or not self.local
        return not described and self.prior.name != "flat"

    def at_prior(self, prior: float) -> "Model":
        """The stationary model that holds where `local_prior` gives this τ²."""
        local, variances = self.local_prior, self.variances._replace(prior=prior)
        assert local is not None
        spectrum = local.noise_spectrum + min(1 / variances.weight, 1e12) * local.unexplained
        return replace(
            self, variances=variances, noise_spectrum=spectrum.astype(np.float32), local_prior=None
        )

    def modulated(self, values: np.ndarray, first_depth: int, sign: int) -> np.ndarray:
        if not self.carrier:
            return values
        depths = first_depth + np.arange(values.shape[self.depth_axis])
        wave = np.exp(sign * 2j * np.pi * self.carrier * depths)
        wave = wave.astype(np.result_type(values.dtype, np.complex64))
        return values * on_axis(wave, self.depth_axis, values.ndim)

    def to_domain(self, values: np.ndarray, first_depth: int) -> np.ndarray:
        values = np.asarray(values, self.dtype)
        if self.log_floor is not None:
            return np.log(np.maximum(values, self.log_floor))
        return self.modulated(values, first_depth, -1)

    def from_domain(self, values: np.ndarray, first_depth: int) -> np.ndarray:
        if self.log_floor is not None:
            return np.exp(values)
        return self.modulated(values, first_depth, 1)

    def problem(
        self, fields: Fields, first_depth: int, effort: Effort
    ) -> tuple[Problem, np.ndarray | None]:
        """The problem for a box that starts at that depth index, and its prior mean."""
        data = self.to_domain(fields["data"], first_depth)
        observed = fields.get("valid")
        with np.errstate(invalid="ignore", over="ignore"):
            suspect = fields["data"].dtype.kind in "fc" and not np.isfinite(fields["data"].sum())
        if suspect:
            finite = np.isfinite(fields["data"])
            observed = finite if observed is None else finite & observed
        shape = data.shape if self.matrix is None else self.shape
        basis = Basis(shape, self.dtype, self.options.boundary, effort.workers)
        operator = self._operator(basis, first_depth, data.shape)
        centre = np.full(shape, self.level, self.dtype) if self.level else None
        if "prior_mean" in fields:
            centre = self.to_domain(fields["prior_mean"], first_depth)
        if centre is not None:
            data = data - operator.forward(centre)
        if observed is None or observed.all():
            observed = None
        else:
            data = np.where(observed, data, 0)
        variances = fields.get("noise_variances")
        if variances is not None:
            variances = np.asarray(variances / self.variances.noise, basis.real_dtype)
        noise = Noise(variances, self.noise_spectrum, self.noise_covariance)
        return Problem(data, observed, basis, operator, noise, self.prior, effort), centre

    def _operator(self, basis: Basis, first_depth: int, data_shape: Shape) -> Operator:
        operator: Operator = Identity()
        if len(self.kernels) == 1:
            [kernel] = self.kernels.values()
            operator = operator if kernel.size == kernel.flat[0] == 1 else Blur(kernel, basis)
        elif self.kernels:
            kernels = {depth - first_depth: kernel for depth, kernel in self.kernels.items()}
            operator = DepthBlur(kernels, basis, self.depth_axis)
        return operator if self.matrix is None else Matrix(self.matrix, operator, basis, data_shape)

    def solver_kind(self, problem: Problem) -> type[Solver]:
        """The fastest solver that is exact for `problem`."""
        if self.options.solver == "cg":
            return General
        stationary = problem.operator.diagonal and problem.noise.stationary
        if stationary and problem.observed is None:
            return Diagonal
        if max(prod(self.shape), problem.data.size // 4) <= MOST_DENSE:
            return Dense
        return Gaps if stationary and problem.prior.name != "flat" else General
