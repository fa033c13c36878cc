"""`sample`, the one iterator behind the function, the command and the widgets, and `segment`."""

from collections import deque
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any

from napari_bayes_us.potts import kernel
from napari_bayes_us.potts.hosts import WorkerLostError
from napari_bayes_us.scan import Array, Scan, as_scan
from napari_bayes_us.segmentation.checkpoint import Checkpoint
from napari_bayes_us.segmentation.grid import Box
from napari_bayes_us.segmentation.options import LARGEST_BETA, SegmentOptions
from napari_bayes_us.segmentation.result import Segmentation
from napari_bayes_us.segmentation.run import Run
from napari_bayes_us.segmentation.schedule import USUAL_CAP, check_is_due
from napari_bayes_us.segmentation.state import State

LOSSES_SURVIVED = 5
SEARCHING = "Looking for the tissues"
COMPILING = "Loading the sampler (compiling it takes some seconds, the first time only)"
MESSAGES = {"burn-in": "Settling", "sampling": "Sampling", "done": "Done"}


def segment(
    scan: Scan | Array,
    classes: int | str = 3,
    *,
    roi: Array | Box | None = None,
    scribbles: Array | None = None,
    **options: Any,
) -> Segmentation:
    """Label every voxel of a scan with one of `classes` tissues.

    Args:
        scan: A `Scan`, or a bare 2D or 3D array. Dask data give lazy results.
        classes: 2 to 16, or "auto".
        roi: A mask, or a slice per axis: the part to segment. The rest gets label 0.
        scribbles: An array of class numbers that pin voxels to a class; 0 where there is no mark.
        **options: The fields of `SegmentOptions`, such as `beta`, `speckle`, `chains`, `seed`.

    Raises:
        InputError: The data or an option cannot be used, or the job does not fit its memory.
    """
    states = _persevering(scan, roi, scribbles, {"classes": classes, **options}, watched=False)
    return deque(states, maxlen=1).pop().result()


def sample(
    scan: Scan | Array,
    classes: int | str = 3,
    *,
    roi: Array | Box | None = None,
    scribbles: Array | None = None,
    **options: Any,
) -> Generator[State, None, None]:
    """Run `segment` step by step: a few states while it prepares, then one per iteration.

    Leave the loop at any time; the last state's `result()` holds what was sampled.
    """
    return _persevering(scan, roi, scribbles, {"classes": classes, **options}, watched=True)


def _persevering(
    scan: Scan | Array, roi: Any, scribbles: Any, keywords: dict[str, Any], watched: bool
) -> Generator[State, None, None]:
    """The states of a run. If a worker dies, the run repeats itself from its last checkpoint."""
    options, reached = SegmentOptions.from_keywords(keywords), 0
    for losses in range(LOSSES_SURVIVED + 1):
        try:
            with closing(_states(as_scan(scan), roi, scribbles, options, watched)) as states:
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
    scan: Scan, roi: Any, scribbles: Any, options: SegmentOptions, watched: bool
) -> Generator[State, None, None]:
    yield State("preparing", "Measuring the speckle", 0, options.iterations or USUAL_CAP)
    with closing(Run(scan, roi, scribbles, options)) as run:
        preparing = partial(State, "preparing", iteration=0, total=run.schedule.most)
        yield preparing(SEARCHING if kernel.sweep.signatures else COMPILING)
        for start in run.find_start():
            shown: dict[str, Any] = {
                "make_labels": partial(run.preview, start),
                "make_result": partial(run.preview_result, start),
            }
            yield preparing(SEARCHING, **shown)
        for _ in run.build():
            yield preparing("Reading the scan", **shown)
        chains, checkpoint, status = run.chains, Checkpoint(run), None
        checkpoint.resume()
        while status is None:
            chains.advance()
            status = _ending(run)
            phase = "done" if status else "sampling" if chains.kept else "burn-in"
            result = partial(run.result, status or "stopped")
            if status:  # gathered now, while the workers that hold the chunks are still there
                result = partial(_itself, result())
                checkpoint.remove()
            else:
                checkpoint.save_if_due()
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
    if capped or check_is_due(chains.kept):
        found = run.diagnose()
        # On single voxels β is a finding too, unless it only presses on the end of its range.
        with_beta = run.survey.grid.volume == 1 and chains.betas.mean() < 0.95 * LARGEST_BETA
        if found.converged(with_beta):
            return "converged"
        if chains.kept >= 2 * chains.burn_in and found.drifting():
            chains.prolong_burn_in(10)
    return "capped" if capped else None
