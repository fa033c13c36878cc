"""A batch's step that maps a case's scan."""

from collections.abc import Callable
from typing import Any

from napari_bayes_us.core.scan import Scan
from napari_bayes_us.saving import write
from napari_bayes_us.study.store import CaseStore, read_json, write_json

MAPS = "maps.ome.zarr"


def update_maps(
    saved: CaseStore, scan: Callable[[], Scan], recipe: str, options: dict[str, Any]
) -> bool:
    """Map the scan within the case's labels, unless that is done. Returns whether it was mapped.

    The maps have a record of their own, because a person may be saving the case's meanwhile.
    """
    from napari_bayes_us.measuring.maps import maps

    made_from = {"recipe": recipe, "labels": saved.record().get("labels")}
    record = saved.folder / "maps.json"
    if (saved.folder / MAPS).exists() and made_from.items() <= read_json(record).items():
        return False
    echoes = scan()
    found = maps(echoes, saved.load(echoes).labels if made_from["labels"] else None, **options)
    saved.folder.mkdir(parents=True, exist_ok=True)
    write(saved.folder / MAPS, found)
    write_json(record, made_from)
    return True
