"""From a scan to a sharper or cleaner scan, with its uncertainty."""

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.budget import cores, memory_budget
from napari_bayes_us.core.cluster import held
from napari_bayes_us.core.keywords import ReconstructKeywords
from napari_bayes_us.core.options import takes
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.core.scan import Array, Scan, as_scan, is_lazy
from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.inputs import Arrays, prepare
from napari_bayes_us.reconstruction.operators import AnyMatrix
from napari_bayes_us.reconstruction.options import ReconstructOptions
from napari_bayes_us.reconstruction.psf import Psf
from napari_bayes_us.reconstruction.result import Reconstruction, lazy_like
from napari_bayes_us.reconstruction.tiles import fitted_posterior


@takes(ReconstructOptions)
def reconstruct(
    scan: Scan | Array,
    psf: Psf | None = None,
    prior: str | None = None,
    boundary: str = "reflect",
    *,
    noise_variance: float | Array | None = None,
    prior_variance: float | None = None,
    wire: Box | None = None,
    missing: Array | None = None,
    subsampling: int | tuple[int, ...] | None = None,
    operator: AnyMatrix | None = None,
    shape: tuple[int, ...] | None = None,
    noise_spectrum: Array | None = None,
    noise_covariance: AnyMatrix | None = None,
    prior_spectrum: Array | None = None,
    prior_mean: float | Array | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: Unpack[ReconstructKeywords],
) -> Reconstruction:
    """Deconvolve or despeckle a scan, with a standard deviation for every voxel.

    With no other argument, RF and IQ are deconvolved by a pulse estimated from their speckle, and
    an envelope or display image is despeckled in the log domain. With `psf` or `operator`, the
    problem is linear in the values as they are. Nothing is clipped.

    The result is the Gaussian posterior of the image x behind the scan y = A x + noise, given the
    blur, the noise and the prior. Whichever of those is left out is estimated from the scan first
    and then taken as known (empirical Bayes), so the deviation does not include its error.

    Args:
        scan: A scan or an array, 2D or 3D, real or complex. NaN voxels are missing. Dask or Zarr
            data, and data too large for `memory`, give lazy results.
        psf: The blur, applied as `scipy.ndimage.convolve` does and not normalised. A dictionary
            from depth index to kernel is a blur that varies with depth.
        prior: "identity", "gradient", "laplacian", "markov", or "flat" for maximum likelihood.
            Left out, it is identity for RF and IQ, and gradient otherwise.
        boundary: "reflect" or "periodic".
        noise_variance: σ², or an array with each voxel's variance. Estimated if left out.
        prior_variance: τ², which divides the prior's precision. Estimated if left out.
        wire: A box around a wire target, whose echo is taken as the PSF.
        missing: True where voxels were not measured; broadcast to the scan.
        subsampling: Says that the scan is `x[::f0, ::f1, ...]` of the finer image wanted.
        operator: A matrix, sparse matrix or `LinearOperator` from the flattened image, after any
            `psf`, to the flattened data. The data may then be a vector.
        shape: The image's shape, with `operator` or `subsampling`.
        noise_spectrum: The power spectrum of the noise over σ², in `numpy.fft.fftn`'s order.
        noise_covariance: The covariance of the flattened noise over σ².
        prior_spectrum: The power spectrum of the image over τ², which gives the Wiener filter.
        prior_mean: The image expected before seeing the data.
        progress: Called often during a long solve, with its `message`, `iteration` and `total`. It
            may raise an exception to stop the run.
        **options: The other fields of `ReconstructOptions`, such as `frequency`, `zones`,
            `domain`, `memory` and `seed`.

    Returns:
        The posterior, whose `scan` holds its mean and can be segmented like the input.

    Raises:
        InputError: If an argument is unusable, the answer is not unique, the variances cannot be
            told apart, a solve does not converge, or the job cannot fit in `memory`.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, _ = bus.simulate_skin(shape=(120, 80), signal="rf")
        >>> image = bus.reconstruct(scan)
        >>> image.scan.signal, image.prior, image.std.shape
        ('rf', 'identity', (120, 80))

    References:
        J. Ng, R. Prager, N. Kingsbury, G. Treece and A. Gee, "Wavelet restoration of medical
        pulse-echo ultrasound images in an EM framework", IEEE Trans. Ultrason. Ferroelectr. Freq.
        Control 54(3), 550-568, 2007.

        A. P. Dempster, N. M. Laird and D. B. Rubin, "Maximum likelihood from incomplete data via
        the EM algorithm", J. R. Stat. Soc. B 39(1), 1-38, 1977.
    """
    per_voxel = noise_variance is not None and np.ndim(noise_variance) > 0
    settings = ReconstructOptions(
        prior=prior,
        boundary=boundary,
        noise_variance=None if per_voxel else noise_variance,
        prior_variance=prior_variance,
        **options,
    )
    if isinstance(operator, list | tuple):
        operator = np.asarray(operator)
    if operator is not None and not isinstance(scan, Scan) and np.ndim(scan) == 1:
        scan = np.asarray(scan)[np.newaxis]
    arrays = Arrays(
        psf, wire, operator, shape, subsampling, missing, noise_variance if per_voxel else None,
        noise_spectrum, noise_covariance, prior_spectrum, prior_mean,
    )  # fmt: skip
    budget = memory_budget(settings.memory)
    effort = Effort(settings.workers or cores(), settings.max_iterations, progress)
    given = scan = as_scan(scan)
    if (data := held(scan.data, budget)) is not scan.data:
        scan = replace(scan, data=data, valid=held(scan.valid, budget))
        budget -= data.nbytes
    with serial_blas:
        model, fields, geometry = prepare(scan, arrays, settings, effort)
        posterior, solver = fitted_posterior(model, fields, effort, budget, is_lazy(given.data))
        mean = lazy_like(given.data, posterior.mean)
    result = replace(geometry, data=mean, source=None, notes=())
    linear = result.signal == "envelope" and model.domain == "linear"
    if linear and isinstance(result.data, np.ndarray) and result.data.min() < 0:
        result = replace(result, signal="display")  # nothing is clipped, so it is now a picture
    return Reconstruction(
        scan=result,
        noise_variance=float(posterior.noise),
        prior_variance=None if model.prior.name == "flat" else float(posterior.prior),
        prior=model.prior.name,
        domain=model.domain,
        solver=solver,
        psf=model.psf,
        options=settings,
        details=posterior,
    )
