"""What the solvers for problems that no transform diagonalises have in common."""

from abc import abstractmethod
from math import ceil

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.reconstruction.conjugate import inner
from napari_bayes_us.reconstruction.diagonal import Diagonal, squared
from napari_bayes_us.reconstruction.noise import white
from napari_bayes_us.reconstruction.problem import Problem
from napari_bayes_us.reconstruction.solver import NULL, Solver, Voxels, shared_null_space
from napari_bayes_us.reconstruction.tuning import Modes, Moments, Variances, inseparable, tune

STD_ERROR = 0.06  # draws are added until the standard deviations are typically this close
FEWEST_DRAWS, MOST_DRAWS = 8, 160
SMALL = 10_000  # voxels, up to which the last digits of float64 cost little
DATA = -1  # its key among the probes' last solutions, from which the next solves start
PROBED_FREEDOM = 8000  # probes × degrees of freedom; gives the trace to 1.6% or better


class Iterative(Solver):
    """Solves by conjugate gradients, helped throughout by the nearest diagonal problem."""

    name = "cg"

    def __init__(self, problem: Problem):
        super().__init__(problem)
        self.near = Diagonal(self._nearest())
        single = problem.basis.real_dtype == np.float32
        self.tolerance = 2e-6 if single else 1e-11 if problem.data.size <= SMALL else 1e-8
        self._starts: dict[int, np.ndarray] = {}
        self._probes = 0

    @abstractmethod
    def _nearest(self) -> Problem: ...

    @abstractmethod
    def solve(
        self, data: np.ndarray, weight: float, tolerance: float, start: np.ndarray | None = None
    ) -> np.ndarray: ...

    def mean(self, data: np.ndarray, weight: float) -> np.ndarray:
        start, self._starts = self._starts.get(DATA), {}
        return self.solve(data, weight, self.tolerance, start)

    def check(self) -> None:
        problem, basis = self.problem, self.problem.basis
        if not problem.prior.free_directions(basis.shape):
            return
        probe = white(np.random.default_rng(0), basis.shape, basis.dtype)
        seen = problem.masked(problem.operator.forward(probe))
        if problem.prior.name == "flat":
            count = seen.size if problem.observed is None else problem.observed.sum()
            unique = count >= probe.size
            unique = unique and np.abs(self.solve(seen, 0, self.tolerance) - probe).max() < 0.02
        else:
            level = np.abs(problem.masked(problem.operator.forward(np.ones_like(probe))))
            by_frame = level.shape == probe.shape
            in_space = tuple(np.flatnonzero(problem.prior.couplings)) if by_frame else None
            unique = level.max(in_space).min() > NULL * np.abs(seen).max()
        if not unique:
            raise shared_null_space(problem.prior.name)

    def modes(self) -> Modes:
        return self.near.modes()

    def search_range(self, given: Variances) -> tuple[float, tuple[float, float]]:
        """Where the search for λ starts, and its bounds: below them no solve would converge."""
        strongest = self.near.spectrum(lambda hh, n, np_: hh).max()
        typical = float(strongest / self.near.spectrum(lambda hh, n, np_: np_).mean())
        try:
            noise, prior = self.modes().tuned(given)
        except InputError:  # the nearest problem may be blind where this one is not
            noise, prior = typical, 1.0
        start = min(max(noise / prior, 1e-3 * typical), 1e3 * typical)
        return start, (1e-5 * typical, 1e8 * typical)

    def tuned(self, given: Variances, seed: int) -> tuple[float, float]:
        start, bounds = self.search_range(given)
        if given == (None, None):
            probe = self._probe(seed, 0)
            self._starts[0] = self.solve(probe, start, 1e-3)
            echo = self._echo(self._starts[0])
            shrinkage = inner(probe, echo) / inner(probe, probe)
            echo = echo - shrinkage * probe  # nothing is left if all modes shrink alike
            if inner(echo, echo) <= (1e-4 * shrinkage * (1 - shrinkage)) ** 2 * echo.size + 1e-12:
                raise inseparable()
        return tune(lambda weight: self.moments(weight, seed), given, start, bounds, 0.01)

    def _probe(self, seed: int, index: int) -> np.ndarray:
        data = self.problem.data
        signs = np.random.default_rng([seed, index]).integers(0, 2, data.shape, np.int8) * 2 - 1
        return self.problem.masked(signs.astype(data.dtype))

    def _echo(self, mean: np.ndarray) -> np.ndarray:
        return self.problem.masked(self.problem.operator.forward(mean))

    def moments(self, weight: float, seed: int, core: Voxels = ...) -> Moments:
        """The E step, with the trace from random probes that stay the same between calls."""
        traces: list[float] = []
        while len(traces) < max(self._probes, 1):
            index = len(traces)
            probe = self._probe(seed, index)
            self._starts[index] = self.solve(probe, weight, 1e-3, self._starts.get(index))
            traces.append(inner(probe[core], self._echo(self._starts[index])[core]))
            if not self._probes:
                affordable = max(1, min(16, (1 << 18) // probe.size))
                self._probes = min(ceil(PROBED_FREEDOM / max(traces[0], 1)), affordable)
        self._starts[DATA] = self.solve(self.problem.data, weight, 1e-5, self._starts.get(DATA))
        return self.moments_of(self._starts[DATA], float(np.mean(traces)), core)

    def variance(
        self, weight: float, seed: int = 0, wanted: Voxels = ...
    ) -> tuple[np.ndarray, float]:
        """Regress posterior draws on those of the nearest problem, whose variance is known.

        Both use the same random numbers, so far from gaps and edges the estimate is exact.
        """
        rng, basis = np.random.default_rng(seed), self.problem.basis
        with np.errstate(divide="ignore", invalid="ignore"):
            exact = self.near.variance(weight)[0]
        controlled = bool(np.isfinite(exact).all())  # else the nearest problem is singular
        exact = exact if controlled else np.ones((), basis.real_dtype)
        own, theirs = np.zeros((2, *basis.shape), basis.real_dtype)
        shared = np.zeros(basis.shape, basis.dtype)
        parts = 2 if basis.dtype.kind == "c" else 1
        for draws in range(1, MOST_DRAWS + 1):
            image, noise = self.white_pair(rng)
            draw = self.error_for(image, noise, weight)
            if noise.shape != image.shape:
                noise = white(rng, basis.shape, basis.dtype)
            control = self.near.error_for(image, noise, weight) if controlled else noise
            own += squared(draw)
            theirs += squared(control)
            shared += draw * control.conj()
            if draws >= FEWEST_DRAWS:
                explained = squared(np.abs(shared) / np.sqrt(theirs))
                unexplained = max(1 - float(np.mean((explained / own)[wanted] ** 2)), 0)
                error = (unexplained / (2 * parts * (draws - 2))) ** 0.5
                if error <= STD_ERROR * min(1, (draws / 16) ** 2):  # few draws only if nearly exact
                    break
        return explained / theirs * exact + np.maximum(own - explained, 0) / draws, error
