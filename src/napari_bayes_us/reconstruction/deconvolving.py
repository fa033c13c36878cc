"""The default model of an RF or IQ scan: its blur, and the noise that goes with it.

These are empirical steps. The posterior then takes what they estimate as known.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import fft

from napari_bayes_us.core.boxes import Box, along
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.reconstruction import blind, psf
from napari_bayes_us.reconstruction.blocks import MOST_BLOCKS, block_modes, block_problems, tapered
from napari_bayes_us.reconstruction.calibration import DECONVOLUTION
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.local_power import LocalPrior, incoherent_power
from napari_bayes_us.reconstruction.model import Fields, Model
from napari_bayes_us.reconstruction.tuning import Modes, Variances

MOST_SIGNAL = 1e8  # τ² over σ², as in a simulation without noise


def deconvolving(
    model: Model, scan: Scan, fields: Fields, wire: Box | None, effort: Effort
) -> Model:
    """`model` with the blur of an RF or IQ scan, the noise that goes with it, and the variances."""
    if wire is None and model.options.frequency is None:
        return _blind(model, scan, fields, effort)
    # At baseband a pulse is symmetric, and so mirrors correctly at the edges.
    model = replace(model, carrier=blind.speckle_psf(scan)[1] if scan.signal == "iq" else 0.0)
    if wire is None:
        kernel, faintest = psf.probe_psf(scan, model.options), DECONVOLUTION.faintest
    else:
        kernel = psf.wire_psf(scan, wire)
        kernel = model.modulated(kernel, -(kernel.shape[scan.depth_axis] // 2), -1)
        faintest = max(
            3 * DECONVOLUTION.faintest, 3 * float(np.quantile(psf.magnitude(kernel), 0.2))
        )
    return _with_noise(replace(model, kernels={0.0: kernel}), fields, effort, faintest=faintest)


def _blind(model: Model, scan: Scan, fields: Fields, effort: Effort) -> Model:
    """The blur comes from the speckle, zone by zone, as attenuation lowers the pulse's band."""
    axis, count = scan.depth_axis, model.options.zones
    if not model.is_tunable(fields):
        count = 1
    kernel, carrier = blind.speckle_psf(scan)
    overall = replace(model, kernels={0.0: kernel}, carrier=carrier)
    if count is None:
        rows = DECONVOLUTION.zone_voxels * scan.shape[axis] // scan.data.size
        length = max(DECONVOLUTION.zone_kernels * kernel.shape[axis], rows)
        count = min(scan.shape[axis] // length, DECONVOLUTION.most_zones)
    if count <= 1:
        return _with_noise(overall, fields, effort)
    zones = {}
    for start, stop in pairwise(np.linspace(0, scan.shape[axis], count + 1).astype(int)):
        part = {name: a[along(axis, slice(start, stop))] for name, a in fields.items()}
        with suppress(InputError):  # a zone with no echoes takes its neighbours' models
            kernel, carrier = blind.speckle_psf(
                replace(scan, data=part["data"], valid=part.get("valid"))
            )
            if scan.signal == "rf" and abs(kernel.sum()) > DECONVOLUTION.most_constant:
                continue  # a transducer passes no constant, so this is the spectrum of noise
            zone = replace(model, shape=part["data"].shape, kernels={0.0: kernel}, carrier=carrier)
            zone = _with_noise(zone, part, effort, most=1)
            zones[float(start + stop - 1) / 2] = replace(zone, shape=model.shape)
    if not zones:
        return _with_noise(overall, fields, effort)
    return replace(list(zones.values())[len(zones) // 2], zones=zones)


def _with_noise(
    model: Model,
    fields: Fields,
    effort: Effort,
    most: int = MOST_BLOCKS,
    faintest: float = DECONVOLUTION.faintest,
) -> Model:
    """`model` with both variances, and with noise that allows for errors in its PSF.

    No estimated PSF is exact, and the echo that it fails to explain acts as noise in and around
    the pulse's band. Without that noise the band would be flattened to its edges, which rings.
    """
    if not model.is_tunable(fields):
        return model
    passed, depth = psf.magnitude(model.kernels[0.0]), model.depth_axis
    across = tuple(axis for axis in range(passed.ndim) if axis != depth)
    axial, lateral = passed.max(across, keepdims=True), passed.max(depth, keepdims=True)
    frequencies = fft.fftfreq(axial.size).reshape(axial.shape)
    drift = blind.drift(frequencies, axial) * (model.signal == "rf")
    noise, prior = model.variances
    blocks = []
    if noise is None or prior is None:
        drifting = replace(model, noise_spectrum=1 + 1e4 * drift)
        blocks = list(block_problems(drifting, fields, effort, most))
        modes = Modes.joined([block_modes(tapered(block)) for block in blocks])
        noise, prior = modes.tuned(model.variances)
        if model.variances.prior is None and model.prior.name == "identity":
            # The evidence leans on the PSF's faint tails, where it is least known. Power does not.
            echo = modes.power.sum() - noise * modes.count.sum()
            prior = float(echo / (modes.count @ modes.gain)) if echo > 0 else prior
    if model.prior.name != "identity":
        return replace(model, variances=Variances(noise, prior))
    if model.variances.noise is None:  # the allowance is scaled by σ², and would vanish with it
        noise = max(noise, prior / MOST_SIGNAL)
    doubt = DECONVOLUTION.lateral_doubt
    divisor = axial**DECONVOLUTION.undone + DECONVOLUTION.axial_doubt
    if model.signal == "rf":
        divisor = 1 / (1 + blind.unmirrored(frequencies, axial) * (1 / divisor - 1))
    divisor = divisor * (lateral + doubt) / (1 + doubt)
    unexplained = passed * np.maximum(divisor - passed, 0) + faintest**2
    # This scales the filter by 1 - drift. Drift of a fixed power would cut the band off sharply.
    unexplained += (passed**2 + unexplained) * drift / np.maximum(1 - drift, 1e-3)
    if model.variances.prior is not None:
        spectrum = 1 + min(prior / noise, MOST_SIGNAL) * unexplained
        return replace(
            model, variances=Variances(noise, prior), noise_spectrum=spectrum.astype(np.float32)
        )
    window = tuple(int(DECONVOLUTION.window * side) | 1 for side in model.reach)
    in_band = 0.0
    if model.variances.noise is None:
        lines = max(across, key=model.reach.__getitem__)
        in_band = max(incoherent_power(blocks, window, lines) - noise, 0)
    scanner = 1 + in_band / noise * axial**2 / np.mean(axial**2)
    local = LocalPrior(window, noise + in_band, float(np.mean(passed**2)), scanner, unexplained)
    model = replace(model, variances=Variances(noise), local_prior=local)
    return replace(model.at_prior(prior), local_prior=local)
