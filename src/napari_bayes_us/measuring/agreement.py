"""How far two readers agree over a study."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from napari_bayes_us.measuring.comparison import Comparison, LabelAgreement
from napari_bayes_us.measuring.measurement import Measurement

Z95 = 1.96


def icc(ratings: ArrayLike) -> Measurement:
    """The intraclass correlation for absolute agreement of single readings, with its 95% interval.

    This is Shrout and Fleiss's ICC(2,1), from two-way analysis of variance.

    Args:
        ratings: One row per case, and one column per reader.
    """
    table = np.asarray(ratings, float)
    n, k = table.shape
    if n < 3 or not np.ptp(table):
        return Measurement(np.nan)
    table = table - table.mean()
    rows, columns = table.mean(1, keepdims=True), table.mean(0, keepdims=True)
    cases, readers = k * (rows**2).sum() / (n - 1), n * (columns**2).sum() / (k - 1)
    error = ((table - rows - columns) ** 2).sum() / ((n - 1) * (k - 1))
    if readers + error <= 1e-12 * cases:
        return Measurement(1.0, 1.0, 1.0)
    rest = k * readers + (k * n - k - n) * error
    value = n * (cases - error) / (rest + n * cases)
    # Satterthwaite's degrees of freedom, for the sum of the readers' and the error's mean squares.
    parts = np.array([k * value * readers, (n * (1 + (k - 1) * value) - k * value) * error])
    freedom = parts.sum() ** 2 / (parts**2 / (k - 1, (n - 1) * (k - 1))).sum()
    ratios = special.fdtri(n - 1, freedom, [0.975, 0.025])
    low, high = n * (cases - ratios * error) / (ratios * rest + n * cases)
    return Measurement(float(value), float(low), float(high))


@dataclass(frozen=True, eq=False)
class CaseAgreement:
    """One case of a study. It keeps the numbers, and reads the masks again when they are wanted.

    Attributes:
        id: Its name in tables and plots, such as "case_007".
        name: Its file's name, which may name the patient.
        labels: The agreement on each label that either reader drew.
        open: Returns its `Comparison`, with both masks.
    """

    id: str
    name: str
    labels: tuple[LabelAgreement, ...]
    notes: tuple[str, ...]
    open: Callable[[], Comparison] = field(repr=False)

    @property
    def dice(self) -> float:
        """That of its worst label; 1 if neither reader drew anything."""
        return min((each.dice for each in self.labels), default=1.0)


class LabelSummary(NamedTuple):
    """One label over the cases in which both readers drew it, and whose sizes have one unit.

    Attributes:
        sizes: One row per case, with each reader's size.
        missed: How many further cases only one reader drew it in.
        dice: The mean.
        hausdorff_95: The median.
        mean_distance: The median.
        bias: The mean of the second reader's size less the first's. Its `low` and `high` are
            Bland and Altman's 95% limits of agreement.
        icc: Of the sizes, with its 95% interval.
    """

    name: str
    cases: tuple[CaseAgreement, ...]
    sizes: np.ndarray
    missed: int
    dice: float
    hausdorff_95: Measurement
    mean_distance: Measurement
    bias: Measurement
    icc: Measurement

    def __str__(self) -> str:
        missed = f", and in {self.missed} by only one" * bool(self.missed)
        heading = f"{self.name}: drawn by both in {len(self.cases)} cases{missed}."
        figures = (
            f"\n  Mean Dice {self.dice:.3f}. Median 95% Hausdorff {self.hausdorff_95}, and median "
            f"mean distance {self.mean_distance}.\n  Size, second less first: "
            f"{self.bias.value_text}, limits of agreement {self.bias.interval_text or 'unknown'}."
            f"\n  ICC of size: {self.icc}."
        )
        return heading + figures * bool(self.cases)


@dataclass(frozen=True, eq=False)
class StudyComparison:
    """The agreement of two readers over many cases.

    Attributes:
        cases: Those that both readers finished, in the study's order.
        left_out: For each other case's name, why it was not compared.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> distance = np.hypot(*np.ogrid[-30:30, -30:30])
        >>> first = [distance < radius for radius in (8, 14, 20, 26)]
        >>> second = [distance < radius for radius in (11, 14, 21, 25)]
        >>> study = bus.compare(first, second)
        >>> study.worst(1)[0].id, round(study.summaries[0].icc.value, 2)
        ('case_001', 0.98)
    """

    cases: tuple[CaseAgreement, ...]
    left_out: dict[str, str] = field(default_factory=dict)

    @cached_property
    def summaries(self) -> list[LabelSummary]:
        """One for each label's name, and each unit that its sizes come in."""
        found = [(case, each) for case in self.cases for each in case.labels]
        shared = {(x.label, x.name.strip().casefold()) for _, x in found if x.size_a and x.size_b}
        groups = defaultdict(list)
        for case, each in sorted(found, key=lambda pair: _is_nameless(pair[1])):
            name = each.name.strip().casefold()
            # Where the reader who names the labels drew none, the other's go by their values.
            usual = [known for label, known in shared if label == each.label]
            name = usual[0] if _is_nameless(each) and len(usual) == 1 else name
            groups[name, each.size_unit].append((case, each))
        return [_summary(group) for group in groups.values()]

    def worst(self, count: int | None = 5) -> list[CaseAgreement]:
        """The cases that disagree most, lowest Dice first; all of them if `count` is None."""
        return sorted(self.cases, key=lambda case: case.dice)[:count]

    def table(self) -> list[dict[str, object]]:
        """One row per case and label. A case in which neither reader drew has an empty row."""
        return [
            {"case": case.id, **row, "notes": " ".join(case.notes)}
            for case in self.cases
            for row in [each.row() for each in case.labels] or [{}]
        ]

    def summary(self) -> str:
        lines = [f"{len(self.cases)} cases were compared."]
        if blank := sum(not case.labels for case in self.cases):
            lines.append(f"In {blank} of them neither reader drew anything.")
        lines += map(str, self.summaries)
        reasons = defaultdict(list)
        for name, reason in self.left_out.items():
            reasons[reason].append(name)
        lines += [f"Left out ({len(x)}, such as {x[0]}): {why}" for why, x in reasons.items()]
        return "\n".join(lines)

    def __str__(self) -> str:
        worst = [f"  {x.id}  Dice {x.dice:.3f}  {x.name}" for x in self.worst() if x.dice < 1]
        return "\n".join([self.summary(), *["These disagree most:"] * bool(worst), *worst])


def _is_nameless(each: LabelAgreement) -> bool:
    return each.name == f"Label {each.label}"


def _summary(group: list[tuple[CaseAgreement, LabelAgreement]]) -> LabelSummary:
    like = group[0][1]
    drawn = [(case, each) for case, each in group if each.size_a and each.size_b]
    sizes = np.reshape([(each.size_a, each.size_b) for _, each in drawn], (-1, 2))

    def typical(name: str, average: Callable[[list[float]], np.floating]) -> float:
        known = [value for _, each in drawn if np.isfinite(value := getattr(each, name))]
        return float(average(known)) if known else np.nan

    bias = typical("size_difference", np.mean)
    reach = Z95 * float(np.diff(sizes).std(ddof=1)) if len(drawn) > 1 else None
    low, high = (None, None) if reach is None else (bias - reach, bias + reach)
    return LabelSummary(
        name=like.name,
        cases=tuple(case for case, _ in drawn),
        sizes=sizes,
        missed=len(group) - len(drawn),
        dice=typical("dice", np.mean),
        hausdorff_95=Measurement(typical("hausdorff_95", np.median), unit=like.unit),
        mean_distance=Measurement(typical("mean_distance", np.median), unit=like.unit),
        bias=Measurement(bias, low, high, like.size_unit),
        icc=icc(sizes),
    )
