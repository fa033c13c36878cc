"""Reconstruction beside scikit-image and PyLops.

python benchmarks/reconstruction.py [speed] [masked] [images] [ultrasound] [segmenting] [large]

`large` writes about 10 GB of temporary files, and runs only when it is named.
"""

import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from pathlib import Path

import numpy as np
from common import DATA, print_table, timed, yardstick
from scipy import fft, ndimage, signal
from skimage import color, data, restoration

import napari_bayes_us as bus
from napari_bayes_us.reconstruction.resolution import widths


def gaussian(sigma, ndim):
    line = signal.windows.gaussian(2 * int(3 * sigma) + 1, sigma)
    return reduce(np.multiply.outer, [line / line.sum()] * ndim).astype(np.float32)


def blurred_volume(shape, mode, seed=0):
    rng = np.random.default_rng(seed)
    tissue = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 3, mode=mode)
    blurred = ndimage.gaussian_filter(0.15 * tissue / tissue.std() + 0.5, 1.2, mode=mode, radius=3)
    return blurred + 0.02 * rng.standard_normal(shape, np.float32), gaussian(1.2, len(shape))


def speed():
    volume, psf = blurred_volume((64, 256, 256), "wrap")
    ours = partial(bus.reconstruct, volume, psf, workers=2)

    def slices():
        return [restoration.unsupervised_wiener(each, psf.sum(0), rng=0) for each in volume]

    with fft.set_workers(2):
        wiener = timed(lambda: restoration.wiener(volume, psf, 0.05, clip=False), 5)[0]
        unsupervised = timed(slices, 1)[0]
    known = {"noise_variance": 0.05, "prior_variance": 1}
    rows = []
    for name, peer, job in [
        ("Mean, periodic; `wiener`", wiener, lambda: ours(boundary="periodic", **known).mean),
        ("Mean, reflective; `wiener`", wiener, lambda: ours(**known).mean),
        ("Self-tuned with std; `unsupervised_wiener`", unsupervised, lambda: ours().std),
    ]:
        seconds = timed(job, 7)[0]
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append((name, seconds, peer, peer / seconds, peak / volume.nbytes))
    print_table(["64×256×256 float32", "Ours, s", "Peer, s", "Times faster", "Peak / input"], rows)


def masked():
    import pylops

    volume, psf = blurred_volume((64, 256, 256), "wrap")
    seen = np.random.default_rng(1).random(volume.shape) > 0.3
    keywords = {"missing": ~seen, "noise_variance": 0.05, "prior_variance": 1, "workers": 2}
    seconds, image = timed(lambda: bus.reconstruct(volume, psf, None, "periodic", **keywords), 1)

    # The same periodic problem for PyLops, with the blur as its own pair of real FFTs.
    shape, single = volume.shape, {"dtype": "float32"}
    corner = np.pad(psf, [(0, n - 7) for n in shape])
    response = fft.rfftn(np.roll(corner, -3, (0, 1, 2))).real

    def blur(x):
        return fft.irfftn(fft.rfftn(x.reshape(shape), workers=2) * response, workers=2).ravel()

    eye = pylops.Identity(shape, **single)
    steps = [0.05**0.5 * (pylops.Roll(shape, axis, **single) - eye) for axis in range(3)]
    mask = pylops.Diagonal(seen.ravel().astype(np.float32), **single)
    blurring = pylops.FunctionOperator(blur, blur, volume.size, **single)
    system = pylops.VStack([mask @ blurring, *steps], **single)
    target = np.concatenate([(volume * seen).ravel(), np.zeros(3 * volume.size, np.float32)])
    solver, start = pylops.optimization.cls_basic.CGLS(system), time.perf_counter()
    x, error = solver.setup(target, np.zeros(volume.size, np.float32), niter=100, tol=0), 1.0
    checking = 0.0
    while error > 1e-4 and solver.iiter < 100:
        x = solver.step(x)
        spent, error = timed(
            lambda x=x: np.linalg.norm(x - image.mean.ravel()) / np.linalg.norm(x), 1
        )
        checking += spent
    peer = time.perf_counter() - start - checking
    print_table(
        ["30% missing", "Ours, s", "PyLops CGLS, s", "Times faster", "Where PyLops stopped"],
        [("64×256×256", seconds, peer, peer / seconds, f"{error:.1e} from ours")],
    )


def images():
    photos = [data.camera(), data.astronaut(), data.moon(), data.coins(), data.chelsea()]
    photos = [color.rgb2gray(x) if x.ndim == 3 else x / 255 for x in [*photos, data.brick()]]
    blurs = [gaussian(1, 2), gaussian(2, 2), np.ones((5, 5)) / 25]
    rng, rows = np.random.default_rng(0), []
    for name, mode, boundary in [
        ("Periodic", "wrap", "periodic"),
        ("Reflective", "reflect", "reflect"),
        ("Cropped from a larger scene", None, "reflect"),
    ]:
        scores = []
        for photo, psf, noise in product(photos, blurs, [0.005, 0.02, 0.05]):
            truth = photo[40:232, 90:282]
            y = ndimage.convolve(truth, psf, mode=mode) if mode else None
            y = signal.fftconvolve(photo, psf, "same")[40:232, 90:282] if y is None else y
            y = (y + noise * rng.normal(size=y.shape)).astype(np.float32)

            def psnr(estimate, truth=truth):
                return -10 * np.log10(np.mean((estimate - truth) ** 2))

            ours = partial(bus.reconstruct, y, psf, boundary=boundary, workers=1)
            image = ours()
            weights = image.noise_variance / image.prior_variance * np.geomspace(0.2, 8, 13)
            best = max(psnr(ours(noise_variance=w, prior_variance=1).mean) for w in weights)
            peer = psnr(restoration.unsupervised_wiener(y, psf, rng=0)[0])
            scores.append((psnr(image.mean), best, psnr(ours(tuning="evidence").mean), peer))
        rows.append((name, *(f"{score:.2f}" for score in np.mean(scores, axis=0))))
    header = ["Self-tuned", "Best fixed weight", "EM alone", "`unsupervised_wiener`"]
    print_table(["Blur; mean PSNR in dB", *header], rows)


def axial_grain(scan):
    """The width of the autocorrelation of intensity over its running mean, in samples."""
    lines = np.moveaxis(np.asarray(scan.data), scan.depth_axis, -1)
    power = np.abs(signal.hilbert(lines) if scan.signal == "rf" else lines) ** 2
    power = power / ndimage.uniform_filter1d(power, 65) - 1
    spectrum = (np.abs(fft.rfft(power)) ** 2).reshape(-1, power.shape[-1] // 2 + 1).mean(0)
    return widths(fft.fftshift(fft.irfft(spectrum)))[0]


def dark_levels(*scans):
    """In dB, the mean power of each scan where the first has its darkest tenth."""
    powers = [np.moveaxis(bus.envelope(scan), scan.depth_axis, -1) ** 2 for scan in scans]
    around = ndimage.uniform_filter(powers[0], (11, 41), axes=(-2, -1))
    return [float(10 * np.log10(p[around < np.quantile(around, 0.1)].mean())) for p in powers]


def streaks(*scans):
    """In dB, each scan's power above the first's brightest echo, over that to the right."""
    powers = [bus.envelope(scan) ** 2 for scan in scans]
    z, y, x = np.unravel_index(powers[0].argmax(), powers[0].shape)
    bands = [power[z, y - 45 : y - 15].mean(0) for power in powers]
    return [
        float(10 * np.log10(b[x - 2 : x + 3].mean() / b[x + 16 : x + 81].mean())) for b in bands
    ]


def ultrasound():
    rows = []
    for seed in (11, 12, 13):
        envelope, truth = yardstick("phantoms").skin(seed)
        level = np.array([-10, -5, 0])[truth - 1] * np.log(10) / 20
        seconds, image = timed(partial(bus.reconstruct, envelope), 1)
        errors = [float(np.std(np.log(each) - level)) for each in (envelope, image.mean)]
        rows.append((f"Skin phantom {seed}: error of log amplitude", *errors, seconds))
    beef = "EyeRoundOverChuck_5.0MHz_20V.mha"
    for name in ("MouseLiverRF.mha", "BkCurvilinearRfData.igs.mhd", beef):
        scan = bus.read(DATA / "scans" / name)
        seconds, image = timed(partial(bus.reconstruct, scan), 1)
        rows.append(
            (f"{name}: axial grain, samples", *map(axial_grain, (scan, image.scan)), seconds)
        )
        rows.append((f"{name}: darkest tenth, dB", *dark_levels(scan, image.scan), seconds))
    scan = bus.simulate_skin(shape=(8, 200, 300), signal="rf")[0]
    seconds, image = timed(partial(bus.reconstruct, scan), 1)
    rows.append(("Tutorial's scan: streak, dB", *streaks(scan, image.scan), seconds))
    print_table(["Defaults", "Before", "After", "Seconds"], rows)


def rf_phantom(seed, shape, noise):
    """The anatomy of `phantoms.skin`, under a pulse of a quarter cycle per sample."""
    rng = np.random.default_rng(seed)
    truth = yardstick("phantoms").skin(seed, shape)[1]
    scatterers = 10 ** (np.array([-10, -5, 0])[truth - 1] / 20) * rng.normal(size=shape)
    pulse = signal.windows.gaussian(25, 3) * np.cos(np.pi / 2 * np.arange(-12, 13))
    rf = ndimage.convolve1d(ndimage.gaussian_filter(scatterers, (0.5, 0, 2.5)), pulse, axis=1)
    rf += noise * rf.std() * rng.normal(size=shape)
    return bus.Scan(rf.astype(np.float32), "rf"), truth


def segmenting():
    def dice(scan, truth):
        found = bus.segment(scan, classes=3).labels == 1
        return 2 * (found & (truth == 1)).sum() / (found.sum() + (truth == 1).sum())

    def row(shape, noise, seeds):
        scores = []
        for scan, truth in (rf_phantom(seed, shape, noise) for seed in range(seeds)):
            despeckled = bus.reconstruct(replace(scan, data=bus.envelope(scan), signal="envelope"))
            routes = scan, bus.reconstruct(scan).scan, despeckled.scan
            scores.append([dice(each, truth) for each in routes])
        name = f"{'×'.join(map(str, shape))}, noise at {20 * np.log10(noise):.0f} dB, {seeds} seeds"
        return name, *map(float, np.mean(scores, axis=0))

    cases = [((1, 300, 450), 0.03, 6), ((1, 300, 450), 0.3, 6), ((8, 200, 300), 0.03, 3)]
    header = ["RF phantom; lesion Dice", "As acquired", "Deconvolved", "Envelope despeckled"]
    print_table(header, (row(*case) for case in cases))


def large():
    import dask.array

    block, psf = blurred_volume((128, 256, 256), "wrap")
    volume = dask.array.tile(dask.array.from_array(block), (4, 4, 4))
    volume = volume * dask.array.linspace(0.5, 2, 1024, dtype=np.float32, chunks=256)
    with tempfile.TemporaryDirectory() as name:
        source, kernel, output = (
            Path(name) / n for n in ("in.ome.zarr", "psf.npy", "out.ome.zarr")
        )
        bus.write(source, bus.Scan(volume))
        np.save(kernel, psf)
        words = ["reconstruct", source, output, "--psf", kernel, "--quiet"]
        command = [sys.executable, "-m", "napari_bayes_us", *words]
        seconds = timed(lambda: subprocess.run(command, check=True), 1)[0]
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
        whole = bus.reconstruct(np.asarray(bus.read(source).data), psf, memory="20GB").mean
        change = bus.read(output).data - dask.array.from_array(whole, 256, name=False)
        relative = float(np.sqrt((change**2).mean(dtype=float) / np.mean(whole**2, dtype=float)))
        worst = float(abs(change).max() / whole.max())
    print_table(
        ["Self-tuned, file to file", "Seconds", "Peak, GB", "Change by tiling", "Largest change"],
        [("512×1024×1024 float32", seconds, peak, relative, worst)],
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "masked", "images", "ultrasound", "segmenting"]:
        globals()[part]()
