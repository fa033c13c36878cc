"""The settings of a reconstruction."""

from dataclasses import dataclass
from math import isfinite
from numbers import Real

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.options import Options, option, shared


@dataclass(frozen=True)
class ReconstructOptions(Options):
    """Everything that `reconstruct` takes besides arrays."""

    prior: str | None = option(
        None, "Prior",
        "What tissue is expected to look like: identity is uncorrelated, gradient and markov are "
        "smooth, laplacian is smoother, flat expects nothing. Left out, it is identity for RF "
        "and IQ, and gradient otherwise.",
        words=("identity", "gradient", "laplacian", "markov", "flat"),
    )  # fmt: skip
    boundary: str = option(
        "reflect", "Edges", "Whether the tissue beyond an edge mirrors the scan or repeats it.",
        words=("reflect", "periodic"),
    )  # fmt: skip
    noise_variance: float | None = option(
        None, "Noise variance", "Higher values give a smoother image. Estimated when left out.",
        kind=float,
    )  # fmt: skip
    prior_variance: float | None = option(
        None, "Prior variance", "Higher values keep more detail. Estimated when left out.",
        kind=float,
    )  # fmt: skip
    tuning: str = option(
        "auto", "Tuning",
        "evidence takes the likeliest variances. auto does too, but where the scan clearly does "
        "not fit the prior, it takes those with the least estimated error.",
        words=("auto", "evidence"),
    )  # fmt: skip
    anchor: float | None = option(
        None, "Markov anchor",
        "How strongly the markov prior pulls to its mean: one over the square of the distance "
        "over which tissue stays alike. Left out, that distance is 32 voxels.",
        kind=float,
    )  # fmt: skip
    domain: str = option(
        "auto", "Domain",
        "log removes speckle from an envelope or display image; linear works on the values as "
        "they are. auto is log for those images unless a blur is given.",
        words=("auto", "linear", "log"),
    )  # fmt: skip
    frequency: float | None = option(
        None, "Frequency (MHz)",
        "The probe's centre frequency. With it, the blur comes from the probe settings.",
        kind=float, low=0.1, high=1000,
    )  # fmt: skip
    bandwidth: float = option(
        0.6, "Bandwidth", "The width of the echo's spectrum at −6 dB, over the centre frequency.",
        kind=float, low=0.05, high=2,
    )  # fmt: skip
    f_number: float = option(
        2.0, "F-number", "Focal depth over aperture width. Higher values mean a wider beam.",
        kind=float, low=0.3, high=50,
    )  # fmt: skip
    sound_speed: float = option(
        1540.0, "Sound speed (m/s)", "The speed of sound in the tissue.",
        kind=float, low=300, high=10_000,
    )  # fmt: skip
    zones: int | None = option(
        None, "Depth zones",
        "At how many depths the blur is estimated from the speckle of an RF or IQ scan. Left "
        "out, as many as the scan has speckle for, up to 8.",
        kind=int, low=1, high=32,
    )  # fmt: skip
    solver: str = option(
        "auto", "Solver", "auto picks the fastest exact method; cg forces conjugate gradients.",
        words=("auto", "cg"),
    )  # fmt: skip
    max_iterations: int = option(
        10_000, "Iteration cap", "An iterative solve that needs more steps than this is an error.",
        kind=int, low=1, high=1_000_000,
    )  # fmt: skip
    seed: int = shared("seed")
    workers: int | None = shared("workers")
    memory: str | None = shared("memory")

    def __post_init__(self) -> None:
        for name in ("noise_variance", "prior_variance", "anchor"):
            value = getattr(self, name)
            if isinstance(value, Real) and not (float(value) > 0 and isfinite(value)):
                raise InputError(
                    f"{name} must be positive and finite, not {value}. "
                    "Leave it out to have it chosen for you."
                )
        super().__post_init__()
