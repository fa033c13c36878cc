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
    assert np.isfinite(image.std).all()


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
    assert not image.mean[1].any()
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
