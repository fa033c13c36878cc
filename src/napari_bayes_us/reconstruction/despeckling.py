"""The default model of an envelope or display image: log amplitude, with speckle as noise.

Log speckle is not Gaussian, and its spectrum is estimated, so the posterior is an approximation.
"""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import fft
from scipy.special import spence

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.reconstruction import psf
from napari_bayes_us.reconstruction.blocks import block_modes, block_problems, usable_blocks
from napari_bayes_us.reconstruction.calibration import DESPECKLING
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.model import Fields, Model
from napari_bayes_us.reconstruction.resolution import widths
from napari_bayes_us.reconstruction.tuning import Modes, Variances
from napari_bayes_us.speckle.echoes import speckle_size


def speckle_spectrum(sizes: tuple[float, ...]) -> np.ndarray:
    """The spectrum of the log amplitude of speckle with grains this wide, for a variance of 1.

    Its covariance is the dilogarithm of the intensity's correlation, taken here as Gaussian.
    """
    counts = [1 if size <= 1 else fft.next_fast_len(max(32, int(12 * size))) for size in sizes]
    pairs = zip(counts, sizes, strict=True)
    profiles = [0.5 ** ((2 * fft.fftfreq(n, 1 / n) / size) ** 2) for n, size in pairs]
    correlation = reduce(np.multiply.outer, profiles)
    covariance, near = np.zeros_like(correlation), correlation > 1e-8
    covariance[near] = spence(1 - correlation[near]) / spence(0)
    return fft.fftn(covariance).real


def despeckling(
    model: Model, scan: Scan, fields: Fields, sizes: tuple[float, ...], effort: Effort
) -> Model:
    """`model` in the log domain, with speckle grains of these sizes as its noise."""
    model = replace(model, domain="log")
    if scan.spacing is None:  # grains are far nearer to round than a sweep's voxels are
        pairs = zip(model.prior.couplings, sizes, strict=True)
        couplings = tuple(float(coupling * (size / max(sizes)) ** 2) for coupling, size in pairs)
        model = replace(model, prior=replace(model.prior, couplings=couplings))
    if scan.signal != "display":
        samples = (block["data"] for _, block in usable_blocks(model, fields))
        faintest = min(np.where(sample > 0, sample, np.inf).min() for sample in samples)
        model = replace(model, log_floor=float(faintest) if faintest < np.inf else 1e-30)
    if not model.prior.ignores_level and "prior_mean" not in fields:
        sums = [
            (block.data.sum(), block.data.size if block.observed is None else block.observed.sum())
            for block in block_problems(model, fields, effort)
        ]
        model = replace(model, level=float(np.divide(*np.sum(sums, axis=0))))
    if model.noise_spectrum is not None or "noise_variances" in fields or not model.local:
        return model
    spectrum = speckle_spectrum(sizes)
    peak = spectrum.max()
    variances = model.variances
    if None in variances and model.prior.name != "flat":
        # Scanners filter the finest grain at will, so only the main lobe is evidence.
        exact = replace(model, noise_spectrum=np.maximum(spectrum, 1e-3 * peak))
        blocks = block_problems(exact, fields, effort)
        modes = Modes.joined([block_modes(block, DESPECKLING.main_lobe * peak) for block in blocks])
        variances = Variances(*modes.tuned(variances))
        # Rough anatomy can lead the evidence to deny that there is any speckle.
        finest = np.argsort(modes.gain)
        finest = finest[np.cumsum(modes.count[finest]) <= modes.count.sum() / 2]
        least = modes.power[finest].sum() / max(modes.count[finest].sum(), 1)
        shown = scan.signal == "display"
        least *= DESPECKLING.least_shown_speckle if shown else DESPECKLING.least_speckle
        if model.variances.noise is None and (variances.noise or 0) < least:
            variances = Variances(*modes.tuned(model.variances._replace(noise=float(least))))
    return replace(
        model, variances=variances, noise_spectrum=np.hypot(spectrum, DESPECKLING.floor * peak)
    )


def grain_sizes(scan: Scan, model: Model, wire: Box | None) -> tuple[float, ...]:
    """The width of the speckle in voxels, which is also that of the PSF's envelope."""
    if wire is not None:
        return widths(psf.wire_psf(scan, wire))
    if model.options.frequency is not None:
        return widths(psf.probe_psf(scan, model.options))
    widest = DESPECKLING.widest_shown if scan.signal == "display" else np.inf
    return tuple(min(size, widest) for size in speckle_size(scan))
