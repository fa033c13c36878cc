"""A scan whose pulse changes with depth, and its echo power with place, solved piece by piece."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.diagonal import Diagonal
from napari_bayes_us.reconstruction.local_power import local_power
from napari_bayes_us.reconstruction.model import Fields, Model, read
from napari_bayes_us.reconstruction.operators import depth_shares
from napari_bayes_us.reconstruction.posterior import Posterior


def posterior_of(model: Model, fields: Fields, effort: Effort, first_depth: int = 0) -> Posterior:
    return (Blended if model.zones or model.local_prior else Posterior)(
        model, fields, effort, first_depth
    )


class Blended(Posterior):
    """A linear blend of the posteriors of stationary models: by depth zone, and by echo power.

    That keeps the exact, fast solvers, and is close to the posterior of the varying model wherever
    that changes little within the filter's reach.
    """

    log_evidence = None

    def _blend(self, part: Callable[[Posterior, Box], np.ndarray], dtype: np.dtype) -> np.ndarray:
        """Pieces are set up afresh, one at a time, since together they outweigh the scan."""
        image = np.zeros(self.problem.basis.shape, dtype)
        for zone, rows, by_depth in self._zones():
            start = self.first_depth + (rows[-1].start or 0)
            posterior = Posterior(zone, read(self._fields, rows), self.problem.effort, start)
            for piece, share in self._by_power(posterior, rows):
                image[rows] += by_depth * share * part(piece, rows)
        return image

    def _zones(self) -> Iterator[tuple[Model, Box, np.ndarray]]:
        zones, axis = self.model.zones or {0.0: self.model}, self.model.depth_axis
        depths = [depth - self.first_depth for depth in zones]
        reaches = [zone.reach[axis] for zone in zones.values()]
        shares = depth_shares(depths, reaches, self.problem.basis, axis)
        return ((zone, *held) for zone, held in zip(zones.values(), shares, strict=True) if held)

    def _by_power(
        self, zone: Posterior, rows: Box
    ) -> Iterator[tuple[Posterior, np.ndarray | float]]:
        if zone.model.local_prior is None:
            yield zone, 1.0
            return
        problem = zone.problem
        if zone.model.solver_kind(problem) is Diagonal:
            transform = cache(partial(problem.basis.forward, problem.data))
            zone.problem = replace(problem, coefficients=transform)
        for prior, share in zone.model.local_prior.shares(self._power[rows]):
            yield zone.at_prior(prior), share

    @cached_property
    def _power(self) -> np.ndarray:
        assert self.model.local_prior is not None
        return local_power(self.problem, self.model.local_prior.window)

    @cached_property
    def mean(self) -> np.ndarray:
        return self._blend(lambda zone, _: zone.mean, self.model.dtype)

    @cached_property
    def residual(self) -> np.ndarray:
        return self._blend(lambda zone, _: zone.residual, self.model.dtype)

    @cached_property
    def _deviation(self) -> tuple[np.ndarray, float]:
        errors = []

        def part(zone: Posterior, rows: Box) -> np.ndarray:
            errors.append(zone.std_error)
            return zone.std

        return self._blend(part, self.problem.basis.real_dtype), max(errors)

    def draw(self, image: np.ndarray, noise: np.ndarray) -> np.ndarray:
        def part(zone: Posterior, rows: Box) -> np.ndarray:
            # Each zone removes its own carrier, so the draws agree where zones overlap.
            pair = (zone.model.to_domain(each[rows], zone.first_depth) for each in (image, noise))
            return zone.draw(*pair)

        return self._blend(part, self.model.dtype)
