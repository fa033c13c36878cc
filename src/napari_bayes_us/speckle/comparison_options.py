"""The settings of a comparison of laws."""

from dataclasses import dataclass

from napari_bayes_us.options import Options, option


@dataclass(frozen=True)
class LawsOptions(Options):
    """Everything that `compare_laws` takes besides arrays."""

    label: int | None = option(
        None, "Label", "Which label of the region to use. All of them when left out.",
        kind=int, low=1, advanced=False,
    )  # fmt: skip
    dynamic_range: float | None = option(
        None, "Dynamic range (dB)",
        "Decibels from black to white in a display image. Fitted when left out.",
        kind=float, low=10, high=150,
    )  # fmt: skip
