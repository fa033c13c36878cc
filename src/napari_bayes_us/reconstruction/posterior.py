"""The posterior of a scan, or of one tile, held in memory."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from math import prod

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.reconstruction.blocks import no_data, sampled_boxes
from napari_bayes_us.reconstruction.conjugate import Effort, inner
from napari_bayes_us.reconstruction.model import Fields, Model, read
from napari_bayes_us.reconstruction.noise import Noise
from napari_bayes_us.reconstruction.solver import Solver
from napari_bayes_us.reconstruction.tuning import Variances
from napari_bayes_us.speckle.envelope import analytic


class Posterior:
    """Each part is computed on first use, and given in the scan's own units."""

    def __init__(self, model: Model, fields: Fields, effort: Effort, first_depth: int = 0):
        self.model, self._fields, self.first_depth = model, fields, first_depth
        self.problem, self._centre = model.problem(fields, first_depth, effort)
        self.noise, self.prior = model.variances.noise or 1.0, model.variances.prior or 1.0
        self.view = fields.get("valid") if model.domain == "log" else None

    def at_prior(self, prior: float) -> "Posterior":
        """For the same data, under `model.at_prior`. Call it before any part is computed."""
        other = copy(self)
        other.model, other.prior = self.model.at_prior(prior), prior
        other.problem = replace(self.problem, noise=Noise(spectrum=other.model.noise_spectrum))
        return other

    @cached_property
    def solver(self) -> Solver:
        return self.model.solver_kind(self.problem)(self.problem)

    @property
    def weight(self) -> float:
        return self.noise / self.prior

    @property
    def empty(self) -> bool:
        return self.problem.observed is not None and not self.problem.observed.any()

    def fit(self) -> None:
        """Refuse a problem with no unique answer, and estimate the variances not given."""
        problem, variances = self.problem, self.model.variances
        if self.empty:
            raise no_data()
        if self.view is None:  # else a frame with no data is outside the view, and stays black
            self.solver.check()
        if problem.prior.name != "flat":
            if None in variances:
                self.noise, self.prior = self.solver.tuned(variances, self.model.options.seed)
                self.prior *= self.model.prior_factor
        elif variances.noise is None:
            seen = problem.data.size if problem.observed is None else int(problem.observed.sum())
            spare = seen - prod(problem.basis.shape)
            if spare <= 0:
                raise InputError(
                    "With the flat prior the image fits the data exactly, so the noise cannot be "
                    "separated from it. Give noise_variance."
                )
            residual = problem.residual(self._offset)
            self.noise = inner(residual, problem.weigh(residual)) / spare

    @cached_property
    def _offset(self) -> np.ndarray:
        """The mean less the prior mean, in the model's domain."""
        if self.empty:
            return np.zeros_like(self.problem.data)
        return self.solver.mean(self.problem.data, self.weight)

    def _image(self, offset: np.ndarray) -> np.ndarray:
        values = offset if self._centre is None else offset + self._centre
        if self.empty and self.model.prior.ignores_level:
            values = values + np.nan
        return self._blanked(self.model.from_domain(values, self.first_depth))

    def _blanked(self, image: np.ndarray) -> np.ndarray:
        return image if self.view is None else np.where(self.view, image, 0)

    @cached_property
    def mean(self) -> np.ndarray:
        return self._image(self._offset)

    @cached_property
    @serial_blas
    def _deviation(self) -> tuple[np.ndarray, float]:
        basis = self.problem.basis
        if self.empty and self.model.prior.ignores_level:
            return self._blanked(np.full(basis.shape, np.inf, basis.real_dtype)), 0.0
        wanted = ... if self.view is None else self.view
        variance, error = self.solver.variance(self.weight, self.model.options.seed, wanted)
        std = np.sqrt(np.maximum(variance, 0, out=variance), out=variance)
        std *= self.noise**0.5
        if self.model.log_floor is not None:
            std = std * self.mean
        std = std if std.shape == basis.shape else np.full(basis.shape, std)
        return self._blanked(std), error

    @property
    def std(self) -> np.ndarray:
        return self._deviation[0]

    @property
    def std_error(self) -> float:
        return self._deviation[1]

    @cached_property
    def residual(self) -> np.ndarray:
        return self.model.modulated(self.problem.residual(self._offset), self.first_depth, 1)

    @cached_property
    def log_evidence(self) -> float | None:
        if self.model.prior.name == "flat":
            return None
        return self.solver.log_evidence(self.noise, self.prior)

    def draw(self, image: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The posterior draw that these white values give."""
        if self.empty and self.model.prior.ignores_level:
            return self.mean
        error = self.solver.error_for(image, noise, self.weight)
        return self._image(self._offset + self.noise**0.5 * error)

    @serial_blas
    def sample(self, count: int, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        draws = np.empty((count, *self.mean.shape), self.mean.dtype)
        for index in range(count):
            draws[index] = self.draw(*self.solver.white_pair(rng))
        return draws

    @cached_property
    def point_response(self) -> np.ndarray:
        model = replace(self.model, variances=Variances(self.noise, self.prior))
        return point_response(model, self._fields, self.problem.effort)


def point_response(model: Model, fields: Fields, effort: Effort) -> np.ndarray:
    """How the mean responds to a point at the scan's centre; for RF, the analytic signal."""
    first_depth = 0
    if model.local:
        [box] = sampled_boxes(model, most=1)
        fields, first_depth = read(fields, box), box[model.depth_axis].start
        fields.pop("valid", None)  # the response inside the field of view is the one of interest
        if not np.isfinite(fields["data"]).any():
            fields["data"] = np.ones(fields["data"].shape, model.dtype)
    posterior = Posterior(model, fields, effort, first_depth)
    problem = posterior.problem
    point = np.zeros(problem.basis.shape, model.dtype)
    centre = np.array(point.shape) // 2
    if model.local and problem.observed is not None and not problem.observed[tuple(centre)]:
        seen = np.argwhere(problem.observed)
        centre = seen[np.abs(seen - centre).sum(axis=1).argmin()]
    point[tuple(centre)] = 1
    data = problem.masked(problem.operator.forward(point))
    response = posterior.solver.mean(data, posterior.weight)
    return analytic(response, model.depth_axis) if model.signal == "rf" else response
