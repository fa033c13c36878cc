"""The settings of `outline`."""

from dataclasses import dataclass

from napari_bayes_us.options import Options, option, shared


@dataclass(frozen=True)
class OutlineOptions(Options):
    contrast: str = option(
        "auto",
        "Lesion is",
        "Whether the lesion is darker or brighter than the tissue around it.",
        words=("auto", "dark", "bright"),
    )
    seed: int = shared("seed")
