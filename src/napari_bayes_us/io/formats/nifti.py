"""NIfTI-1 and NIfTI-2, with ITK-SNAP's table of label names beside a mask."""

import gzip
import re
from io import BufferedIOBase, BytesIO
from pathlib import Path

import nibabel
import numpy as np

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import FileGrid, Scan
from napari_bayes_us.io import voxels
from napari_bayes_us.io.axes import set_channels, set_components
from napari_bayes_us.io.geometry import RAS_TO_LPS, affine_from, grid_in_file
from napari_bayes_us.io.volume import (
    MARK,
    Legend,
    Volume,
    doubt_unit_spacing,
    header_text,
    parts,
    plain_name,
)

_LABEL_INTENT, _SCANNER = 1002, 1
_MM_PER_UNIT = {0: 1.0, 1: 1e3, 2: 1.0, 3: 1e-3}  # most programs leave 0, and mean mm
_TABLE_TITLE = "# ITK-SnAP Label Description File"
_TABLE_ROW = re.compile(r'^\s*(\d+)\s+(\d+)\s+(\d+)\s+(\d+)\s+\S+\s+\d\s+\d\s+"(.*)"', re.M)


def read(path: Path, variable: str | None = None) -> Volume:
    with path.open("rb") as start_of_file:
        packed = start_of_file.read(2) == b"\x1f\x8b"
    with gzip.open(path) if packed else path.open("rb") as file:
        header = _read_header(file)
    shape, dtype = header.get_data_shape()[::-1], header.get_data_dtype()
    start = max(header.get_data_offset(), header.single_vox_offset)
    colour = dtype.names is not None
    if colour:
        shape, dtype = (*shape, len(dtype.names)), np.dtype(np.uint8)
    if packed:
        data = voxels.read_deflated(path, 0, shape, dtype, start)
    else:
        data = voxels.read_raw(path, start, shape, dtype)
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        data = data.astype(np.result_type(dtype, np.float32)) * slope + intercept
    volume = Volume(data, colour=colour, layers=_read_table(path))
    if len(header.get_data_shape()) == 5:  # the axes are x, y, z, time and components
        (set_channels if dtype.kind == "c" else set_components)(volume, 0)
    if len(volume.shape) > 3:
        volume.time_axis = len(volume.shape) - 4
    while len(volume.shape) > 3 and volume.shape[0] == 1:
        volume.take(0, 0)
    _place(volume, header)
    if header["intent_code"] == _LABEL_INTENT:
        volume.kind = "mask"
    contents = (extension.content for extension in header.extensions if extension.code == 6)
    volume.adopt(next((text[len(MARK) :] for text in contents if text.startswith(MARK)), None))
    return doubt_unit_spacing(volume, declared=header["sform_code"] + header["qform_code"] > 0)


def _read_header(file: BufferedIOBase) -> nibabel.Nifti1Header:
    start = file.read(540)
    file.seek(0)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            return kind.from_fileobj(file, check=False)
    raise InputError("It is truncated or is not NIfTI: it has no whole header.")


def _place(volume: Volume, header: nibabel.Nifti1Header) -> None:
    """Where the two forms differ, ITK takes the scanner's qform, and nibabel the sform."""
    unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7)
    if unit is None:
        return
    to_lps = RAS_TO_LPS @ np.diag([unit, unit, unit, 1])
    if header["sform_code"] or header["qform_code"]:
        matrix = to_lps @ header.get_best_affine()
    else:
        matrix = np.diag([*(unit * (float(step) or 1.0) for step in header["pixdim"][1:4]), 1.0])
    if header["sform_code"] > _SCANNER and header["qform_code"] and header["pixdim"][1:4].all():
        header["pixdim"][0] = header["pixdim"][0] or 1  # as the standard asks
        scanner = to_lps @ header.get_qform()
        if not np.allclose(scanner, matrix, atol=1e-4):
            to_aligned = matrix @ np.linalg.inv(scanner)
            volume.file_grid = FileGrid(None, to_aligned, int(header["sform_code"]))
            volume.notes.append("The file's qform and sform differ. Sizes are by the qform.")
            matrix = scanner
    steps = [matrix[:3, axis] if matrix[:3, axis].any() else None for axis in (2, 1, 0)]
    if matrix[:3, :2].any(axis=0).all():
        volume.affine = affine_from(steps, matrix[:3, 3])


def _table_paths(path: Path) -> list[Path]:
    stem = re.sub(r"\.nii(\.gz)?$", "", path.name, flags=re.I)
    return [path.with_name(stem + ending) for ending in (".labels.txt", ".label", ".txt")]


def _read_table(path: Path) -> list[Legend]:
    for table in filter(Path.is_file, _table_paths(path)):
        rows = _TABLE_ROW.findall(table.read_text("utf-8-sig", errors="replace"))
        if named := {int(row[0]): row for row in rows if int(row[0])}:
            colours = {value: tuple(int(c) / 255 for c in row[1:4]) for value, row in named.items()}
            return [Legend({value: row[4] for value, row in named.items()}, colours)]
    return []


def _table_text(mask: Labels) -> str:
    lines = [_TABLE_TITLE, "# IDX R G B A VIS MSH LABEL", '0 0 0 0 0 0 0 "Clear Label"']
    for value in mask.listed():
        colour = " ".join(str(round(255 * part)) for part in mask.colour(value))
        lines.append(f'{value} {colour} 1 1 1 "{plain_name(mask.name(value))}"')
    return "\n".join([*lines, ""])


def write(path: Path, item: Scan | Labels, label_table: bool = True) -> None:
    data, scan = parts(item)
    header = nibabel.Nifti1Header() if max(scan.shape) < 2**15 else nibabel.Nifti2Header()
    shape, affine = grid_in_file(scan)
    header.set_data_shape(shape[::-1])
    header.set_data_dtype(data.dtype)
    scanner, (_, to_aligned, code) = affine[:, [2, 1, 0, 3]], scan.file_grid
    header.set_qform(RAS_TO_LPS @ scanner, _SCANNER)
    header.set_sform(RAS_TO_LPS @ (scanner if to_aligned is None else to_aligned @ scanner), code)
    header.set_xyzt_units("mm" if scan.spacing else None)
    header.set_slope_inter(1, 0)
    header.extensions.append(nibabel.nifti1.Nifti1Extension(6, MARK + header_text(item).encode()))
    header.write_to(lead := BytesIO())
    wrapper = voxels.GZIP if path.suffix.lower() == ".gz" else None
    table = _table_paths(path)[0]
    has_table = table.is_file() and table.read_bytes().startswith(_TABLE_TITLE.encode())
    if isinstance(item, Labels) and label_table and table.exists() and not has_table:
        raise InputError(f"{table} is not a label table, and would be lost. Choose another name.")
    with replacing(path) as draft:
        with draft.open("wb") as file:
            voxels.write_voxels(file, data, wrapper, lead.getvalue())
        if isinstance(item, Labels) and label_table:
            with replacing(table) as table_draft:
                table_draft.write_text(_table_text(item), "utf-8")
        elif has_table:
            table.unlink()  # it named the labels that this file replaces
