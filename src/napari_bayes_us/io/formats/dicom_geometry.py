"""Where and when each DICOM frame lies, whether it is one of a file's or a file of a series."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import EnhancedUSVolumeStorage

from napari_bayes_us.io.formats.dicom_regions import is_resized, panes_of
from napari_bayes_us.io.geometry import affine_from, same_scale
from napari_bayes_us.io.volume import Volume

_UNTURNED = (1, 0, 0, 0, 1, 0)
_MOST_TILT = 2e-3  # radians: half a pixel at a depth of 250


def is_enhanced(dataset: Dataset) -> bool:
    return (
        "SharedFunctionalGroupsSequence" in dataset or "PerFrameFunctionalGroupsSequence" in dataset
    )


@dataclass(eq=False)
class Frame:
    dataset: Dataset
    index: int = 0

    @cached_property
    def _holders(self) -> list[Dataset]:
        own = self.dataset.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.dataset.get("SharedFunctionalGroupsSequence") or []
        return [*own[self.index : self.index + 1], *shared]

    def get(self, group: str, name: str) -> Any:
        """An attribute: the frame's own, the one that all frames share, or the classic one."""
        for holder in self._holders:
            if group in holder and (items := holder.get(group)) and name in items[0]:
                return items[0].get(name)
        return self.dataset.get(name)

    @cached_property
    def _pose(self) -> tuple[Any, Any]:
        """In patient space if the frame has a place there, and else in the volume's own."""
        position = self.get("PlanePositionSequence", "ImagePositionPatient")
        if not position and (own := self.get("PlanePositionVolumeSequence", "ImagePositionVolume")):
            return own, self.get("PlaneOrientationVolumeSequence", "ImageOrientationVolume")
        return position, self.get("PlaneOrientationSequence", "ImageOrientationPatient")

    @cached_property
    def position(self) -> tuple[float, ...]:
        return tuple(map(float, self._pose[0] or ()))

    @cached_property
    def directions(self) -> np.ndarray:
        """Unit vectors down the columns and along the rows."""
        vectors = np.array(self._pose[1] or _UNTURNED, float).reshape(2, 3)[::-1]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.directions[1], self.directions[0])

    @cached_property
    def spacing(self) -> tuple[float, ...] | None:
        panes = panes_of(self.dataset)
        if is_resized(self.dataset, panes):
            return None
        if panes and panes[0].spacing:
            return panes[0].spacing
        steps = tuple(map(float, self.get("PixelMeasuresSequence", "PixelSpacing") or ()))
        is_real = steps != (1, 1) or is_enhanced(self.dataset)
        return steps if len(steps) == 2 and min(steps) > 0 and is_real else None

    @cached_property
    def moment(self) -> float:
        """A number that the frames of one time share, and that grows with time."""
        indices = self.get("FrameContentSequence", "DimensionIndexValues")
        if self.dataset.get("SOPClassUID") == EnhancedUSVolumeStorage and np.size(indices) == 3:
            return indices[0]  # this class always lists time, place and data type
        return float(
            self.get("FrameContentSequence", "TemporalPositionIndex")
            or self.get("TemporalPositionSequence", "TemporalPositionTimeOffset")
            or self.dataset.get("TemporalPositionIdentifier")
            or 0
        )


def volumes_of(frames: list[Frame]) -> list[list[Frame]]:
    """One list for each time, in the order of its slices; or one list in the order of time."""
    kinds = _grouped(frames, lambda frame: frame.get("ImageDataTypeSequence", "DataType"))
    frames = sorted(
        kinds.get("TISSUE_INTENSITY", frames),
        key=lambda frame: (frame.moment, int(frame.dataset.get("InstanceNumber") or 0)),
    )
    poses = list(_grouped(frames, lambda f: (f.position, f.directions.tobytes())).values())
    moments = list(_grouped(frames, lambda frame: frame.moment).values())
    if len(poses) == 1:
        return [frames]
    if len(moments) > 1 and min(map(len, moments)) > 1:
        return [_in_order(each) for each in moments]
    if len(set(map(len, poses))) > 1:  # a probe that paused
        return [frames]
    return [_in_order(list(each)) for each in zip(*poses, strict=True)]


def _grouped(frames: list[Frame], key: Callable[[Frame], Hashable]) -> dict[Hashable, list[Frame]]:
    groups: dict[Hashable, list[Frame]] = {}
    for frame in frames:
        groups.setdefault(key(frame), []).append(frame)
    return groups


def are_parallel(frames: list[Frame]) -> bool:
    return np.ptp([frame.directions for frame in frames], axis=0).max() < _MOST_TILT


def _in_order(frames: list[Frame]) -> list[Frame]:
    """Along the normal. One file's frames that already run against it stay as they are."""
    if not are_parallel(frames) or not all(frame.position for frame in frames):
        return frames
    heights = np.array([frame.position for frame in frames]) @ frames[0].normal
    if frames[0].dataset is frames[-1].dataset and (np.diff(heights) < 0).all():
        return frames
    return [frames[index] for index in np.argsort(heights, kind="stable")]


def place(volume: Volume, frames: list[Frame]) -> None:
    """Set the geometry. Frames without one step between them are time."""
    first, is_stack = frames[0], len(volume.shape) == 3
    step = _step(volume, frames) if is_stack else None
    if is_stack and step is None:
        volume.time_axis = 0
    if not all(same_scale(frame.spacing, first.spacing) for frame in frames):
        volume.notes.append("Its frames have different scales, so no spacing holds for them all.")
    elif first.spacing:
        down, across = first.directions * np.array(first.spacing)[:, None]
        volume.affine = affine_from([step, down, across], first.position)
        between = None if step is None else float(np.linalg.norm(step))
        volume.spacing = (between, *first.spacing)[-len(volume.shape) :]
    elif np.size(ratio := first.dataset.get("PixelAspectRatio")) == 2 and min(ratio) > 0:
        volume.aspect = ratio[0] / ratio[1]


def _step(volume: Volume, frames: list[Frame]) -> np.ndarray | None:
    """The vector from one slice to the next, or None if there is no single one."""
    first = frames[0]
    if not are_parallel(frames):
        volume.notes.append("The slices are not parallel, so they make no regular volume.")
        return None
    if len(frames) > 1 and all(frame.position for frame in frames):
        steps = np.diff([frame.position for frame in frames], axis=0)
        mean = steps.mean(axis=0)
        is_even = np.abs(steps - mean).max() < 0.05 * np.linalg.norm(mean)
        if is_even and abs(mean @ first.normal) > 1e-9:
            return mean
        if steps.any():
            volume.notes.append("The slices are unevenly spaced, or some are missing.")
        return None
    gap = float(first.get("PixelMeasuresSequence", "SpacingBetweenSlices") or 0)
    is_cine = any(name in first.dataset for name in ("FrameTime", "FrameTimeVector", "CineRate"))
    return first.normal * gap if gap and not is_cine else None
