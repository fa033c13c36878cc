"""napari's layers as arguments, without a dependency on napari.

Whoever holds a layer has imported napari already. Only then is the plugin's adapter loaded, so
a script reads a layer exactly as the docks do.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_ADAPTER = "napari_bayes_us.plugin.layers.arguments"


def is_instance(thing: object, module: str, name: str) -> bool:
    """`isinstance`, for a class that is slow to import. Until it is imported, nothing is one."""
    return isinstance(thing, getattr(sys.modules.get(module), name, ()))


def is_layer(thing: object) -> bool:
    return is_instance(thing, "napari.layers", "Layer")


def adapter() -> ModuleType:
    return import_module(_ADAPTER)


def held_by(thing: Any, scan: object = None) -> Any:
    """The scan, labels or result that a layer shows. Anything else passes through."""
    return adapter().held_by(thing, scan) if is_layer(thing) else thing


def marks_on(marks: Any, scan: object) -> Any:
    """A Labels or Shapes layer as an array on the scan's voxels. Anything else passes through."""
    return adapter().marks_on(marks, scan) if is_layer(marks) else marks


def box_on(box: Any, scan: object) -> Any:
    """The newest shape of a Shapes layer as a box of voxels. Anything else passes through."""
    return adapter().box_on(box, scan) if is_layer(box) else box
