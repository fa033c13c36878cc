"""The settings of a comparison of laws."""

from dataclasses import dataclass

from napari_bayes_us.core.options import Options, option, shared


@dataclass(frozen=True)
class LawsOptions(Options):
    """Everything that `compare_laws` takes besides arrays."""

    label: int | None = option(
        None, "Label", "Which label of the region to use. All of them when left out.",
        kind=int, low=1, advanced=False,
    )  # fmt: skip
    dynamic_range: float | None = shared("dynamic_range")
