"""The fitted laws over the histogram of a region."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from napari_bayes_us.core.names import figure_title
from napari_bayes_us.speckle.comparison import TITLES, LawComparison

# Told apart by dashes too, because the fits often coincide.
STYLES = {
    "alpha-rayleigh": ("#e6550d", "-"),
    "rayleigh": ("#56b4e9", ":"),
    "nakagami": ("#009e73", "--"),
    "weibull": ("#cc79a7", "-."),
    "generalised-gamma": ("#b8a000", (0, (6, 2))),
    "homodyned-k": ("#9467bd", (0, (4, 1, 1, 1, 1, 1))),
}


class _Plot(Figure):
    """Saved as a PNG, it is marked like the command's plot, which may then replace it."""

    def savefig(self, fname: Any, **keywords: Any) -> None:
        if str(fname).lower().endswith(".png"):
            keywords.setdefault("metadata", {"Title": figure_title("plot")})
        super().savefig(fname, **keywords)


def draw_laws(comparison: LawComparison, figure: Figure | None = None) -> Figure:
    """Draw the histogram under the fitted laws, and its tail on logarithmic axes.

    Args:
        comparison: From `compare_laws`.
        figure: Cleared and drawn on; the two plots are stacked unless it is wide. Colours of text
            and frames follow matplotlib's settings. By default a new figure.

    Returns:
        The figure.
    """
    figure = figure or _Plot(figsize=(9, 3.6))
    figure.clear()
    figure.set_layout_engine("constrained")
    wide = figure.get_figwidth() > 1.5 * figure.get_figheight()
    body, tail = figure.subplots(*((1, 2) if wide else (2, 1)))
    for axes, bins in ((body, 120), (tail, 40)):
        edges, observed, fitted = comparison.densities(bins)
        axes.stairs(observed, edges, fill=True, color="grey", alpha=0.4, label="Observed")
        for law, density in fitted.items():
            colour, dashes = STYLES[law]
            middles = (edges[:-1] + edges[1:]) / 2
            axes.plot(middles, density, color=colour, linestyle=dashes, label=TITLES[law])
        axes.set(xlabel="Echo amplitude", ylabel="Density")
    median, end = (np.exp(comparison.histogram.quantile(share)) for share in (0.5, 0.99))
    body.set(xlim=(0, min(1.3 * end, 6 * median)), ylim=(0, None))
    body.legend(frameon=False, fontsize="small")
    seen = observed[observed > 0]
    tail.set(xscale="log", yscale="log", ylim=(seen.min() / 4, 3 * seen.max()))
    tail.set(xlim=(min(median, edges[-1]) / 2, edges[-1]), ylabel="Density in the tail")
    tail.tick_params(which="minor", labelbottom=False, labelleft=False)
    return figure
