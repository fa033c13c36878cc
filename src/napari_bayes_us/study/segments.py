"""Editing the segments of a scan. No edit takes a voxel from another segment."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import count

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array
from napari_bayes_us.core.sparse import Sparse
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.study.lesions import clear_of, held
from napari_bayes_us.study.text import folded
from napari_bayes_us.study.touch_up import TouchUp
from napari_bayes_us.study.work import Draft, Traits, Work, labels_in

_SPARE_OUTLINES = 5  # undone or replaced ones, kept so that redo brings their intervals back


def sizes(work: Work) -> dict[int, int]:
    """The number of voxels of each segment that has a voxel or a name."""
    found = dict.fromkeys(work.names, 0)
    for _, block in (part for layer in work.layers for part in Sparse.of(layer).parts()):
        for label in labels_in(block):
            found[label] = found.get(label, 0) + int(np.count_nonzero(block == label))
    return dict(sorted(found.items()))


def named(work: Work, name: str) -> int | None:
    """The segment that has this name, in any letter case."""
    return next((x for x in _labels(work) if folded(work.name(x)) == folded(name)), None)


def next_label(work: Work) -> int:
    """A label that no segment has: above all of them, if there is room."""
    used, top = _labels(work), np.iinfo(work.labels.dtype).max
    label = max(used, default=0) + 1
    label = label if label <= top else next(each for each in count(1) if each not in used)
    if label > top:
        raise InputError(f"A scan can have {top} segments. Delete one, or use one of their names.")
    return label


def accept(
    work: Work, lesion: Lesion, name: str, reader: str = "", overlap: bool = False
) -> tuple[int, Lesion]:
    """Add the draft's outline to the segment `name`, in place of the lesion that was reopened.

    Args:
        overlap: Share even a sliver with a neighbour. Otherwise only nested segments share.

    Returns:
        The segment's label, and as much of the outline as it got.
    """
    label = named(work, name) or next_label(work)
    source, start = _reopened(work)
    for each in filter(None, (label, source)):
        require_unlocked(work, each)
    inside, mask = work.voxels(label), Sparse.of(lesion.mask)
    had = inside if start is None else inside | start
    if not overlap:
        lesion = clear_of(lesion, _kept_by_neighbours(work, mask, {label, source}) - had)
    if source and start is not None:
        inside = inside - start if source == label else inside
        _take_from(work, source, start, keep_name=source == label)
    _place(work, label, inside | Sparse.of(lesion.mask))
    work.names.setdefault(label, name)
    work.set_traits(label, hidden=False, reader=reader)
    wanted = {*work.standing_outlines(), *work.outlines[-_SPARE_OUTLINES:]}
    work.outlines = [*(each for each in work.outlines if each in wanted), lesion]
    work.draft = Draft()
    return label, lesion


def delete_reopened(work: Work) -> None:
    source, start = _reopened(work)
    if not source or start is None:
        raise InputError("Reopen the lesion that you want to delete first.")
    require_unlocked(work, source)
    _take_from(work, source, start)
    work.draft = Draft()


def delete(work: Work, label: int) -> None:
    require_unlocked(work, label)
    if _reopened(work)[0] == label:
        work.draft = Draft()
    _take_from(work, label, work.voxels(label))


def rename(work: Work, label: int, name: str) -> None:
    require_unlocked(work, label)
    if not (name := name.strip()):
        raise InputError("A segment needs a name.")
    if named(work, name) not in (None, label):
        raise InputError(f"Another segment is called “{name}”. Choose another name.")
    work.names[label] = name


def reshape(work: Work, label: int, change: TouchUp, overlap: bool = False) -> None:
    """Give a segment the voxels that `change` makes of its own."""
    require_unlocked(work, label)
    if _reopened(work)[0] == label:
        raise InputError(f"“{work.name(label)}” is reopened. Accept or discard its outline first.")
    before = work.voxels(label)
    if not before.any():
        raise InputError(f"“{work.name(label)}” has no voxels yet.")
    after = change(before, work.scan)
    if not after.any():
        raise InputError(f"Nothing would be left of “{work.name(label)}”, so it is unchanged.")
    if not overlap:
        after -= _kept_by_neighbours(work, after, {label}) - before
    _place(work, label, after)
    _settle(work)


def cut_out(work: Work, label: int) -> None:
    """Take from a segment the voxels that others have, which leaves a wall around a cavity."""
    others = (work.voxels(each) for each in _labels(work) if each != label)
    reshape(work, label, lambda inside, _: reduce(Sparse.__sub__, others, inside))


def join(work: Work, labels: Labels) -> list[int]:
    """Add each label of a mask on the same grid as a segment, unless the same one is there.

    Returns:
        The new segments. They keep their numbers and names where those are free.
    """
    joined, added = work.copy(), []  # all or nothing
    for layer in labels.layers:
        values = Sparse.of(layer.mask if isinstance(layer, Lesion) else layer.labels)
        for value in sorted({*map(int, labels_in(values)), *layer.names} - {0}):
            inside, name = values.map(partial(np.equal, value)), layer.name(value)
            twins = [x for x in _labels(joined) if _is_numbered(joined.name(x), name)]
            if not all(joined.voxels(twin).differences(inside) for twin in twins):
                continue
            is_free = value not in _labels(joined) and value <= np.iinfo(joined.labels.dtype).max
            label = value if is_free else next_label(joined)
            spellings = (f"{name} ({number})" if number > 1 else name for number in count(1))
            joined.names[label] = next(each for each in spellings if not named(joined, each))
            joined.traits[label] = Traits(layer.colours.get(value), layer.tags.get(value, ""))
            joined.tissues += (label,) * (value in layer.tissues)
            _place(joined, label, inside)
            added.append(label)
    for box in Sparse.of(work.labels).differences(Sparse.of(joined.labels)):
        work.labels[box] = joined.labels[box]  # a layer may be showing this very array
    work.overlaps, work.names, work.traits = joined.overlaps, joined.names, joined.traits
    work.tissues = joined.tissues
    if added and isinstance(labels, Lesion):
        work.outlines = [*work.outlines, held(labels)]
    elif added:
        work.notes = tuple(dict.fromkeys((*work.notes, *labels.notes)))
    return added


def nearest_lesion(
    work: Work, voxel: Sequence[float], label: int | None = None
) -> tuple[int, Lesion | Sparse]:
    """The piece of a shown segment, or of `label`, that is nearest a point; the inner, in a tie.

    An accepted outline comes back as itself, with its intervals, while its voxels are unedited.
    """
    found = []
    for each, size in sizes(work).items():
        if size and (each == label if label else not work.traits_of(each).hidden):
            distance, nearest = _nearest(work.voxels(each), np.round(voxel), work.scan.steps)
            found.append((distance, size, each, nearest))
    if not found:
        raise InputError("There is no accepted lesion to reopen. Draw a box around a new one.")
    *_, label, nearest = min(found)
    require_unlocked(work, label)
    inside, seed = work.voxels(label), Sparse(work.scan.shape)
    for outline in reversed(work.outlines):
        mask = Sparse.of(outline.mask)
        if mask[nearest] and not _pieces_at(inside, mask).differences(mask):
            return label, outline
    seed[nearest] = True
    return label, _pieces_at(inside, seed)


def middle_of(array: Array) -> np.ndarray:
    """The voxel of a mask that is nearest to its centre, which may itself lie outside."""
    inside = Sparse.of(array)
    centre = sum(places.sum(axis=0) for places in _places(inside)) / inside.count()
    return np.array(_nearest(inside, centre, 1)[1])


def _places(inside: Sparse) -> Iterator[np.ndarray]:
    return (np.argwhere(block) + [side.start for side in box] for box, block in inside.parts())


def _nearest(inside: Sparse, point: ArrayLike, steps: ArrayLike) -> tuple[float, tuple[int, ...]]:
    found = []
    for places in _places(inside):
        distances = np.square((places - point) * steps) @ np.ones(inside.ndim)
        found.append((distances.min(), tuple(places[distances.argmin()].tolist())))
    return min(found)


def _numbered(inside: Sparse, met: Sparse) -> Iterator[tuple[Box, np.ndarray, np.ndarray]]:
    """Boxes with the pieces of `inside` numbered, and how many voxels of `met` each piece has."""
    for box, island in inside.islands():
        if (shared := met[box] & island).any():
            pieces, last = ndimage.label(island, np.ones((3,) * island.ndim))
            yield box, pieces, np.bincount(pieces[shared], minlength=last + 1)


def _pieces_at(inside: Sparse, seeds: Sparse) -> Sparse:
    found = Sparse(inside.shape)
    for box, pieces, shared in _numbered(inside, seeds):
        found[box] |= (shared > 0)[pieces]
    return found


def require_unlocked(work: Work, label: int) -> None:
    if work.traits_of(label).locked:
        raise InputError(f"“{work.name(label)}” is locked. Unlock it in the list to change it.")


def _labels(work: Work) -> list[int]:
    return sorted(set(work.names).union(*map(labels_in, work.layers)) - {0})


def _is_numbered(name: str, plain: str) -> bool:
    return folded(name) == folded(plain) or folded(name).startswith(f"{folded(plain)} (")


def _reopened(work: Work) -> tuple[int | None, Sparse | None]:
    start = work.draft.start
    if start is None or work.draft.label:
        return work.draft.label, start
    # Before segments could overlap, a draft did not have to say which one it came from.
    return int(np.bincount(start.under(work.labels), minlength=2)[1:].argmax()) + 1, start


def _kept_by_neighbours(work: Work, inside: Sparse, own: set[int | None]) -> Sparse:
    """The other segments that `inside` only grazes. One that is mostly within the other nests."""
    kept, size = Sparse(inside.shape), inside.count()
    met = {label for layer in work.layers for label in labels_in(inside.under(layer))}
    for label in met - own:
        for box, pieces, shared in _numbered(work.voxels(label), inside):
            grazed = 2 * shared <= np.minimum(np.bincount(pieces.ravel()), size)
            grazed[0] = False
            kept[box] |= grazed[pieces]
    return kept


def _take_from(work: Work, label: int, part: Sparse, keep_name: bool = False) -> None:
    left = work.voxels(label) - part
    _place(work, label, left)
    if not keep_name and not left.any():
        work.names.pop(label, None)
        work.traits.pop(label, None)
        work.tissues = tuple(each for each in work.tissues if each != label)
    _settle(work)


def _settle(work: Work) -> None:
    """Move each segment down to the first layer that now has room for it."""
    for above in {each for layer in work.overlaps for each in labels_in(layer)}:
        _place(work, above, work.voxels(above))


def _place(work: Work, label: int, inside: Sparse) -> None:
    """Make `inside` the segment's voxels, in the first layer that has room for all of them."""
    for layer in work.layers:
        Sparse.of(layer).map(lambda block: block == label).fill(layer, 0)
    work.add_layer()
    inside.fill(next(layer for layer in work.layers if not inside.under(layer).any()), label)
    work.drop_empty_layers()
