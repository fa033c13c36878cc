"""What `learn` returns, and the log odds that it gives a scan."""

import hashlib
import json
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Colour, Record
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.evidence.log_odds import LogOdds
from napari_bayes_us.learning import encoder
from napari_bayes_us.learning.completion import Completion
from napari_bayes_us.learning.features import Plane
from napari_bayes_us.learning.heads import Head
from napari_bayes_us.learning.likeness import Look, differences
from napari_bayes_us.learning.outlines import ABSENT
from napari_bayes_us.learning.recognition import Recogniser
from napari_bayes_us.learning.view import View

FORMAT_VERSION = 1  # of a stored model; raise it whenever its features or its heads change

# A head's probabilities already allow for a cell's surroundings. So the couplings are weak, and
# what the neighbours add back at the usual β, in a smooth region, is first taken out of the odds.
COUPLING = 0.375  # summed over the axes
FROM_NEIGHBOURS = 1.25


class Knowledge(NamedTuple):
    """What carries over to other scans. A lone head takes only the speckle."""

    classifier: Head | Recogniser
    looks: tuple[Look, ...]
    accuracy: dict[int, float]


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """The tissues that `learn` was taught. Pass it to `segment`, or save it with `write`.

    It holds no pixel and no file name. It may keep coarse copies of the masks. It also keeps the
    labels of a partly marked scan, under a digest of that scan, for when it meets it again.

    Attributes:
        labels: The label number of each class, in rising order. 0 is a mask's background.
        names: A name for each label that had one.
        colours: Red, green and blue from 0 to 1, for each label that had a colour.
        cases: How many scans it was taught with.
        network_version: The version of the encoder whose features it takes.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(0, (120, 160))
        >>> model = bus.learn(scan, masks=bus.Labels(truth == 1, scan, names={1: "lesion"}))
        >>> model.labels, model.names, model.cases
        ((0, 1), {1: 'lesion'}, 1)
    """

    kind: ClassVar[str] = "model"

    labels: tuple[int, ...]
    names: dict[int, str]
    colours: dict[int, Colour] = field(repr=False)
    cases: int
    network_version: str = field(repr=False)
    side: int = field(repr=False)  # see `Plane`
    origin: str = field(repr=False)  # a digest of the lessons
    completions: dict[str, Completion] = field(repr=False)  # by `View.digest`
    knowledge: Callable[[], Knowledge] = field(repr=False)  # one scan's marks give it on demand

    @property
    def accuracy(self) -> dict[int, float]:
        """Each label's mean Dice on masks that were held out while learning.

        It is empty unless there were whole masks of at least three images.
        """
        return self.knowledge().accuracy

    @property
    def digest(self) -> str:
        """The same for a model and its copy from a file. Results record it."""
        return hashlib.sha256(json.dumps(self._record()).encode()).hexdigest()[:16]

    def __reduce__(self) -> tuple[Callable, tuple]:
        return self.restored, self.stored()  # for another process, without the scans

    def summary(self) -> str:
        """A few sentences on what was learnt, and how well."""
        name = {k: self.names.get(k) or f"Label {k}" for k in self.labels if k}
        scans = f"{self.cases} scan{'s' * (self.cases > 1)}"
        dice = ", ".join(f"{name[k]} {value:.2f}" for k, value in self.accuracy.items())
        return f"Learnt {', '.join(name.values())} from {scans}." + bool(dice) * (
            f" Dice on held-out images: {dice}."
        )

    @serial_blas
    def cautions(self, scan: Scan) -> tuple[str, ...]:
        """A sentence for each way in which a scan is unlike those taught."""
        view = View.of(scan)
        if view.digest in self.completions:
            return ()
        look = Look.of(Plane.of(view, view.shape[0] // 2, self.side))
        return tuple(differences(look, self.knowledge().looks))

    def log_odds(self, scan: Scan) -> Iterator[LogOdds | None]:
        """None after each plane, to let the caller stop; at last the evidence for the sampler."""
        view = View.of(scan)
        scores = yield from self._scores(view)
        scores = special.log_softmax(scores, axis=-1).clip(2 * ABSENT)
        odds = np.moveaxis(scores - FROM_NEIGHBOURS * np.exp(scores), -1, 0)
        values = np.stack([view.on_scan_axes(each) for each in odds])
        each = COUPLING / np.count_nonzero(np.greater(view.shape, 1))
        yield LogOdds(values, [each] * scan.ndim, view.scan_cell)

    def _scores(self, view: View) -> Generator[None, None, np.ndarray]:
        scores = np.empty((*view.shape, len(self.labels)), np.float32)
        planes = set(range(view.shape[0]))
        if known := self.completions.get(view.digest):
            scores[known.planes] = known.scores
            if not (planes := planes - set(known.planes)):
                return scores
        classifier = self.knowledge().classifier
        for index in planes:
            scores[index] = _plane_scores(classifier, Plane.of(view, index, self.side))
            yield
        if not view.is_solid:
            return scores
        if isinstance(classifier, Head):
            across, *sides = view.steps * view.cell
            return ndimage.gaussian_filter1d(scores, max(1, 2 * np.mean(sides) / across), 0)
        return classifier.volume_scores(view, scores)

    def _record(self) -> Record:
        names = ("labels", "names", "colours", "cases", "network_version", "side", "origin")
        return {name: getattr(self, name) for name in names}

    def stored(self) -> tuple[dict[str, np.ndarray], Record]:
        """Named arrays, and values that JSON can hold."""
        found, looks, accuracy = self.knowledge()
        values = self._record() | {"accuracy": accuracy, "looks": [look[:2] for look in looks]}
        values["completions"] = [*self.completions]
        arrays = {"appearances": np.array([look.appearance for look in looks])}
        parts: dict[str, Head | Completion] = {**self.completions}
        if isinstance(found, Head):
            parts["speckle"] = found
        else:
            parts["rough"] = found.rough
            names = "surround", "pieces", "sureness", "rough_shares"
            values |= {name: getattr(found, name) for name in names}
            arrays |= {} if found.templates is None else {"templates": found.templates}
        for group, part in parts.items():
            for name, array in part._asdict().items():
                arrays[f"{group}/{name}"] = array
        return arrays, values

    @classmethod
    def restored(cls, arrays: dict[str, np.ndarray], values: Record) -> Self:
        """The inverse of `stored`."""
        if values["network_version"] != encoder.VERSION:
            raise InputError(
                f"This model was learnt with version {values['network_version']} of the encoder, "
                f"but version {encoder.VERSION} is installed. Learn it again from the "
                "same labels, or install the release that made it."
            )

        def head(group: str) -> Head:
            return Head(*(arrays[f"{group}/{name}"] for name in Head._fields))

        classifier: Head | Recogniser
        if "speckle/bias" in arrays:
            classifier = head("speckle")
        else:
            classifier = Recogniser(
                head("rough"),
                values["surround"],
                tuple(map(tuple, values["pieces"])),
                arrays.get("templates"),
                values["sureness"],
                tuple(values["rough_shares"]),
            )
        looks = zip(values["looks"], arrays["appearances"], strict=True)
        knowledge = Knowledge(
            classifier,
            tuple(Look(signal, width, appearance) for (signal, width), appearance in looks),
            {int(k): dice for k, dice in values["accuracy"].items()},
        )
        return cls(
            **{name: values[name] for name in ("cases", "network_version", "side", "origin")},
            labels=tuple(values["labels"]),
            names={int(k): name for k, name in values["names"].items()},
            colours={int(k): tuple(rgb) for k, rgb in values["colours"].items()},
            completions={
                digest: Completion(*(arrays[f"{digest}/{name}"] for name in Completion._fields))
                for digest in values["completions"]
            },
            knowledge=lambda: knowledge,
        )


@serial_blas
def _plane_scores(classifier: Head | Recogniser, plane: Plane) -> np.ndarray:
    if isinstance(classifier, Head):
        return classifier(plane.speckle)
    return classifier.rough_scores(plane) if plane.view.is_solid else classifier.plane_scores(plane)
