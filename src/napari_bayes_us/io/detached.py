"""Write a header and a separate data file so that the pair changes in one step."""

import re
import secrets
from collections.abc import Callable
from pathlib import Path

from napari_bayes_us.atomic import replacing
from napari_bayes_us.io.voxels import write_voxels
from napari_bayes_us.scan import Array


def write_pair(path: Path, header: Callable[[str], bytes], voxels: Array) -> None:
    """Write raw voxels under a new name, then the header that names them; drop the old ones."""
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", path.stem)  # ITK gives spaces and % a meaning here
    data = path.with_name(f"{stem}.{secrets.token_hex(4)}.raw")
    earlier = path.read_bytes() if path.is_file() else b""
    try:
        with replacing(data) as draft, draft.open("wb") as file:
            write_voxels(file, voxels)
        with replacing(path) as draft:
            draft.write_bytes(header(data.name))
    except BaseException:
        data.unlink(missing_ok=True)
        raise
    for name in re.findall(rb" (%b\.[0-9a-f]{8}\.raw)\n" % stem.encode(), earlier):
        path.with_name(name.decode()).unlink(missing_ok=True)
