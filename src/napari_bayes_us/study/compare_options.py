"""The settings of a comparison of masks."""

from dataclasses import dataclass

from napari_bayes_us.core.options import Options, option


@dataclass(frozen=True)
class CompareOptions(Options):
    """Everything that `compare` takes besides masks."""

    label: int | None = option(
        None, "Label", "Which label of the first mask to compare. All of them when left out.",
        kind=int, low=1,
    )  # fmt: skip
    file_names: bool = option(
        False, "Name cases by file",
        "Name the cases of a study after their files in tables and plots. Those may name patients.",
        kind=bool,
    )  # fmt: skip
