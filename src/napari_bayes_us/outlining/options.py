"""The settings of `outline`."""

from dataclasses import dataclass

from napari_bayes_us.core.options import Options, option, shared


@dataclass(frozen=True)
class OutlineOptions(Options):
    contrast: str = option(
        "auto",
        "Lesion is",
        "With a box and no mark, whether the lesion is darker or brighter than what is around it.",
        words=("auto", "dark", "bright"),
    )
    refine: bool = option(
        True,
        "Refine when reopened",
        "Whether the image may move the edge of a starting mask. If not, only marks do.",
        kind=bool,
    )
    seed: int = shared("seed")
