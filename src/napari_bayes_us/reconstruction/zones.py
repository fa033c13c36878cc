"""A scan whose pulse and noise change with depth, solved zone by zone."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.model import Fields, Model, read
from napari_bayes_us.reconstruction.operators import depth_shares
from napari_bayes_us.reconstruction.posterior import Posterior


def posterior_of(model: Model, fields: Fields, effort: Effort, first_depth: int = 0) -> Posterior:
    return (Zoned if model.zones else Posterior)(model, fields, effort, first_depth)


class Zoned(Posterior):
    """Each zone is a stationary problem, and neighbouring zones' answers are blended linearly.

    That keeps the exact, fast solvers, and lets the uncertainty follow the gain.
    """

    log_evidence = None

    def _blend(self, part: Callable[[Posterior, Box], np.ndarray], dtype: np.dtype) -> np.ndarray:
        """Zones are set up afresh, one at a time, since together they outweigh the scan."""
        model, image = self.model, np.zeros(self.problem.basis.shape, dtype)
        depths = [depth - self.first_depth for depth in model.zones]
        reaches = [zone.reach[model.depth_axis] for zone in model.zones.values()]
        shares = depth_shares(depths, reaches, self.problem.basis, model.depth_axis)
        for zone, held in zip(model.zones.values(), shares, strict=True):
            if held is not None:
                rows, share = held
                start = self.first_depth + (rows[-1].start or 0)
                posterior = Posterior(zone, read(self._fields, rows), self.problem.effort, start)
                image[rows] += share * part(posterior, rows)
        return image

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
