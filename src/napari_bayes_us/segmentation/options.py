"""The settings of a segmentation."""

import math
from dataclasses import dataclass

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.options import Options, option, shared
from napari_bayes_us.potts import LARGEST_BETA

MOST_CLASSES = 16


@dataclass(frozen=True)
class SegmentOptions(Options):
    """Everything that `segment` and `sample` take besides arrays."""

    classes: int | str = option(
        3, "Tissues", "How many kinds of tissue to tell apart, or auto to let the scan decide.",
        kind=int, low=2, high=MOST_CLASSES, words=("auto",), advanced=False,
    )  # fmt: skip
    beta: float | str = option(
        "estimate", "Smoothness β", "Higher values give larger regions with smoother outlines.",
        kind=float, high=10, words=("estimate",), advanced=False,
    )  # fmt: skip
    speckle: str = option(
        "auto", "Speckle",
        "auto allows for the size of the speckle grains and for dimming with depth; "
        "independent takes every voxel as separate evidence.",
        words=("auto", "independent"),
    )  # fmt: skip
    law: str = option(
        "alpha-rayleigh", "Echo law", "The distribution of echo amplitude within one tissue.",
        words=(
            "alpha-rayleigh", "rayleigh", "nakagami", "weibull", "generalised-gamma", "homodyned-k",
        ),
    )  # fmt: skip
    dynamic_range: float | None = shared("dynamic_range")
    beta_method: str = option(
        "abc", "β method", "How smoothness is estimated: abc is the likelihood-free move.",
        words=("abc", "exchange", "pseudolikelihood"),
    )  # fmt: skip
    beta_start: float | None = option(
        None, "β start", "Where the estimate of smoothness starts. Fitted when left out.",
        kind=float, high=LARGEST_BETA,
    )  # fmt: skip
    iterations: int | None = option(
        None, "Iterations",
        "Run exactly this many iterations, burn-in included. Left out, the run ends once "
        "it has converged.",
        kind=int, low=1, high=1_000_000,
    )  # fmt: skip
    burn_in: int | None = option(
        None, "Burn-in", "Early iterations that are discarded while the labels settle.",
        kind=int, high=1_000_000,
    )  # fmt: skip
    max_iterations: int | None = option(
        None, "Iteration cap",
        "A run that has not converged ends here, and says so. Left out, it is 1000, or 3000 "
        "for a small scan that is labelled voxel by voxel.",
        kind=int, low=10, high=1_000_000,
    )  # fmt: skip
    chains: int = option(
        4, "Chains", "Separate runs from different starts, which check each other.",
        kind=int, low=1, high=32,
    )  # fmt: skip
    seed: int = shared("seed")
    workers: int | None = shared("workers")
    memory: str | None = shared("memory")
    checkpoint: str | None = option(
        None, "Checkpoint folder",
        "Progress is saved here, and an interrupted run resumes from it.", kind=str,
    )  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        name = "iterations" if self.iterations else "max_iterations"
        if self.burn_in is not None and self.burn_in >= (getattr(self, name) or math.inf):
            raise InputError(
                f"burn_in ({self.burn_in}) leaves no samples. "
                f"Make it less than {name} ({getattr(self, name)})."
            )
