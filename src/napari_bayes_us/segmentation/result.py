"""What a segmentation returns."""

from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from napari_bayes_us import __version__
from napari_bayes_us.core.labels import Labels, Provenance, Record
from napari_bayes_us.core.scan import Array, as_array, is_lazy
from napari_bayes_us.segmentation.diagnostics import Diagnostics
from napari_bayes_us.segmentation.options import SegmentOptions

ADVICE = "Try fewer classes, a smaller region, a dab of each tissue, or a higher iteration cap."
# These names are keys of the stored format.
_STORED = ("status", "iterations", "rhat", "ess", "dynamic_range", "restarts")


@dataclass(frozen=True, eq=False, kw_only=True)
class Segmentation(Labels):
    """Tissue `Labels` with their probabilities and the sampler's draws.

    Attributes:
        scan: The scan that was segmented.
        labels: uint8 on the scan's grid: 1..K by rising brightness, 0 outside. Scribbled classes
            keep their numbers, and so do a model's, whose `tissues` may begin with 0.
        probabilities: float32 of shape (K, *shape), made on first use; 0 outside. They are
            frequencies in the draws. On cells of uniform speckle, empirical steps correct them
            for the probe's blur.
        draws: Parameters after burn-in. "alpha" and "gamma" (or those of another law) have shape
            (chain, draw, K); "beta" has shape (chain, draw). With log odds for evidence there is
            no law, and "size" holds each class's number of voxels.
        options: The settings used, with the seed.
        status: Why the run ended: "converged", "capped", "completed" (the requested
            `iterations`) or "stopped".
        iterations: How many were run, burn-in included.
        rhat: The worst R-hat over the classes, for each name in `draws`.
        ess: The smallest effective sample size, likewise.
        voxels: How many voxels each class has in `labels`.
        size_deviations: The standard deviation of each class's size over the draws, as a share of
            its mean; empty where that is not known.
        speckle_size: The width of a speckle grain per axis, in voxels.
        gain_db: The fitted gain at each index of the depth axis.
        dynamic_range: Decibels from black to white, for a display image.
        class_evidence: With `classes="auto"`, each candidate's log evidence less the best one's.
        restarts: How often a chain in a worse mode was restarted during burn-in.
        runs: How many short runs were pooled; 0 where each chain ran on unbroken.
        version: The release of this package that ran it.
        scribbles: The marks that pinned voxels to a class.
        model: The `digest` of the learnt model that gave the evidence, if one did.
        cautions: The ways in which the scan is unlike those that the model was taught with.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, _ = bus.simulate_skin(0, (60, 80))
        >>> result = bus.segment(scan, classes=2, beta=1.0, iterations=20, seed=0)
        >>> result.probabilities.shape, result.names, result.provenance.seed
        ((2, 60, 80), {1: 'Class 1', 2: 'Class 2'}, 0)
    """

    kind: ClassVar[str] = "segmentation"

    provenance: Provenance = field(init=False, repr=False)
    notes: tuple[str, ...] = field(init=False, repr=False)
    draws: dict[str, np.ndarray] = field(repr=False)
    options: SegmentOptions = field(repr=False)
    status: str
    iterations: int
    rhat: dict[str, float]
    ess: dict[str, float]
    voxels: tuple[int, ...]
    speckle_size: tuple[float, ...]
    gain_db: np.ndarray = field(repr=False)
    dynamic_range: float | None = None
    class_evidence: dict[int, float] = field(default_factory=dict)
    restarts: int = 0
    runs: int = 0
    size_deviations: tuple[float, ...] = field(default=(), repr=False)
    version: str = field(default=__version__, repr=False)
    model: str = field(default="", repr=False)
    cautions: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        options = asdict(self.options)
        del options["checkpoint"]  # a path can hold a patient's name
        options |= {"model": self.model} if self.model else {}
        tissues = self.tissues or range(1, self.classes + 1)
        super().__init__(
            self.labels,
            self.scan,
            {value: f"Class {value}" for value in tissues if value} | self.names,
            self.colours,
            self.overlaps,
            self.tags,
            (*self.cautions, *self._caveats()),
            tissues=tissues,
            scribbles=self.scribbles,
            provenance=Provenance("Potts", self.version, options, self.options.seed, self.status),
            make_probabilities=self.make_probabilities,
        )

    @property
    def classes(self) -> int:
        return len(self.voxels)

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    def _caveats(self) -> tuple[str, ...]:
        mixed = Diagnostics(self.rhat, self.ess).converged(with_beta=False)
        if self.converged or (self.status == "completed" and mixed):
            return ()
        advice = f" {ADVICE}" if self.status == "capped" else ""
        return (
            f"The segmentation had not converged after {self.iterations} iterations, "
            f"so doubt its labels and intervals.{advice}",
        )

    @property
    def uncertainty(self) -> Array:
        """The probability that each voxel's label is wrong; 0 outside."""
        best = self.probabilities.max(axis=0)
        return (1 - best) * (best > 0 if 0 in self.tissues else self.labels > 0)

    def most_doubtful_slice(self, axis: int = 0) -> int:
        """The index along `axis` at which most voxels are expected to be wrong."""
        doubt = self.uncertainty
        others = tuple(each for each in range(doubt.ndim) if each != axis % doubt.ndim)
        return int(np.argmax(np.asarray(doubt.sum(others))))

    def table(self) -> list[dict[str, float | str]]:
        """One row per class: its size, each parameter's posterior mean and deviation, caveats."""
        rows, notes = [], " ".join((*self.notes, *self.scan.notes))
        for index, (value, voxels) in enumerate(zip(self.tissues, self.voxels, strict=True)):
            row: dict[str, float | str] = {"class": value, "voxels": voxels}
            for name, draws in self.draws.items():
                # Drawn sizes miss the errors that a classifier's cells share; `measure` has them.
                if draws.ndim == 3 and name != "size":
                    values = draws[..., index] if voxels else np.array([np.nan])
                    row |= {name: float(values.mean()), f"{name}_sd": float(values.std())}
            rows.append(row | {"run_status": self.status, "notes": notes})
        return rows

    def summary(self) -> str:
        """A few sentences on how the run ended."""
        ending = {
            "converged": "Converged after {} iterations",
            "capped": "Not converged at the cap of {} iterations",
            "completed": "Ran the {} iterations asked for",
            "stopped": "Stopped after {} iterations",
        }[self.status].format(self.iterations)
        laws = [name for name in self.rhat if name != "beta" and np.isfinite(self.rhat[name])]
        if self.runs and self.converged:
            ending += f": {self.runs} separate runs pin down the labels, sizes and laws"
        if laws:
            rhat, ess = max(self.rhat[n] for n in laws), min(self.ess[n] for n in laws)
            remark = "as runs differ by design" if self.runs else f"{ess:.0f} effective draws"
            ending += f" (R-hat {rhat:.2f}, {remark})"
        sizes = zip(self.tissues, self.voxels, strict=True)
        empty = [f"Class {k} is empty." for k, size in sizes if not size]
        advice = [ADVICE] if self.status == "capped" else []
        return " ".join([f"{ending}.", f"β = {self.draws['beta'].mean():.2f}.", *empty, *advice])

    def corrected(self, painted: Labels) -> Labels:
        after, chances, voxels = painted.labels, self.probabilities, self.voxels
        if not self.equals(after):
            certain = np.stack([after == value for value in self.tissues])
            chances = np.where(after != self.labels, certain, chances)
            voxels = tuple(np.asarray(certain.sum(axis=tuple(range(1, certain.ndim)))).tolist())
        return replace(
            self,
            labels=after,
            scan=painted.scan,
            names=painted.names,
            colours=painted.colours,
            voxels=voxels,
            make_probabilities=partial(as_array, chances),
        )

    def stored(self) -> tuple[dict[str, Array], Record]:
        arrays = super().stored()[0] | {"gain_db": self.gain_db}
        arrays |= {f"draws/{name}": draws for name, draws in self.draws.items()}
        names = (
            *_STORED,
            "voxels",
            "size_deviations",
            "speckle_size",
            "class_evidence",
            "cautions",
            "runs",
        )
        values = {name: getattr(self, name) for name in names}
        return arrays, values | {"options": self.provenance.options}

    @classmethod
    def restored(cls, plain: Labels, arrays: dict[str, Array], values: Record) -> Self:
        draws = [key.removeprefix("draws/") for key in arrays if key.startswith("draws/")]
        options = {each.name for each in fields(SegmentOptions)} & values["options"].keys()
        held = as_array if is_lazy(plain.labels) else np.asarray
        return cls(
            plain.labels,
            plain.scan,
            plain.names,
            plain.colours,
            plain.overlaps,
            plain.tags,
            plain.tissues,
            arrays.get("scribbles"),
            make_probabilities=partial(held, arrays["probabilities"]),
            draws={name: np.asarray(arrays[f"draws/{name}"]) for name in draws},
            options=SegmentOptions(**{name: values["options"][name] for name in options}),
            gain_db=np.asarray(arrays["gain_db"]),
            class_evidence={int(k): each for k, each in values["class_evidence"].items()},
            voxels=tuple(values["voxels"]),
            size_deviations=tuple(values.get("size_deviations", ())),
            speckle_size=tuple(values["speckle_size"]),
            runs=values.get("runs", 0),
            model=values["options"].get("model", ""),
            cautions=tuple(values.get("cautions", ())),
            version=plain.provenance.model_version,
            **{name: values[name] for name in _STORED},
        )
