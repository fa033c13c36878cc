"""Writing labels as a binary DICOM Segmentation of the frames that they were drawn on.

highdicom makes the patient, study, equipment and segment modules. It refuses a source of several
frames that has no place in the patient, as every ordinary cine loop is. So it is shown a stand-in
of one frame, and the frames of every kind of source are then listed here.
"""

import json
import re
import warnings
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import highdicom
import numpy as np
from pydicom.datadict import tag_for_keyword
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import UltrasoundImageStorage
from pydicom.valuerep import format_number_as_ds

from napari_bayes_us import __version__
from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.label_boxes import label_boxes
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.io.formats.dicom_geometry import Frame, are_parallel
from napari_bayes_us.io.formats.dicom_source import source_frames
from napari_bayes_us.io.volume import header_text

GROUP, CREATOR, VERSION = 0x0071, "napari-bayes-us", 1  # of our private field
NAMES_THE_PATIENT = (
    "A DICOM SEG refers to its source series, so it holds the patient's name and identifiers. "
    "Keep it as private as the scan."
)
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_GEOMETRY = ("NumberOfFrames", "ImagePositionPatient", "PixelSpacing")


class _Segment(NamedTuple):
    layer_number: int
    layer: Labels
    value: int
    slices: range


def write(path: Path, mask: Labels) -> None:
    sources, segments = _sources_of(mask), _segments(mask)
    seg = _without_frames(sources[0].dataset, segments)
    is_placed = _share_one_place(seg, sources)
    heights = [float(each.position @ each.normal) if is_placed else 0 for each in sources]
    order = np.argsort(heights, kind="stable").tolist()
    ranks = np.argsort(order) + 1
    groups, slices, packed, spare = [], [], [], np.empty(0, bool)
    for number, segment in enumerate(segments, 1):
        solid = segment.layer.labels.reshape(-1, *mask.shape[-2:])
        for index in (index for index in order if index in segment.slices):
            groups.append(_frame_groups(sources[index], number, int(ranks[index]), is_placed))
            slices.append(index)
            # Frames follow each other bit by bit, with no padding between them.
            bits = np.r_[spare, np.asarray(solid[index] == segment.value).ravel()]
            whole, spare = np.split(bits, [bits.size // 8 * 8])
            packed.append(np.packbits(whole, bitorder="little").tobytes())
    pixels = b"".join([*packed, np.packbits(spare, bitorder="little").tobytes()])
    seg.Rows, seg.Columns = mask.shape[-2:]
    seg.NumberOfFrames, seg.PerFrameFunctionalGroupsSequence = len(groups), groups
    seg.PixelData = pixels + bytes(len(pixels) % 2)
    seg.SegmentsOverlap = "UNDEFINED" if mask.overlaps else "NO"
    _describe_grid(seg, sources, heights, is_placed)
    _cite(seg, sources)
    record = {
        "version": VERSION,
        "uid": seg.SOPInstanceUID,
        "header": header_text(mask),
        "slices": slices,
        "layers": [each.layer_number for each in segments],
        "values": [each.value for each in segments],
        "names": [each.layer.name(each.value) for each in segments],
        "colours": [each.layer.colour(each.value) for each in segments],
    }
    seg.private_block(GROUP, CREATOR, create=True).add_new(0x01, "UT", json.dumps(record))
    with replacing(path) as draft:
        seg.save_as(draft, enforce_file_format=True)
    warnings.warn(NAMES_THE_PATIENT, stacklevel=3)


def _sources_of(mask: Labels) -> list[Frame]:
    sources = source_frames(mask.scan) if mask.has_image else []
    if not sources:
        raise InputError(
            "A DICOM SEG refers to the DICOM images that it was drawn on. Give them, unchanged, "
            "as the scan, or save the labels as .seg.nrrd."
        )
    if lacking := [name for name in _UIDS if not all(x.dataset.get(name) for x in sources)]:
        raise InputError(f"The scan has no {lacking[0]} for a DICOM SEG to cite. Use .seg.nrrd.")
    return sources


def _segments(mask: Labels) -> list[_Segment]:
    """Every label that is named or in use. One without voxels gets one empty frame."""
    segments = []
    for number, layer in enumerate(mask.layers):
        boxes = label_boxes(layer.labels.reshape(-1, *mask.shape[-2:]))
        for value in sorted({*boxes, *layer.names} - {0}):
            side = boxes[value][0] if value in boxes else slice(0, 1)
            segments.append(_Segment(number, layer, value, range(side.start, side.stop)))
    if len(segments) >= 2**16:
        raise InputError("A DICOM SEG holds at most 65,535 segments. Use .seg.nrrd.")
    return segments or [_Segment(0, mask, 1, range(1))]


def _without_frames(source: Dataset, segments: list[_Segment]) -> Dataset:
    stand_in = Dataset()
    for tag in source.keys():  # noqa: SIM118 (iterating over the dataset would read its pixels)
        if tag.group < 0x5000 and not tag.is_private:
            stand_in.add(deepcopy(source[tag]))
    stand_in.decode()  # or its text would keep the source's character set
    # highdicom refuses these in an old scanner's form, and quotes an unusual name in a warning.
    as_given = [stand_in[name] for name in _MAY_BE_EMPTY if name in stand_in]
    for name in _MAY_BE_EMPTY:
        stand_in.pop(name, None)
        setattr(stand_in, name, None)
    for name in _GEOMETRY:
        stand_in.pop(name, None)
    stand_in.SOPClassUID, stand_in.Modality = UltrasoundImageStorage, "US"
    stand_in.Rows = stand_in.Columns = 1
    seg = highdicom.seg.Segmentation(
        [stand_in],
        np.ones((1, 1, 1), np.uint8),
        "BINARY",
        [_description(number, each) for number, each in enumerate(segments, 1)],
        series_instance_uid=highdicom.UID(),
        series_number=900,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer=CREATOR,
        manufacturer_model_name=CREATOR,
        software_versions=__version__,
        device_serial_number="0",
        series_description="Segmentation, for research only",
        specific_character_set="ISO_IR 192",
    )
    for element in as_given:
        if element.VR in ("DA", "TM") and element.value:  # once written 1994.11.05 and 11:20:00
            element.value = str(element.value).replace("." if element.VR == "DA" else ":", "")
        seg.add(element)
    return seg


def _description(number: int, segment: _Segment) -> highdicom.seg.SegmentDescription:
    layer, value = segment.layer, segment.value
    made_by = layer.provenance.model
    algorithm = highdicom.AlgorithmIdentificationSequence(
        CREATOR, codes.DCM.ArtificialIntelligence, __version__
    )
    return highdicom.seg.SegmentDescription(
        number,
        re.sub(r"[\\\x00-\x1f]", " ", layer.name(value)).encode()[:64].decode(errors="ignore"),
        codes.SCT.Tissue,
        codes.SCT.Tissue,
        "SEMIAUTOMATIC" if made_by else "MANUAL",
        algorithm if made_by else None,
        display_color=highdicom.color.CIELabColor.from_rgb(
            *(round(255 * part) for part in layer.colour(value))
        ),
    )


def _share_one_place(seg: Dataset, sources: list[Frame]) -> bool:
    """Whether the frames are parallel slices, each with a place of its own in the patient."""
    positions = [each.get("PlanePositionSequence", "ImagePositionPatient") for each in sources]
    if "FrameOfReferenceUID" not in seg or not all(positions) or not sources[0].spacing:
        return False
    return are_parallel(sources) and len({each.position for each in sources}) == len(sources)


def _item(**fields: object) -> Dataset:
    item = Dataset()
    for name, value in fields.items():
        setattr(item, name, value)
    return item


def _decimals(*numbers: float) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]


def _image(dataset: Dataset) -> Dataset:
    return _item(
        ReferencedSOPClassUID=dataset.SOPClassUID, ReferencedSOPInstanceUID=dataset.SOPInstanceUID
    )


def _frame_groups(source: Frame, segment: int, rank: int, is_placed: bool) -> Dataset:
    concept = highdicom.sr.CodedConcept.from_code
    image = _image(source.dataset)
    if "NumberOfFrames" in source.dataset and image.ReferencedSOPClassUID != UltrasoundImageStorage:
        image.ReferencedFrameNumber = source.index + 1
    image.SpatialLocationsPreserved = "YES"
    purpose = codes.DCM.SourceImageForImageProcessingOperation
    image.PurposeOfReferenceCodeSequence = [concept(purpose)]
    derivation = [concept(codes.cid7203.SegmentationImageDerivation)]
    content = _item(DimensionIndexValues=[segment, rank])
    groups = _item(
        DerivationImageSequence=[
            _item(SourceImageSequence=[image], DerivationCodeSequence=derivation)
        ],
        FrameContentSequence=[content],
        SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=segment)],
    )
    if is_placed:
        groups.PlanePositionSequence = [_item(ImagePositionPatient=_decimals(*source.position))]
    else:
        content.TemporalPositionIndex = rank
    return groups


def _describe_grid(
    seg: Dataset, sources: list[Frame], heights: list[float], is_placed: bool
) -> None:
    """What all frames share, and what their two indices count."""
    first, shared = sources[0], Dataset()
    if is_placed and first.spacing:  # GDCM cannot read a spacing that has no orientation
        gaps = np.diff(np.sort(heights))
        gap = gaps.mean() if gaps.size else 1  # readers want a thickness even for one image
        measures = _item(PixelSpacing=_decimals(*first.spacing))
        thickness = first.get("PixelMeasuresSequence", "SliceThickness") or gap
        (measures.SliceThickness,) = _decimals(thickness)
        if gaps.size and np.ptp(gaps) < 0.05 * gap:
            (measures.SpacingBetweenSlices,) = _decimals(gap)
        shared.PixelMeasuresSequence = [measures]
        cosines = _decimals(*first.directions[::-1].ravel())
        shared.PlaneOrientationSequence = [_item(ImageOrientationPatient=cosines)]
    else:  # or readers would look for positions
        seg.pop("FrameOfReferenceUID", None)
        seg.pop("PositionReferenceIndicator", None)
    seg.SharedFunctionalGroupsSequence = [shared]
    place = ("ImagePositionPatient", "PlanePositionSequence")
    time = ("TemporalPositionIndex", "FrameContentSequence")
    segment = ("ReferencedSegmentNumber", "SegmentIdentificationSequence")
    seg.DimensionIndexSequence = [
        _item(
            DimensionOrganizationUID=seg.DimensionOrganizationSequence[0].DimensionOrganizationUID,
            DimensionIndexPointer=tag_for_keyword(name),
            FunctionalGroupPointer=tag_for_keyword(group),
        )
        for name, group in (segment, place if is_placed else time)
    ]


def _cite(seg: Dataset, sources: list[Frame]) -> None:
    datasets = {each.dataset.SOPInstanceUID: each.dataset for each in sources}.values()
    seg.SourceImageSequence = list(map(_image, datasets))
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(map(_image, datasets))
