"""A scan whose pulse and noise change with depth, solved zone by zone."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.model import Fields, Model, read
from napari_bayes_us.reconstruction.operators import depth_shares
from napari_bayes_us.reconstruction.posterior import Posterior
from napari_bayes_us.reconstruction.windows import Box


def posterior_of(model: Model, fields: Fields, effort: Effort, first_depth: int = 0) -> Posterior:
    return (Zoned if model.zones else Posterior)(model, fields, effort, first_depth)


class Zoned(Posterior):
    """Each zone is a stationary problem, and neighbouring zones' answers are blended linearly.

    That keeps the exact, fast solvers, and lets the uncertainty follow the gain.
    """

    log_evidence = None

    def __init__(self, model: Model, fields: Fields, effort: Effort, first_depth: int = 0):
        super().__init__(model, fields, effort, first_depth)
        self._zones = []
        depths = [depth - first_depth for depth in model.zones]
        reaches = [zone.reach[model.depth_axis] for zone in model.zones.values()]
        shares = depth_shares(depths, reaches, self.problem.basis, model.depth_axis)
        for zone, held in zip(model.zones.values(), shares, strict=True):
            if held is not None:
                rows, share = held
                start = first_depth + (rows[-1].start or 0)
                self._zones.append(
                    (rows, share, Posterior(zone, read(fields, rows), effort, start))
                )

    def _blend(self, part: Callable[[Posterior, Box], np.ndarray], dtype: np.dtype) -> np.ndarray:
        image = np.zeros(self.problem.basis.shape, dtype)
        for rows, share, zone in self._zones:
            image[rows] += share * part(zone, rows)
        return image

    @cached_property
    def mean(self) -> np.ndarray:
        return self._blend(lambda zone, _: zone.mean, self.model.dtype)

    @cached_property
    def residual(self) -> np.ndarray:
        return self._blend(lambda zone, _: zone.residual, self.model.dtype)

    @cached_property
    def _deviation(self) -> tuple[np.ndarray, float]:
        std = self._blend(lambda zone, _: zone.std, self.problem.basis.real_dtype)
        return std, max(zone.std_error for *_, zone in self._zones)

    def draw(self, image: np.ndarray, noise: np.ndarray) -> np.ndarray:
        def part(zone: Posterior, rows: Box) -> np.ndarray:
            # Each zone removes its own carrier, so the draws agree where zones overlap.
            pair = (zone.model.to_domain(each[rows], zone.first_depth) for each in (image, noise))
            return zone.draw(*pair)

        return self._blend(part, self.model.dtype)
