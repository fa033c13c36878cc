"""An empirical amendment of the tuning, for scans that clearly do not fit their prior."""

from dataclasses import replace
from math import prod

from napari_bayes_us.reconstruction.blocks import block_modes, block_problems, tapered
from napari_bayes_us.reconstruction.calibration import MISFIT
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.model import Fields, Model
from napari_bayes_us.reconstruction.tuning import Modes, Variances


def amended_for_misfit(model: Model, fields: Fields, effort: Effort) -> Model:
    """`model` with its tuning amended, where the data reject a gradient or Markov prior.

    EM fits the prior's spectrum over all frequencies, but the error depends only on the fit where
    the filter cuts off. Real images fall faster than these priors, so EM smooths too little, and
    under a mild blur it even takes the noise for detail.
    """
    tunable = (
        model.options.tuning == "auto"
        and model.variances.prior is None
        and model.is_tunable(fields)
    )
    if not tunable or model.prior.name not in ("gradient", "markov") or len(model.kernels) > 1:
        return model
    if prod(model.shape) < MISFIT.fewest_voxels:
        return model
    blocks = list(block_problems(model, fields, effort, most=2))
    if any(block.observed is not None for block in blocks):
        return model
    blocks = [tapered(replace(block, data=block.data - block.data.mean())) for block in blocks]
    modes = Modes.joined([block_modes(block) for block in blocks])
    noise, prior = modes.tuned(model.variances)
    at = modes.moments(noise / prior)
    if model.variances.noise is None and at.slack < MISFIT.fewest_noisy_modes * at.fitted:
        steeper = replace(model.prior, name="laplacian", anchor=0.0)
        rival = Modes.joined([block_modes(replace(block, prior=steeper)) for block in blocks])
        rival_noise, rival_prior = rival.tuned(model.variances)
        lead = modes.deviance(noise, prior) - rival.deviance(rival_noise, rival_prior)
        if lead > 2 * MISFIT.rejection**2 and rival_noise > MISFIT.louder * noise:
            return replace(
                model, variances=Variances(rival_noise, modes.least_risk(rival_noise, prior))
            )
    if abs(modes.misfit_at_cutoff(noise, prior)) < MISFIT.rejection:
        return model
    return replace(model, prior_factor=modes.least_risk(noise, prior) / prior)
