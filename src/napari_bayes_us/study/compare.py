"""`compare`, and finding the masks that two readers drew on each case."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, Unpack

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.keywords import CompareKeywords
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.layers import held_by
from napari_bayes_us.core.options import takes
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.core.scan import Array, Scan, as_scan, is_array
from napari_bayes_us.io import registry
from napari_bayes_us.io.files import load
from napari_bayes_us.measuring.agreement import CaseAgreement, StudyComparison
from napari_bayes_us.measuring.comparison import Comparison, compare_masks
from napari_bayes_us.saving import write
from napari_bayes_us.study import store
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.compare_options import CompareOptions
from napari_bayes_us.study.folder import INDEX, MASK, find_cases
from napari_bayes_us.study.worklist import WORK_FOLDER, Worklist

Mask: TypeAlias = Labels | Array | str | Path
Study: TypeAlias = Worklist | Sequence[Mask] | Mapping[str, Mask] | str | Path
FINISHED = (store.DONE, store.NO_LESION, store.AUTOMATIC)


@takes(CompareOptions)
def compare(
    a: Mask | Study,
    b: Mask | Study,
    scan: Scan | Array | None = None,
    *,
    progress: Callable[[Progress], object] | None = None,
    **options: Unpack[CompareKeywords],
) -> Any:
    """Compare two masks of one scan, or two readers' masks of a whole study.

    Masks on different grids are placed by patient geometry. Labels are paired by name if both
    masks name all of theirs, and otherwise by value.

    Args:
        a: A mask: `Labels` of any kind, an array, a napari Labels layer or a file. Or a study: a
            `Worklist` or its work folder, a folder of masks, or a list or dictionary of masks.
        b: Another of the same kind. Cases are paired by name, or by place in a list.
        scan: For two masks, the scan to place them on. It gives bare arrays their spacing.
        progress: Called before each case of a study; it may raise to stop the work.
        **options: The settings.

    Returns:
        For two masks, a `Comparison`: each label's Dice, surface distances and sizes, and a
        consensus. For two studies, a `StudyComparison`: those for each case, the limits of
        agreement and the ICC of the sizes, and the cases that disagree most.

    Raises:
        InputError: The masks cannot be placed on one grid, or the studies share no finished case.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> a, b = np.zeros((2, 40, 40), bool)
        >>> a[10:30, 10:20] = b[10:30, 12:22] = True
        >>> lesion = bus.compare(a, b, bus.Scan(np.zeros((40, 40)), "display", spacing=0.5))[1]
        >>> lesion.dice, lesion.hausdorff_95, lesion.unit, lesion.size_difference
        (0.8, 1.0, 'mm', 0.0)
    """
    settings = CompareOptions(**options)
    first, second = _readings(a, _is_work(b)), _readings(b, _is_work(a))
    if first is None and second is None:
        comparison = compare_masks(_mask(a, scan), _mask(b, scan), settings.label)
        if settings.label is not None and not comparison:
            raise InputError(f"Neither mask has the label {settings.label}.")
        return comparison
    if first is None or second is None:
        raise InputError("One is a study and the other a single mask. Give two of the same kind.")
    if scan is not None:
        raise InputError("A study has many scans, so leave the scan out.")
    if isinstance(a, list | tuple) and len(first) != len(second):
        raise InputError(f"The lists have {len(first)} and {len(second)} masks. Give one per case.")
    return _compare_studies(first, _renamed(second, first), settings, progress)


def write_consensus(folder: Path, study: StudyComparison, rule: str = "midway") -> Path:
    """Save each case's consensus in a new folder, as a .seg.nrrd named after its `id`."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and masks in it may have been edited. Name a new one.")
    with replacing(folder) as draft:
        draft.mkdir()
        for case in study.cases:
            name = case.id.replace("/", "_").replace("\\", "_")
            write(draft / f"{name}.seg.nrrd", case.open().consensus(rule))
    return folder


class _Reading(NamedTuple):
    """One reader's mask of one case; `mask` is None if the case is unfinished."""

    id: str
    mask: Callable[[], Labels] | None
    exported_as: str = ""


def _renamed(cases: dict[str, _Reading], like: dict[str, _Reading]) -> dict[str, _Reading]:
    """Under the other reader's names, where "a.png" goes with "a", "a_mask" or its export alone."""

    def spellings(name: str, reading: _Reading) -> set[str]:
        stem = registry.stem(Path(name)) if reading.exported_as else name
        ending = MASK.fullmatch(stem := stem.casefold())
        return {stem, ending[1] if ending else stem, reading.exported_as.casefold()} - {""}

    ours, theirs = (
        {name: spellings(name, each) for name, each in one.items() if name not in other}
        for one, other in ((cases, like), (like, cases))
    )
    if all(each.exported_as for each in (*cases.values(), *like.values())):
        return cases  # two worklists number their cases apart
    pairs = [(a, b) for a in ours for b in theirs if ours[a] & theirs[b]]
    counts = Counter(name for pair in pairs for name in pair)
    names = {a: b for a, b in pairs if counts[a] == counts[b] == 1}
    return {names.get(name, name): each for name, each in cases.items()}


def _compare_studies(
    first: dict[str, _Reading],
    second: dict[str, _Reading],
    settings: CompareOptions,
    progress: Callable[[Progress], object] | None,
) -> StudyComparison:
    def compared(a: Callable[[], Labels], b: Callable[[], Labels]) -> Comparison:
        return compare_masks(a(), b(), settings.label)

    cases, left_out, names = [], {}, list(first | second)
    for done, name in enumerate(names):
        if progress is not None:
            progress(Progress("Comparing", done, len(names)))
        a, b = (each[name].mask if name in each else None for each in (first, second))
        if a is None or b is None:
            who = "The first reader has no" if b else "The second reader has no" if a else ""
            left_out[name] = f"{who or 'Neither reader has a'} finished mask."
            continue
        reopen = partial(compared, a, b)
        try:
            found = reopen()
        except (InputError, OSError) as error:
            left_out[name] = str(error)
            continue
        shown = name if settings.file_names else first[name].id
        cases.append(CaseAgreement(shown, name, found.agreements, found.notes, reopen))
    if not cases:
        example = "".join(f" {name}: {why}" for name, why in list(left_out.items())[:1])
        raise InputError(f"No case could be compared. Cases are paired by their names.{example}")
    return StudyComparison(tuple(cases), left_out)


def _mask(given: Mask, scan: Scan | Array | None = None) -> Labels:
    given = held_by(given, scan)
    given = load(given) if isinstance(given, str | Path) else given
    if not isinstance(given, Labels) and not is_array(given):
        raise InputError(f"compare takes masks, and a {type(given).__name__} is none.")
    if not isinstance(given, Labels):
        return Labels(given, None if scan is None else as_scan(scan))
    return given if scan is None else given.on(as_scan(scan))


def _is_work(given: Mask | Study) -> bool:
    if isinstance(given, str | Path):
        return (registry.located(given) / INDEX).exists()
    return isinstance(given, Worklist)


def _readings(given: Mask | Study, against_work: bool) -> dict[str, _Reading] | None:
    """A study's cases by name; None for a single mask.

    A folder of scans stands for the work in it. But against a work folder, which may be that very
    one, it stands for the masks beside its scans if it has any.
    """
    if isinstance(given, str | Path):
        folder = registry.located(given)
        if not folder.is_dir() or registry.reader_for(folder) is registry.ZARR:
            return None
        has_work = _is_work(folder) or (
            (folder / WORK_FOLDER / INDEX).exists() and not (against_work and find_cases(folder)[1])
        )
        given = Worklist(folder) if has_work else _masks_in(folder)
    if isinstance(given, Worklist):
        return {case.name: _reading(given, case) for case in given}
    if isinstance(given, list | tuple):
        given = {f"number {number}": mask for number, mask in enumerate(given, 1)}
    if not isinstance(given, Mapping):
        return None
    return {
        str(name): _Reading(f"case_{number:03d}", partial(_mask, mask))
        for number, (name, mask) in enumerate(given.items(), 1)
    }


def _reading(worklist: Worklist, case: Case) -> _Reading:
    is_finished = worklist.status(case) in FINISHED
    mask = (lambda: worklist.load(case).mask()) if is_finished else None
    return _Reading(name := case.alias or case.id, mask, name)


def _masks_in(folder: Path) -> dict[str, Path]:
    masks: dict[str, Path] = {}
    for path in sorted(folder.iterdir(), key=registry.natural_order):
        if path.name.lower().endswith(registry.READ_SUFFIXES) and not path.name.startswith("."):
            other = masks.setdefault(registry.stem(path), path)
            if other != path:
                raise InputError(f"{other} and {path.name} are masks of one case. Keep only one.")
    for ending in filter(None, map(MASK.fullmatch, [*masks])):
        masks.pop(ending[1], None)  # a scan, with its mask beside it
    if not masks:
        raise InputError(f"{folder} holds no masks, and is no worklist's work folder.")
    return masks
