"""How a layer remembers the scan, with its exact geometry, and the result that it shows."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array, Scan

if TYPE_CHECKING:
    from napari.layers import Layer

LINK = "bayes_us"
_serial = count()
_scan_links: "WeakValueDictionary[int, Link]" = WeakValueDictionary()


@dataclass(eq=False)
class Link:
    """What a layer keeps in `metadata[LINK]`.

    Attributes:
        role: "scan" for the scan's own layer, "valid" for its validity mask, the name of a part
            of `result`, or "" for any other output.
        scale: The scale of the scan's layer when it was linked, to notice a later change.
        shown: That layer's data then, likewise.
        mask: What a Labels layer held at first.
        painted_valid: The data of the layer in which the validity mask is edited.
        as_read: The scan before any correction of its settings.
        variable: Which of the file's `variables` the scan is, if it has several.
    """

    scan: Scan
    role: str = ""
    result: Any = field(default=None, repr=False)
    scale: tuple[float, ...] | None = None
    shown: Array | None = field(default=None, repr=False)
    mask: Labels | None = field(default=None, repr=False)
    painted_valid: Array | None = field(default=None, repr=False)
    variable: str | None = None
    variables: tuple[str, ...] = ()
    as_read: Scan | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.role == "scan":
            self.as_read = self.as_read or self.scan
            _scan_links[next(_serial)] = self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return replace(self)


def link_of(layer: "Layer") -> Link | None:
    return layer.metadata.get(LINK)


def link_scan(layer: "Layer", scan: Scan) -> Link:
    """Make `scan` what `scan_of(layer)` returns."""
    link = link_of(layer)
    if link is None or link.role != "scan":
        link = layer.metadata[LINK] = Link(scan, "scan")
    if scan.data is not link.scan.data:
        link.as_read = scan
    link.scan, link.scale, link.shown = scan, tuple(layer.scale), layer.data
    return link


def open_layers() -> "list[Layer] | None":
    """The current viewer's layers, bottom first; None where layers are used without a window."""
    import napari

    viewer = napari.current_viewer()
    return None if viewer is None else list(viewer.layers)


def recent_scans() -> list[Link]:
    """The scans that some layer still shows, newest first: all there is without a window."""
    return list(_scan_links.values())[::-1]
