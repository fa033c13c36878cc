from dataclasses import replace

import algebra
import numpy as np
import pytest
from scipy import ndimage, signal

import napari_bayes_us as bus
from napari_bayes_us.reconstruction.resolution import widths

STEP = (0.02, 0.1)  # mm
WIRE = (400, 60)


def echoes(kind, seed=0, frequency=5, bandwidth=0.6, shape=(800, 120), noise=0.01):
    """Speckle from scipy's pulse, with a wire in a cyst. Returns the scan and the PSF."""
    rng = np.random.default_rng(seed)
    time = 2 * STEP[0] * np.arange(-45, 46) / 1.54e6
    real, imaginary = signal.gausspulse(time, frequency * 1e6, bandwidth, retquad=True)
    sigma = 2 * 1.54 / frequency / 2.355 / STEP[1]
    psf = np.outer(real + 1j * imaginary, np.exp(-0.5 * (np.arange(-12, 13) / sigma) ** 2))
    x = rng.normal(size=shape)
    x[300:500, 35:85], x[WIRE] = 0, 60
    y = signal.fftconvolve(x, psf, "same")
    y += noise * y.std() * algebra.normal(rng, shape, True)
    return bus.Scan(y if kind == "iq" else y.real, kind, STEP), psf


def axial_grain(scan):
    """The width of the autocorrelation of intensity, with gain and anatomy divided out."""
    lines = np.moveaxis(np.asarray(scan.data), scan.depth_axis, -1)
    power = np.abs(signal.hilbert(lines) if scan.signal == "rf" else lines) ** 2
    power = power / ndimage.uniform_filter1d(power, 65) - 1
    spectrum = (np.abs(np.fft.rfft(power)) ** 2).reshape(-1, power.shape[-1] // 2 + 1).mean(0)
    return widths(np.fft.fftshift(np.fft.irfft(spectrum)))[0]


@pytest.mark.parametrize("kind", ["rf", "iq"])
@pytest.mark.parametrize(
    "source", [{}, {"frequency": 5}, {"wire": (slice(350, 450), slice(45, 75))}, {"zones": 1}]
)
def test_a_wire_gets_thinner_without_ringing(kind, source):
    scan, _ = echoes(kind)
    image = bus.reconstruct(scan, **source)
    before, after = (bus.envelope(each)[340:460, WIRE[1]] for each in (scan, image.scan))
    assert after.argmax() == before.argmax()
    assert widths(before)[0] > 1.3 * widths(after)[0]
    assert image.resolution[0] == pytest.approx(widths(after)[0] * STEP[0], rel=0.3)
    lobes = np.sort(after[signal.find_peaks(after)[0]])
    assert lobes[-2] < 0.12 * lobes[-1]
    assert image.scan.signal == kind
    if (kind, image.solver) != ("iq", "cg"):  # slow, and the same code as for RF
        assert np.isfinite(image.std).all()


@pytest.mark.parametrize("carrier", [0.18, 0.25, 0.3])  # cycles per sample
@pytest.mark.parametrize(("phase", "noise"), [(1, 0), (1, 0.003), (1j, 0.003)])
def test_a_very_bright_scatterer_leaves_no_streak_in_a_dark_layer(carrier, phase, noise):
    rng = np.random.default_rng(5)
    scatterers = algebra.normal(rng, (200, 120), True)
    scatterers[50:100] *= 0.2
    scatterers[105, 60] = 150 * phase  # its echo is 47 dB above the layer
    baseband = ndimage.gaussian_filter(scatterers, (1.7, 2.2))
    wave = np.exp(2j * np.pi * carrier * (np.arange(200)[:, None] - 105))
    scan = bus.Scan((baseband * wave).real + noise * rng.normal(size=baseband.shape), "rf")
    before, after = (bus.envelope(each)[60:90] ** 2 for each in (scan, bus.reconstruct(scan).scan))
    before, after = (each[:, 58:63].mean() / each[:, :50].mean() for each in (before, after))
    assert 10 * np.log10(after / before) < 2


@pytest.mark.parametrize("source", [{}, {"frequency": 5}])
def test_the_wandering_offset_of_rf_lines_is_removed(source):
    scan, _ = echoes("rf")
    wander = ndimage.gaussian_filter1d(np.random.default_rng(1).normal(size=scan.shape), 60, 0)
    wander *= 0.3 * scan.data.std() / wander.std()
    mean = bus.reconstruct(replace(scan, data=scan.data + wander), **source).mean
    assert abs(np.vdot(mean, wander)) < 0.02 * np.vdot(wander, wander)


@pytest.mark.parametrize("kind", ["rf", "iq"])
def test_zones_follow_a_falling_frequency_and_gain(kind):
    near, far = (echoes(kind, seed, frequency)[0] for seed, frequency in [(1, 7), (2, 4)])
    scan = replace(near, data=np.vstack([near.data, 0.1 * far.data]))
    image = bus.reconstruct(scan)
    for rows in (slice(0, 280), slice(1320, 1600)):
        before, after = (axial_grain(replace(s, data=s.data[rows])) for s in (scan, image.scan))
        assert before > 1.25 * after
    assert image.std[100].mean() > 2 * image.std[1500].mean()
    assert ((image.sample()[0] - image.mean) / image.std).std() == pytest.approx(1, abs=0.1)


def test_missing_rf_lines_are_filled_from_their_neighbours():
    scan, _ = echoes("rf", shape=(520, 90))
    image = bus.reconstruct(scan, missing=np.arange(90) % 10 == 5)
    assert algebra.relative(image.mean[:, 5::10], bus.reconstruct(scan).mean[:, 5::10]) < 0.3


def test_noise_alone_shows_no_blur():
    with pytest.raises(bus.InputError, match="flat along depth"):
        bus.reconstruct(bus.Scan(np.random.default_rng(0).normal(size=(300, 300)), "rf"))


@pytest.mark.parametrize("name", ["MouseLiverRF.mha", "BkCurvilinearRfData.igs.mhd"])
def test_real_speckle_narrows(data, name):
    scan = bus.read(data / "scans" / name)
    assert axial_grain(scan) > 1.3 * axial_grain(bus.reconstruct(scan).scan)


@pytest.mark.parametrize(
    ("name", "narrowing"),
    [("BkCurvilinearRfData.igs.mhd", 1.4), ("EyeRoundOverChuck_5.0MHz_20V.mha", 1.2)],
)
def test_real_echo_free_areas_stay_dark(data, name, narrowing):
    scan = bus.read(data / "scans" / name)
    image = bus.reconstruct(scan)
    before, after = (bus.envelope(each) ** 2 for each in (scan, image.scan))
    around = ndimage.uniform_filter(before, (11, 41))
    dark = around < np.quantile(around, 0.1)
    assert 10 * np.log10(after[dark].mean() / before[dark].mean()) < 2
    assert axial_grain(scan) > narrowing * axial_grain(image.scan)


@pytest.mark.parametrize("kind", ["rf", "iq"])
@pytest.mark.parametrize("filtered", [False, True])
def test_a_cyst_stays_dark_and_is_known_to_be(kind, filtered):
    scan, psf = echoes(kind, seed=3, noise=0.001 if filtered else 0.05)
    if filtered:  # as a receiver does, so that along depth the noise looks like echoes
        white = np.random.default_rng(4).normal(size=scan.shape)
        noise = signal.fftconvolve(white, psf[:, 12:13], "same")
        noise = noise if kind == "iq" else noise.real
        scan = replace(scan, data=scan.data + 0.05 * scan.data.std() * noise / noise.std())
    image, cyst, tissue = bus.reconstruct(scan), np.s_[440:470, 48:72], np.s_[520:600]
    before, after = (each[cyst].std() / each[tissue].std() for each in (scan.data, image.mean))
    assert 20 * np.log10(after / before) < 1
    assert image.std[cyst].mean() < 0.2 * image.std[440:470, :20].mean()


def test_the_blend_is_close_to_the_exact_posterior_of_its_varying_prior():
    from scipy import linalg

    from napari_bayes_us.reconstruction.local_power import LocalPrior, local_power
    from napari_bayes_us.reconstruction.zones import Blended

    rng, size, noise = np.random.default_rng(0), 1200, 1e-3
    kernel = signal.windows.gaussian(15, 1.5) / signal.windows.gaussian(15, 1.5).sum()
    blur, gain = ndimage.convolve1d(np.eye(size), kernel, axis=0), np.sum(kernel**2)
    deviation = 10 ** np.sin(np.linspace(0, 2 * np.pi, size))
    y = blur @ (deviation * rng.normal(size=size)) + noise**0.5 * rng.normal(size=size)
    fixed = bus.reconstruct(
        y[:, None], kernel[:, None], "identity", noise_variance=noise, prior_variance=1
    ).details
    local = LocalPrior((61, 1), noise, gain, np.ones((1, 1)), np.zeros((1, 1)))
    model = replace(fixed.model, local_prior=local)
    blend = Blended(model, {"data": y[:, None]}, fixed.problem.effort)
    power = local_power(blend.problem, local.window)[:, 0]
    prior = np.maximum((power - noise) / gain, local.least_prior)
    covariance = linalg.inv(blur.T @ blur / noise + np.diag(1 / prior))
    mean, std = covariance @ blur.T @ y / noise, np.sqrt(covariance.diagonal())
    assert np.sqrt(np.mean(((blend.mean[:, 0] - mean) / std) ** 2)) < 0.2
    assert blend.std[:, 0] == pytest.approx(std, rel=0.1)


@pytest.mark.parametrize("seed", [3, 4])
def test_defaults_halve_the_error_on_skin(phantoms, seed):
    envelope, truth = phantoms.skin(seed, (8, 160, 200))
    level = np.array([-10, -5, 0])[truth - 1] * np.log(10) / 20
    image = bus.reconstruct(envelope)
    assert np.std(np.log(image.mean) - level) < 0.35 * np.std(np.log(envelope) - level)
    assert image.noise_variance == pytest.approx(np.pi**2 / 24, rel=0.25)


def test_missing_slices_are_filled_and_less_certain():
    scan, truth = bus.simulate_skin(shape=(7, 60, 70))
    image = bus.reconstruct(scan, missing=(np.arange(7) == 3)[:, None, None])
    assert np.median(image.mean[3][truth[3] == 3]) > 1.3 * np.median(image.mean[3][truth[3] == 1])
    spread = image.std / image.mean
    assert spread[3].mean() > 1.02 * spread[1].mean()


def test_the_black_surround_stays_black_and_does_not_dim_the_edge():
    rows, columns = np.indices((120, 160))
    fan = np.abs(columns - 80) < 10 + rows // 2
    grey = np.random.default_rng(0).normal(150, 20, fan.shape)
    image = bus.reconstruct(np.where(fan, grey, 0).astype(np.uint8))
    assert not image.mean[~fan].any()
    assert np.abs(image.mean[fan] - 150).max() < 10


def test_a_black_frame_of_a_cine_loop_stays_black():
    frames = bus.simulate_skin(shape=(3, 60, 70), signal="display")[0].data.copy()
    frames[1] = 0
    image = bus.reconstruct(bus.Scan(frames, time_axis=0))
    assert np.abs(image.mean[1]).max() < 1e-3  # grey levels
    assert image.mean[0].std() < 0.8 * frames[0].std()
    assert np.isfinite(image.std).all()


def test_a_noisy_scan_keeps_its_contrast():
    scan, _ = echoes("rf", noise=0.3)
    images = scan.data, bus.reconstruct(scan).mean
    before, after = (each[:250].std() / each[310:360, 42:78].std() for each in images)
    assert after > 0.8 * before


def test_reported_losses_are_those_of_a_real_lesion():
    rows, columns = np.indices((101, 121))
    disc = np.hypot((rows - 50) * 0.1, (columns - 60) * 0.2) < 1
    scan = bus.Scan(disc.astype(float), spacing=(0.1, 0.2))
    image = bus.reconstruct(scan, [[1]], noise_variance=0.25, prior_variance=1)
    assert image.contrast_kept(2) == pytest.approx(image.mean[disc].mean(), abs=0.02)
    # Across one axis this filter is exp(-|x| / √λ).
    assert image.resolution == pytest.approx([2 * np.log(2) * 0.5] * 2, rel=0.05)
