"""One segmentation from scan to result: survey, search for a start, then the chains."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from napari_bayes_us.budget import cores, memory_budget
from napari_bayes_us.core.cluster import active_client
from napari_bayes_us.errors import InputError
from napari_bayes_us.potts.chunk import Plan
from napari_bayes_us.potts.lattice import Chunking, Lattice
from napari_bayes_us.potts.layout import Layout, pack_axes
from napari_bayes_us.scan import Array, Scan
from napari_bayes_us.segmentation import outputs
from napari_bayes_us.segmentation.chains import Chains, class_order
from napari_bayes_us.segmentation.class_count import choose_classes
from napari_bayes_us.segmentation.codebook import CODES
from napari_bayes_us.segmentation.diagnostics import Diagnostics, diagnose
from napari_bayes_us.segmentation.echoes import Echoes
from napari_bayes_us.segmentation.evidence import NEGLIGIBLE
from napari_bayes_us.segmentation.grid import Box
from napari_bayes_us.segmentation.likelihood import LOCATION
from napari_bayes_us.segmentation.loading import SiteReader, nearest_labels
from napari_bayes_us.segmentation.options import MOST_CLASSES, SegmentOptions
from napari_bayes_us.segmentation.painter import Painter
from napari_bayes_us.segmentation.result import Segmentation
from napari_bayes_us.segmentation.schedule import Schedule
from napari_bayes_us.segmentation.start import Pilot, Start
from napari_bayes_us.segmentation.survey import survey
from napari_bayes_us.speckle.display import DB_PER_NEPER


class Run:
    """Holds what a segmentation has worked out so far."""

    pilot: Pilot  # once `find_start` has begun
    chains: Chains  # once `build` has ended

    def __init__(
        self, scan: Scan, roi: Array | Box | None, scribbles: Array | None, options: SegmentOptions
    ) -> None:
        self.scan, self.options = scan, options
        self.rng = np.random.default_rng(options.seed)
        self.client, self.budget = active_client(), memory_budget(options.memory)
        echoes = Echoes.of(scan, roi, scribbles)
        self.scribbled = _scribbled_classes(echoes.scribbles, options.classes)
        self.survey = survey(scan, echoes, options)
        self.schedule = Schedule.of(options, self.survey.grid)
        self.class_evidence: dict[int, float] = {}
        self.starts: list[Start] = []
        self.lattice: Lattice | None = None
        self._plan(options.classes if isinstance(options.classes, int) else 2)  # refuses early

    def _plan(self, classes: int) -> tuple[Plan, Chunking]:
        grid, options = self.survey.grid, self.options
        self.storage, budget = outputs.Storage.plan(self.survey, classes, self.budget)
        most = options.chains * (self.schedule.most - self.schedule.burn_in)
        plan = Plan(
            Layout(grid.led(grid.shape)), pack_axes(grid.led(self.survey.couplings)), classes,
            CODES, options.chains, np.uint16 if most < 2**16 - 1 else np.uint32,
        )  # fmt: skip
        chunking = Chunking.of(plan, options.workers or cores(), budget, self.client)
        self.storage.require_room(0 if self.client else chunking.disk)
        return plan, chunking

    def find_start(self) -> Iterator[Start]:
        """Search for the mode to start in, yielding the best so far."""
        self.pilot = pilot = Pilot(self.survey, self.options, self.rng)
        if isinstance(self.options.classes, int):
            search = pilot.search(self.options.classes)
        else:
            search = choose_classes(pilot, max(self.scribbled, default=0) + 1, self.class_evidence)
        best, *others = yield from search
        starts = [pilot.refined(best), *others][: self.options.chains]
        self.starts = [self._ordered(start) for start in starts]
        yield self.starts[0]

    def build(self) -> Iterator[None]:
        """Read the whole scan into a lattice and start the chains on it, from different starts."""
        options, found, likelihood = self.options, self.survey, self.pilot.likelihood
        starts = [self.starts[chain % len(self.starts)] for chain in range(options.chains)]
        parameters = np.stack([start.parameters for start in starts])
        parameters[1:, :, LOCATION] += 0.05 * self.rng.standard_normal(parameters[1:].shape[:2])
        reader = SiteReader(
            found.grid, likelihood.codebook, self.pilot.gain_curve(starts[0]), found.depth_axis,
            np.stack([start.labels for start in starts]), found.strides, self.storage.read_voxels,
        )  # fmt: skip
        plan, chunking = self._plan(parameters.shape[1])
        self.lattice = Lattice(plan, partial(reader.loader, found.echoes), chunking, self.client)
        yield from self.lattice.build()
        given = options.beta_start if options.beta == "estimate" else options.beta
        betas = np.array([start.beta if given is None else given for start in starts], float)
        self.chains = Chains(
            self.lattice, likelihood, found, parameters, betas, self.scribbled, options,
            self.schedule, self.rng,
        )  # fmt: skip

    def close(self) -> None:
        if self.lattice is not None:
            self.lattice.host.close()

    def _levels(self, parameters: np.ndarray) -> np.ndarray:
        return self.pilot.likelihood.table.mean_log(parameters)

    def _ordered(self, start: Start) -> Start:
        """Its classes numbered as in the result, so that live labels keep their colours."""
        levels = self._levels(start.parameters)
        sizes = np.bincount(start.labels.ravel(), minlength=len(levels) + 1)[1:]
        order = class_order(levels, sizes <= NEGLIGIBLE * sizes.sum(), self.scribbled)
        labels = np.r_[0, 1 + np.argsort(order)].astype(np.uint8)[start.labels]
        return replace(start, labels=labels, parameters=start.parameters[order])

    def preview(self, start: Start) -> Array:
        """A start's labels on the scan's grid."""
        start = self._ordered(start)
        read = partial(nearest_labels, self.survey.grid, start.labels, self.survey.strides)
        levels = self._levels(start.parameters)
        return outputs.current_sample(self.survey, read, levels, self.storage.lazy)

    def current_sample(self, frozen: bool) -> Callable[[], Array]:
        """A way to paint the first chain's labels; `frozen` as they are now, if a copy is cheap."""
        lattice, parameters = self.chains.lattice, self.chains.parameters[0].copy()
        read = (lattice.snapshot() if frozen else lattice).labels
        return lambda: outputs.current_sample(
            self.survey, read, self._levels(parameters), self.storage.lazy
        )

    def diagnose(self) -> Diagnostics:
        chains = self.chains
        sizes = chains.lattice.histogram.sum(axis=2).min(axis=0)
        occupied = sizes >= min(max(10, sizes.sum() * 2 * NEGLIGIBLE), sizes.max())
        return diagnose(chains.trace(chains.iteration - chains.kept, chains.iteration), occupied)

    def preview_result(self, start: Start) -> Segmentation:
        """For a run that is stopped before its first iteration: the start, as its only draw."""
        read = partial(nearest_labels, self.survey.grid, start.labels, self.survey.strides)
        counts = partial(outputs.one_hot, read, self.survey.grid, len(start.parameters))
        draws = self.pilot.likelihood.named(start.parameters[None, None])
        draws["beta"] = np.array([[start.beta]])
        unknown = Diagnostics(dict.fromkeys(draws, np.nan), dict.fromkeys(draws, np.nan))
        return self._result(counts, self._levels(start.parameters), draws, unknown, start)

    def result(self, status: str) -> Segmentation:
        chains, grid = self.chains, self.survey.grid
        first = chains.iteration - (chains.kept or 1)
        levels = self._levels(chains.parameter_trace[first : chains.iteration])
        result = self._result(
            outputs.Tallies.gather(chains.lattice, grid, chains.tallied, self.storage),
            np.median(levels[:, : None if chains.kept else 1], axis=(0, 1)),
            chains.trace(first, chains.iteration),
            self.diagnose(),
            self.starts[0],
        )
        return replace(result, status=status, iterations=chains.iteration, restarts=chains.restarts)

    def _result(
        self, counts: Callable[[Box], np.ndarray], levels: np.ndarray, draws: dict[str, np.ndarray],
        diagnostics: Diagnostics, start: Start,
    ) -> Segmentation:  # fmt: skip
        found, storage, shape = self.survey, self.storage, self.scan.shape
        painter = Painter(found.grid, found.echoes, counts, levels, found.rawness)
        labels, voxels = outputs.paint_labels(painter, storage)
        order = class_order(levels, voxels == 0, self.scribbled)
        if (order != np.arange(len(order))).any():
            painter = replace(painter, order=order)
            del labels
            labels, voxels = outputs.paint_labels(painter, storage)
        gain = self.pilot.gain_curve(start)
        return Segmentation(
            scan=self.scan,
            labels=outputs.finished_labels(labels, shape, storage),
            make_probabilities=partial(outputs.probabilities, painter, labels, shape, storage.lazy),
            draws={name: d[..., order] if d.ndim == 3 else d for name, d in draws.items()},
            options=self.options,
            status="stopped",
            iterations=0,
            rhat=diagnostics.rhat,
            ess=diagnostics.ess,
            voxels=tuple(map(int, voxels)),
            speckle_size=tuple(max(1.0, width) for width in found.widths),
            gain_db=DB_PER_NEPER * gain(np.clip(np.arange(shape[found.depth_axis]), *gain.domain)),
            dynamic_range=found.echoes.grey.range_db if found.echoes.grey else None,
            class_evidence=dict(self.class_evidence),
            scribbles=found.echoes.scribbles,
        )


def _scribbled_classes(scribbles: Array | None, classes: int | str) -> list[int]:
    """Their indices, from 0."""
    if scribbles is None:
        return []
    highest, most = int(scribbles.max()), classes if isinstance(classes, int) else MOST_CLASSES
    if highest > most:
        raise InputError(
            f"The scribbles use class {highest}, but there are at most {most} classes. "
            "Ask for more classes, or paint with lower numbers."
        )
    return [k for k in range(highest) if (scribbles == k + 1).any()]
