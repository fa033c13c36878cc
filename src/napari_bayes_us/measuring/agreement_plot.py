"""Bland and Altman's plot of two readers' sizes."""

import numpy as np
from matplotlib.figure import Figure

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import PALETTE
from napari_bayes_us.measuring.agreement import StudyComparison

MOST_PANELS = 6


def draw_agreement(study: StudyComparison, figure: Figure | None = None) -> Figure:
    """Draw each case's difference in size against its mean, with the bias and its limits.

    There is one panel for each of the six labels that most cases have. Cases beyond the limits of
    agreement are named.

    Args:
        study: From `compare`.
        figure: Cleared and drawn on. By default a new figure.
    """
    summaries = sorted((x for x in study.summaries if x.cases), key=lambda x: -len(x.cases))
    if not (summaries := summaries[:MOST_PANELS]):
        raise InputError("No label was drawn by both readers, so there is nothing to plot.")
    figure = figure or Figure(figsize=(6, 3.4 * len(summaries)))
    figure.clear()
    figure.set_layout_engine("constrained")
    for axes, summary in zip(np.ravel(figure.subplots(len(summaries))), summaries, strict=True):
        bias, sizes = summary.bias, summary.sizes
        means, differences = sizes.mean(axis=1), sizes[:, 1] - sizes[:, 0]
        axes.scatter(means, differences, s=14, color=PALETTE[0], zorder=2)
        axes.axhline(bias.value, color="grey")
        if bias.low is not None and bias.high is not None:
            for limit in (bias.low, bias.high):
                axes.axhline(limit, color="grey", linestyle="--")
            for case, x, y in zip(summary.cases, means, differences, strict=True):
                if not bias.low <= y <= bias.high:
                    axes.annotate(f" {case.id}", (x, y), color="grey", size="x-small")
        axes.margins(0.12)
        axes.set_title(f"{summary.name}: ICC {summary.icc}", size="medium", parse_math=False)
        axes.set(xlabel=f"Mean size ({bias.unit})", ylabel=f"Second less first ({bias.unit})")
    return figure
