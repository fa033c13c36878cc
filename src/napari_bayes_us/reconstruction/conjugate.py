"""Preconditioned conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.progress import Progress


class ConvergenceError(InputError):
    """An iterative solve did not reach its tolerance."""


@dataclass(frozen=True)
class Effort:
    """How hard a solver may work. `progress` is called at each step, and may raise to stop it."""

    workers: int = 1
    max_iterations: int = 10_000
    progress: Callable[[Progress], None] | None = None


def inner(a: np.ndarray, b: np.ndarray) -> float:
    """Re(aᴴ b), summed in pieces because a long float32 dot product loses its precision."""
    a, b, piece = a.ravel(), b.ravel(), 8192
    whole = len(a) // piece * piece
    head = np.vecdot(a[:whole].reshape(-1, piece), b[:whole].reshape(-1, piece))
    return float(head.real.sum(dtype=np.float64) + np.vdot(a[whole:], b[whole:]).real)


def conjugate_gradients(
    apply: Callable[[np.ndarray], np.ndarray],
    target: np.ndarray,
    precondition: Callable[[np.ndarray], np.ndarray],
    tolerance: float,
    effort: Effort,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Solve `apply(x) = target` for a Hermitian positive definite map.

    Unlike SciPy's, this stops on the preconditioned residual, which follows the error in x and
    not in the data.
    """
    scale = float(np.abs(target).max(initial=0))  # keeps squares within the range of float32
    solution = np.zeros_like(target)
    if scale == 0:
        return solution
    residual = target / scale
    direction = precondition(residual).copy()
    size = reference = inner(residual, direction)
    if start is not None:
        solution = start / scale
        residual -= apply(solution)
        direction = precondition(residual).copy()
        size = inner(residual, direction)
    for done in range(effort.max_iterations + 1):
        if abs(size) <= tolerance**2 * reference:
            solution *= scale
            return solution
        if effort.progress:
            effort.progress(Progress("Solving…", done))
        change = apply(direction)
        curvature = inner(direction, change)
        if done == effort.max_iterations or not curvature > 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * change
        guess = precondition(residual)
        previous, size = size, inner(residual, guess)
        direction *= size / previous
        direction += guess
    raise ConvergenceError(
        f"Conjugate gradients did not converge: after {done} steps the relative residual is "
        f"{abs(size / reference) ** 0.5:.1e}, not {tolerance:.0e}. Raise max_iterations, use "
        "float64, or give a larger noise_variance."
    )
