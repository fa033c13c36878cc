"""A segmentation in words and cells, for the command line and the docks alike."""

import numpy as np

from napari_bayes_us.segmentation.result import Segmentation

SYMBOLS = {"alpha": "α", "beta": "β", "gamma": "γ", "sigma": "σ", "omega": "Ω", "nu": "ν"}


def symbol(name: str) -> str:
    return SYMBOLS.get(name, name)


def table_cells(result: Segmentation) -> list[list[str]]:
    """A header, then for each class its share of the labelled voxels and its parameters."""
    names = [name for name, draws in result.draws.items() if draws.ndim == 3 and name != "size"]
    labelled = max(sum(result.voxels), 1)
    cells = [["Class", "Share", *(map(symbol, names) if names else ["Voxels"])]]
    for row, voxels in zip(result.table(), result.voxels, strict=True):
        estimates = [_estimate(float(row[name]), float(row[f"{name}_sd"])) for name in names]
        cells.append([str(row["class"]), f"{voxels / labelled:.1%}", *(estimates or [str(voxels)])])
    return cells


def _estimate(mean: float, deviation: float) -> str:
    """Both to the deviation's second digit, or to the mean's fifth if that comes first."""
    if not np.isfinite(mean):
        return "–"
    places = 1 - int(np.floor(np.log10(max(deviation, abs(mean) / 1000) or 1)))
    if places > 6:
        return f"{mean:.4g} ± {deviation:.2g}"
    return " ± ".join(f"{round(each, places):.{max(places, 0)}f}" for each in (mean, deviation))


def findings(result: Segmentation) -> list[str]:
    """One line for each thing that the run fitted to the scan as a whole."""
    lines = []
    if result.options.speckle == "auto":
        lines += [_speckle_line(result), _gain_line(result)]
    if result.dynamic_range is not None:
        origin = "fitted" if result.options.dynamic_range is None else "given"
        lines.append(f"Dynamic range: {result.dynamic_range:.0f} dB ({origin})")
    if result.class_evidence:
        each = (f"{k}: {score:.0f}" for k, score in sorted(result.class_evidence.items()))
        lines.append(f"Log evidence by number of classes: {' | '.join(each)}")
    return lines


def _speckle_line(result: Segmentation) -> str:
    widths, spacing = result.speckle_size, result.scan.spacing
    line = f"Speckle size: {' × '.join(f'{width:.1f}' for width in widths)} voxels"
    if spacing is None:
        return line
    sizes = (f"{width * step:.2g}" for width, step in zip(widths, spacing, strict=True) if step)
    return f"{line} ({' × '.join(sizes)} mm)"


def _gain_line(result: Segmentation) -> str:
    gain = result.gain_db
    change, span = gain[-1] - gain[0], np.ptp(gain)
    line = f"Depth gain: {round(float(change), 1) + 0:+.1f} dB from top to bottom"
    return line if span < abs(change) + 0.5 else f"{line}, {span:.1f} dB between its extremes"


def report(result: Segmentation) -> str:
    """Everything above as plain text."""
    cells = table_cells(result)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join([result.summary(), *findings(result), *rows])
