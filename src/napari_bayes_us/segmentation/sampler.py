"""`sample`, the one iterator behind the function, the command and the widgets, and `segment`."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Unpack

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.keywords import SegmentKeywords
from napari_bayes_us.core.layers import marks_on
from napari_bayes_us.core.options import takes
from napari_bayes_us.core.scan import Array, Scan, as_scan
from napari_bayes_us.evidence.log_odds import LogOdds
from napari_bayes_us.potts import kernel
from napari_bayes_us.potts.hosts import WorkerLostError
from napari_bayes_us.segmentation.checkpoint import Checkpoint
from napari_bayes_us.segmentation.options import SegmentOptions
from napari_bayes_us.segmentation.result import Segmentation
from napari_bayes_us.segmentation.run import Run
from napari_bayes_us.segmentation.schedule import USUAL_CAP, check_is_due
from napari_bayes_us.segmentation.state import State
from napari_bayes_us.segmentation.taught import states_under

if TYPE_CHECKING:
    from napari_bayes_us.learning.model import Model

LOSSES_SURVIVED = 5
SEARCHING = "Looking for the tissues"
COMPILING = "Loading the sampler (compiling it takes some seconds, the first time only)"
MESSAGES = {"burn-in": "Settling", "sampling": "Sampling", "done": "Done"}


@takes(SegmentOptions)
def segment(
    scan: Scan | Array,
    classes: int | str = 3,
    *,
    roi: Array | Box | None = None,
    scribbles: Array | None = None,
    model: "Model | None" = None,
    evidence: LogOdds | None = None,
    **options: Unpack[SegmentKeywords],
) -> Segmentation:
    """Label every voxel of a scan with one of `classes` tissues.

    A Gibbs sampler draws the labels, each tissue's echo law and the smoothness β from their joint
    posterior under a Potts prior. With `speckle="independent"` that is the published model, voxel
    by voxel. By default it runs on cells of voxels, after a fitted gain, and pools many short runs
    so that the doubt about the gain, the cells and the start is in the result.

    Args:
        scan: A `Scan`, or a bare 2D or 3D array. Dask data give lazy results.
        classes: 2 to 16, or "auto".
        roi: A mask, or a slice per axis: the part to segment. The rest gets label 0.
        scribbles: An array of class numbers that pin voxels to a class; 0 where there is no mark.
        model: Your own tissues, from `learn`. It sets `classes`, and labels keep your numbers.
        evidence: A classifier's log odds, to label by in place of the speckle. They set `classes`.
        **options: The fields of `SegmentOptions`.

    Returns:
        The `labels`, uint8 on the scan's grid and 1 to K by rising brightness; the classes'
        `probabilities`, of shape (K, *shape); and the chains' `draws` of the parameters.

    Raises:
        InputError: The data or an option cannot be used, or the job does not fit its memory.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(0, (100, 150))
        >>> result = bus.segment(scan, classes=3, iterations=20)
        >>> result.labels.shape, result.probabilities.shape
        ((100, 150), (3, 100, 150))

    References:
        M. Pereyra, "Bayesian inference and mathematical imaging, Part IV", CIRM, Marseille, 2019.
    """
    settings = SegmentOptions(classes=classes, **options)
    run = partial(_persevering, options=settings, watched=False)
    states = (run if model is None else partial(states_under, model, run))(
        scan, roi, scribbles, evidence
    )
    return deque(states, maxlen=1).pop().result()


@takes(SegmentOptions)
def sample(
    scan: Scan | Array,
    classes: int | str = 3,
    *,
    roi: Array | Box | None = None,
    scribbles: Array | None = None,
    model: "Model | None" = None,
    evidence: LogOdds | None = None,
    **options: Unpack[SegmentKeywords],
) -> Generator[State, None, None]:
    """Run `segment` step by step: a few states while it prepares, then one per iteration.

    Leave the loop at any time; the last state's `result()` holds what was sampled.

    Args:
        scan: As for `segment`, and so is every other argument.
        classes: 2 to 16, or "auto".
        roi: The part to segment.
        scribbles: Class numbers that pin voxels to a class.
        model: Your own tissues, from `learn`.
        evidence: A classifier's log odds, to label by in place of the speckle.
        **options: The fields of `SegmentOptions`.

    Yields:
        The run's `phase` and `iteration`, with the current sample of the `labels`.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(0, (100, 150))
        >>> for state in bus.sample(scan, classes=3, burn_in=5):
        ...     if state.iteration == 15:
        ...         break
        >>> state.result().status
        'stopped'
    """
    settings = SegmentOptions(classes=classes, **options)
    run = partial(_persevering, options=settings, watched=True)
    return (run if model is None else partial(states_under, model, run))(
        scan, roi, scribbles, evidence
    )


def _persevering(
    scan: Scan | Array, roi: Array | Box | None, scribbles: Array | None, log_odds: LogOdds | None,
    options: SegmentOptions, watched: bool,
) -> Generator[State, None, None]:  # fmt: skip
    """The states of a run. If a worker dies, the run repeats itself from its last checkpoint."""
    if isinstance(log_odds, LogOdds):  # voxel by voxel, with no gain
        options = replace(options, classes=log_odds.values.shape[0], speckle="independent")
    elif log_odds is not None:
        raise InputError("evidence must be a LogOdds. Wrap an array of log odds in one.")
    roi, scribbles = marks_on(roi, scan), marks_on(scribbles, scan)
    new_run, reached = partial(Run, as_scan(scan), roi, scribbles, options, log_odds), 0
    for losses in range(LOSSES_SURVIVED + 1):
        try:
            with closing(_states(new_run, options, watched)) as states:
                for state in states:
                    if losses and state.iteration <= reached:
                        yield State(
                            "preparing", "Redoing a lost worker's part", reached, state.total
                        )
                    else:
                        reached = state.iteration
                        yield state
            return
        except WorkerLostError:
            if losses == LOSSES_SURVIVED:
                raise


def _states(
    new_run: Callable[[], Run], options: SegmentOptions, watched: bool
) -> Generator[State, None, None]:
    yield State("preparing", "Measuring the speckle", 0, options.iterations or USUAL_CAP)
    with closing(new_run()) as run:
        preparing = partial(State, "preparing", iteration=0, total=run.schedule.most)
        yield preparing(SEARCHING if kernel.sweep.signatures else COMPILING)
        for labels, result in run.find_start():
            yield preparing(SEARCHING, make_labels=labels, make_result=result)
        for _ in run.build():
            yield preparing("Reading the scan", make_labels=labels, make_result=result)
        chains, checkpoint, status = run.chains, Checkpoint(run), None
        checkpoint.resume()
        while status is None:
            chains.advance()
            status = _ending(run)
            if status:  # gathered now, while the workers that hold the chunks are still there
                result = partial(_itself, run.result(status))
                checkpoint.remove()
            else:
                result = partial(run.result, "stopped")
                checkpoint.save_if_due()
                if not watched:
                    continue
            phase = "done" if status else "sampling" if chains.kept else "burn-in"
            try:
                yield State(
                    phase, MESSAGES[phase], chains.iteration, run.schedule.most,
                    run.current_sample(frozen=watched), partial(chains.trace, 0, chains.iteration),
                    result,
                )  # fmt: skip
            except GeneratorExit:
                if status is None:
                    checkpoint.save()
                raise


def _itself(result: Segmentation) -> Segmentation:
    return result


def _ending(run: Run) -> str | None:
    chains = run.chains
    capped = chains.iteration >= run.schedule.most
    if run.options.iterations:
        return "completed" if capped else None
    if run.evidence.settling:
        if chains.ends_round and run.rounds_agree():
            return "converged"
    elif capped or check_is_due(chains.kept):
        found = run.diagnose()
        model = run.evidence.model  # a β that only presses on the end of its range is no finding
        with_beta = model.infers_beta and chains.betas.mean() < 0.95 * model.beta_range[1]
        if found.converged(with_beta):
            return "converged"
        if chains.kept >= 2 * chains.burn_in and found.drifting():
            chains.prolong_burn_in(10)
    return "capped" if capped else None
