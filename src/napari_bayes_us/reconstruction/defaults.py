"""What an ultrasound scan says about its own model: its pulse, or the spectrum of its speckle.

Everything here is judged from a few blocks that the scan's shape alone picks, so that the model is
the same in memory and in tiles.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
from scipy import fft, ndimage
from scipy.special import spence

from napari_bayes_us.errors import InputError
from napari_bayes_us.reconstruction import blind, psf
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.diagonal import Diagonal
from napari_bayes_us.reconstruction.model import Fields, Model, read
from napari_bayes_us.reconstruction.problem import Problem
from napari_bayes_us.reconstruction.resolution import widths
from napari_bayes_us.reconstruction.tuning import Modes
from napari_bayes_us.reconstruction.windows import Box, block_shape, spread
from napari_bayes_us.scan import Scan
from napari_bayes_us.speckle.size import speckle_size

PILOT_VOXELS, PILOTS = 1 << 19, 8
# The default filter for RF and IQ divides by axial**UNDONE + AXIAL_DOUBT, not by the axial response
# itself: a root of a bell-shaped band is a wider bell, whose pulse has no side lobes. A beam's width
# changes with depth and direction, so far less of the lateral response is trusted.
UNDONE, AXIAL_DOUBT, LATERAL_DOUBT = 0.75, 0.015, 2.0
FAINTEST = 0.005  # of the PSF's peak response; below it an estimate is mostly noise
MOST_ZONES, ZONE_KERNELS, ZONE_VOXELS = 8, 2, 20_000  # a zone holds at least so many of each
MAIN_LOBE = 0.1  # of the speckle spectrum's peak
SPECKLE_FLOOR = 0.25  # of that peak; stops the finest grain from passing as detail


def pilots(model: Model, most: int = PILOTS) -> list[Box]:
    return spread(model.shape, block_shape(model.shape, PILOT_VOXELS, model.reach), most)


def no_data() -> InputError:
    return InputError("The scan has no usable voxels: all are NaN, missing or outside its mask.")


def _pilot_problems(
    model: Model, fields: Fields, effort: Effort, most: int = PILOTS
) -> Iterator[Problem]:
    found = False
    for box in pilots(model, most):
        problem, _ = model.problem(read(fields, box), box[model.depth_axis].start, effort)
        if problem.observed is None or problem.observed.any():
            found = True
            yield problem
    if not found:
        raise no_data()


def _modes(problem: Problem, least_noise: float = 0) -> Modes:
    """The modes of a block, with its gaps filled roughly and then discounted."""
    data, share = problem.data, 1.0
    if problem.observed is not None:
        share = float(problem.observed.mean())
        if problem.prior.name != "identity":
            data = _filled(data, problem.observed)
    basis = problem.basis.suited_to(problem.operator.kernel)
    modes = Diagonal(replace(problem, data=data, observed=None, basis=basis)).modes(least_noise)
    return replace(modes, count=modes.count * share, unknowns=modes.unknowns * share)


def _tapered(problem: Problem) -> Problem:
    """The block faded towards its faces at the same power, since a cut echo looks like noise."""
    data = problem.data
    for axis, n in enumerate(data.shape):
        if n >= blind.FEWEST_SAMPLES:
            edge = np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5
            fade = np.sin(np.pi / 2 * np.minimum(6 * edge / n, 1)) ** 2
            fade = (fade / np.sqrt(np.mean(fade**2))).astype(problem.basis.real_dtype)
            data = data * fade.reshape(-1, *[1] * (data.ndim - axis - 1))
    return replace(problem, data=data)


def _filled(data: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Gaps filled by the local mean, over ever wider neighbourhoods."""
    filled, known, size = data.copy(), observed.copy(), 5
    while not known.all():
        share = ndimage.uniform_filter(known.astype(np.float32), size)
        near = (share > 0.1 / size) & ~known
        filled[near] = ndimage.uniform_filter(filled, size)[near] / share[near]
        known, size = known | near, 3 * size
        if size > 9 * max(data.shape):
            filled[~known] = data[observed].mean()
            break
    return filled


def deconvolving(
    model: Model, scan: Scan, fields: Fields, wire: Box | None, effort: Effort
) -> Model:
    """`model` with the blur of an RF or IQ scan, the noise that goes with it, and the variances."""
    if wire is None and model.options.frequency is None:
        return _blind(model, scan, fields, effort)
    # At baseband a pulse is symmetric, and so mirrors correctly at the edges.
    model = replace(model, carrier=blind.speckle_psf(scan)[1] if scan.signal == "iq" else 0.0)
    if wire is None:
        kernel, faintest = psf.probe_psf(scan, model.options), FAINTEST
    else:
        kernel = psf.wire_psf(scan, wire)
        kernel = model.modulated(kernel, -(kernel.shape[scan.depth_axis] // 2), -1)
        faintest = max(3 * FAINTEST, 3 * float(np.quantile(psf.magnitude(kernel), 0.2)))
    return _with_noise(replace(model, kernels={0.0: kernel}), fields, effort, faintest=faintest)


def _blind(model: Model, scan: Scan, fields: Fields, effort: Effort) -> Model:
    """The blur comes from the speckle, zone by zone, as attenuation lowers the pulse's band."""
    axis, count = scan.depth_axis, model.options.zones
    if not _plain(model, fields):
        count = 1
    kernel, carrier = blind.speckle_psf(scan)
    overall = replace(model, kernels={0.0: kernel}, carrier=carrier)
    if count is None:
        length = max(
            ZONE_KERNELS * kernel.shape[axis], ZONE_VOXELS * scan.shape[axis] // scan.data.size
        )
        count = min(scan.shape[axis] // length, MOST_ZONES)
    if count <= 1:
        return _with_noise(overall, fields, effort)
    zones = {}
    for start, stop in pairwise(np.linspace(0, scan.shape[axis], count + 1).astype(int)):
        part = {name: a[(*[slice(None)] * axis, slice(start, stop))] for name, a in fields.items()}
        with suppress(InputError):  # a zone with no echoes takes its neighbours' models
            kernel, carrier = blind.speckle_psf(
                replace(scan, data=part["data"], valid=part.get("valid"))
            )
            zone = replace(model, shape=part["data"].shape, kernels={0.0: kernel}, carrier=carrier)
            zone = _with_noise(zone, part, effort, most=1)
            zones[float(start + stop - 1) / 2] = replace(zone, shape=model.shape)
    if not zones:
        return _with_noise(overall, fields, effort)
    return replace(list(zones.values())[len(zones) // 2], zones=zones)


def _plain(model: Model, fields: Fields) -> bool:
    """Whether the noise is ours to describe and the variances ours to tune."""
    described = model.noise_spectrum is not None or "variances" in fields or not model.local
    return not described and model.prior.name != "flat"


def _with_noise(model: Model, fields: Fields, effort: Effort, most: int = PILOTS, faintest: float = FAINTEST) -> Model:
    """`model` with both variances, and with noise that allows for errors in its PSF.

    No estimated PSF is exact, and the echo that it fails to explain acts as noise in and around
    the pulse's band. Without that noise the band would be flattened to its edges, which rings.
    """
    if not _plain(model, fields):
        return model
    passed, depth = psf.magnitude(model.kernels[0.0]), model.depth_axis
    across = tuple(axis for axis in range(passed.ndim) if axis != depth)
    axial, lateral = passed.max(across, keepdims=True), passed.max(depth, keepdims=True)
    drift = blind.drift(fft.fftfreq(axial.size).reshape(axial.shape), axial)
    drift *= model.signal == "rf"
    noise, prior = model.given
    if noise is None or prior is None:
        drifting = replace(model, noise_spectrum=1 + 1e4 * drift)
        blocks = _pilot_problems(drifting, fields, effort, most)
        modes = Modes.joined([_modes(_tapered(block)) for block in blocks])
        noise, prior = modes.tuned(model.given)
        if model.given[1] is None and model.prior.name == "identity":
            # The evidence leans on the PSF's faint tails, where it is least known. Power does not.
            echo = modes.power.sum() - noise * modes.count.sum()
            prior = float(echo / (modes.count @ modes.gain)) if echo > 0 else prior
    if model.prior.name != "identity":
        return replace(model, given=(noise, prior))
    divisor = (axial**UNDONE + AXIAL_DOUBT) * (lateral + LATERAL_DOUBT) / (1 + LATERAL_DOUBT)
    unexplained = passed * np.maximum(divisor - passed, 0) + drift + faintest**2
    spectrum = 1 + min(prior / noise, 1e8) * unexplained
    return replace(model, given=(noise, prior), noise_spectrum=spectrum.astype(np.float32))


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
    if scan.signal != "display":
        blocks = (read(fields, box)["data"] for box in pilots(model))
        faintest = min(np.where(block > 0, block, np.inf).min() for block in blocks)
        model = replace(model, log_floor=float(faintest) if faintest < np.inf else 1e-30)
    if not model.prior.ignores_level and "prior_mean" not in fields:
        sums = [
            (block.data.sum(), block.data.size if block.observed is None else block.observed.sum())
            for block in _pilot_problems(model, fields, effort)
        ]
        model = replace(model, level=float(np.divide(*np.sum(sums, axis=0))))
    if model.noise_spectrum is not None or "variances" in fields or not model.local:
        return model
    spectrum = speckle_spectrum(sizes)
    peak = spectrum.max()
    given = model.given
    if None in given and model.prior.name != "flat":
        # Scanners filter the finest grain at will, so only the main lobe is evidence.
        exact = replace(model, noise_spectrum=np.maximum(spectrum, 1e-3 * peak))
        blocks = _pilot_problems(exact, fields, effort)
        modes = Modes.joined([_modes(block, MAIN_LOBE * peak) for block in blocks])
        given = modes.tuned(given)
    return replace(model, given=given, noise_spectrum=np.hypot(spectrum, SPECKLE_FLOOR * peak))


def grain_sizes(scan: Scan, model: Model, wire: Box | None) -> tuple[float, ...]:
    """The width of the speckle in voxels, which is also that of the PSF's envelope."""
    if wire is not None:
        return widths(psf.wire_psf(scan, wire))
    if model.options.frequency is not None:
        return widths(psf.probe_psf(scan, model.options))
    return speckle_size(scan)
