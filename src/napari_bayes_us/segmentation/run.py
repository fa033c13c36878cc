"""One segmentation from scan to result: the evidence and its start, then the chains."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.budget import cores, memory_budget
from napari_bayes_us.core.cluster import active_client
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, Scan, is_lazy
from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.evidence.cell_model import CellModel
from napari_bayes_us.evidence.echoes import Echoes
from napari_bayes_us.evidence.interface import Evidence, class_order
from napari_bayes_us.evidence.log_odds import LogOdds, LogOddsEvidence
from napari_bayes_us.evidence.reading import read_once
from napari_bayes_us.evidence.site_model import NEGLIGIBLE, Counts
from napari_bayes_us.evidence.survey import survey
from napari_bayes_us.potts.lattice import Chunking, Lattice
from napari_bayes_us.potts.plan import Plan
from napari_bayes_us.segmentation import outputs
from napari_bayes_us.segmentation.chains import Chains
from napari_bayes_us.segmentation.class_count import choose_classes
from napari_bayes_us.segmentation.diagnostics import Diagnostics, diagnose, rounds_agree
from napari_bayes_us.segmentation.initialisation import StartSearch
from napari_bayes_us.segmentation.options import MOST_CLASSES, SegmentOptions
from napari_bayes_us.segmentation.result import Segmentation
from napari_bayes_us.segmentation.rounds import BaggedEvidence
from napari_bayes_us.segmentation.schedule import ROUND, Schedule
from napari_bayes_us.segmentation.upsampling import Upsampler


class Run:
    """Holds what a segmentation has worked out so far."""

    evidence: Evidence  # once `find_start` has yielded
    chains: Chains  # once `build` has ended

    @serial_blas
    def __init__(
        self, scan: Scan, roi: Array | Box | None, scribbles: Array | None, options: SegmentOptions,
        log_odds: LogOdds | None = None,
    ) -> None:  # fmt: skip
        self.scan, self.options = scan, options
        self.rng = np.random.default_rng(options.seed)
        self.client, self.budget = active_client(), memory_budget(options.memory)
        self.lattice: Lattice | None = None
        if log_odds is None:
            scan, echoes = read_once(scan, roi, scribbles, self.budget)
        else:
            echoes = Echoes.of(scan, roi, scribbles)
        scribbled = _scribbled_classes(echoes.scribbles, options.classes)
        if log_odds is None:
            found = survey(scan, echoes, options.speckle == "independent", options.dynamic_range)
            search = StartSearch(found, options, scribbled, self.rng)
            model, self._candidates = found.model, _speckle_evidence(search, options)
        else:
            given = LogOddsEvidence(scan, echoes, log_odds, options.chains)
            model, self._candidates = given.model, iter([given])
        self.schedule = Schedule.of(options, model)

    def plan(self) -> tuple[Plan, Chunking]:
        """Refuses a job that does not fit."""
        self.storage, budget = outputs.Storage.plan(
            self.evidence, is_lazy(self.scan.data), self.budget
        )
        kept = self.schedule.most - self.schedule.burn_in
        plan = replace(self.evidence.plan, chains=self.options.chains, kept=kept)
        chunking = Chunking.of(plan, self.options.workers or cores(), budget, self.client)
        self.storage.require_room(0 if self.client else chunking.disk)
        return plan, chunking

    def find_start(self) -> Iterator[tuple[Callable[[], Array], Callable[[], Segmentation]]]:
        """Search for the mode to start in, yielding ways to the best labels and result so far."""
        search_on = serial_blas(lambda: next(self._candidates, None))
        for number, evidence in enumerate(iter(search_on, None)):
            self.evidence, parameters = evidence, evidence.parameters[0].copy()
            if number == 0:
                self.plan()
            counts = outputs.single_sample(evidence, evidence.start_labels)
            yield (
                partial(outputs.current_labels, evidence, counts, parameters, self.storage.lazy),
                partial(self._start_as_result, evidence, counts, parameters),
            )

    def build(self) -> Iterator[None]:
        """Read the whole scan into a lattice and start the chains on it."""
        plan, chunking = self.plan()
        loader = partial(self.evidence.loader, self.storage.read_voxels)
        self.lattice = Lattice(plan, loader, chunking, self.client)
        yield from self.lattice.build()
        self.chains = Chains(self.lattice, self.evidence, self.options, self.schedule, self.rng)

    def close(self) -> None:
        if self.lattice is not None:
            self.lattice.host.close()

    def current_sample(self, frozen: bool) -> Callable[[], Array]:
        """A way to the first chain's labels; `frozen` as they are now, if a copy is cheap."""
        evidence, lattice = self.evidence, self.chains.lattice
        counts = outputs.single_sample(evidence, (lattice.snapshot() if frozen else lattice).labels)
        parameters = evidence.parameters[0].copy()
        return partial(outputs.current_labels, evidence, counts, parameters, self.storage.lazy)

    def diagnose(self) -> Diagnostics:
        chains, sizes = self.chains, self.chains.lattice.sizes.min(axis=0)
        occupied = sizes >= min(max(10, sizes.sum() * 2 * NEGLIGIBLE), sizes.max())
        return diagnose(chains.trace(chains.iteration - chains.kept, chains.iteration), occupied)

    def rounds_agree(self) -> bool:
        """Whether the independent runs so far pin down what users read."""
        chains, kept = self.chains, np.s_[self.chains.burn_in : self.chains.iteration]
        sizes = chains.size_trace[kept].swapaxes(0, 1)
        laws = self.evidence.named(chains.parameter_trace[kept].swapaxes(0, 1))
        return rounds_agree(sizes, list(laws.values()), chains.lattice.doubt(chains.tallied), ROUND)

    def _start_as_result(
        self, evidence: Evidence, counts: Counts, parameters: np.ndarray
    ) -> Segmentation:
        """For a run that is stopped before its first iteration: the start, as its only draw."""
        draws = evidence.named(parameters[None, None]) | {"beta": evidence.start_betas[:1, None]}
        unknown = Diagnostics(dict.fromkeys(draws, np.nan), dict.fromkeys(draws, np.nan))
        return self._result(evidence, counts, evidence.levels(parameters), draws, unknown)

    def result(self, status: str) -> Segmentation:
        chains, evidence, grid = self.chains, self.evidence, self.evidence.model.grid
        first = chains.iteration - (chains.kept or 1)
        levels = evidence.levels(chains.parameter_trace[first : chains.iteration])
        result = self._result(
            evidence,
            outputs.Tallies.gather(chains.lattice, grid, chains.tallied, self.storage),
            np.median(levels[:, : None if chains.kept else 1], axis=(0, 1)),
            chains.trace(first, chains.iteration),
            self.diagnose(),
            chains.size_trace[first : chains.iteration],
        )
        runs = self.options.chains * (chains.round + 1) if evidence.settling else 0
        return replace(
            result, status=status, iterations=chains.iteration, restarts=chains.restarts, runs=runs
        )

    def _result(
        self, evidence: Evidence, counts: Counts, levels: np.ndarray, draws: dict[str, np.ndarray],
        diagnostics: Diagnostics, sizes: np.ndarray | None = None,
    ) -> Segmentation:  # fmt: skip
        storage, shape = self.storage, self.scan.shape
        upsampler = Upsampler(evidence.model, evidence.echoes, counts, levels)
        labels, voxels = outputs.stored_labels(upsampler, storage)
        order = class_order(levels, evidence.empty(voxels), evidence.fixed)
        if (order != np.arange(len(order))).any():
            upsampler = replace(upsampler, order=order)
            del labels
            labels, voxels = outputs.stored_labels(upsampler, storage)
        return Segmentation(
            scan=self.scan,
            labels=outputs.finished_labels(labels, shape, storage.lazy),
            make_probabilities=outputs.later_probabilities(upsampler, labels, storage.lazy),
            draws={name: d[..., order] if d.ndim == 3 else d for name, d in draws.items()},
            options=self.options,
            status="stopped",
            iterations=0,
            voxels=tuple(map(int, voxels)),
            size_deviations=() if sizes is None else _relative_deviations(sizes[..., order]),
            scribbles=evidence.echoes.scribbles,
            **diagnostics._asdict(),
            **evidence.findings_so_far()._asdict(),
        )


def _relative_deviations(sizes: np.ndarray) -> tuple[float, ...]:
    """Of (draw, chain, K) sizes, of which a checkpoint of version 1 leaves the first unknown."""
    deviations = np.nanstd(sizes, axis=(0, 1)) / np.maximum(np.nanmean(sizes, axis=(0, 1)), 1)
    return tuple(deviations.tolist())


def _speckle_evidence(search: StartSearch, options: SegmentOptions) -> Iterator[Evidence]:
    """From the best start so far and, at last, with a start for each chain."""
    classes = options.classes
    best, *others = yield from (
        search.run(classes) if isinstance(classes, int) else choose_classes(search)
    )
    starts = [search.refined(best), *others]
    if isinstance(search.model, CellModel):
        yield BaggedEvidence(search, starts, options)
    else:
        yield search.evidence([starts[chain % len(starts)] for chain in range(options.chains)])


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
