"""napari's reader, over the one table of formats."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeGuard

import napari
from napari.layers import Image

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.maps import Maps
from napari_bayes_us.core.names import legible
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io import files, registry
from napari_bayes_us.io.analysis import Analysis
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.plugin.layers import looks
from napari_bayes_us.plugin.layers.conversion import LayerData, add_layers, layers_of, scan_of
from napari_bayes_us.plugin.links import LINK, link_of, open_layers, recent_scans
from napari_bayes_us.plugin.window import guard_canvas, qt_window, unwrapped
from napari_bayes_us.study.folder import INDEX, find_cases
from napari_bayes_us.study.worklist import WORK_FOLDER

_NO_LAYERS: list[Any] = [(None,)]  # how a reader tells napari that it has dealt with the path


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    first = Path(path[0] if isinstance(path, list) else path)
    if not first.suffix:
        try:
            registry.reader_for(first)
        except (InputError, OSError):
            return None
    return read_layers


def read_layers(path: str | list[str]) -> list[LayerData]:
    paths = [Path(each) for each in (path if isinstance(path, list) else [path])]
    if (viewer := napari.current_viewer()) is not None:
        looks.follow(unwrapped(viewer))
    if len(paths) > 1:
        return layers_in(files.open_slices(paths), registry.stem(paths[0].parent))
    if _has_work(paths[0]) and _opens_as_study(paths[0]):
        return _NO_LAYERS
    try:
        analysis = files.open_any(paths[0])
        if _may_be_cases(analysis.thing) and _opens_as_study(paths[0], analysis.thing.ndim == 3):
            return _NO_LAYERS
        return layers_in(analysis, registry.stem(paths[0]))
    except SeveralArrays as several:
        choices = _choices(several)
    except InputError:
        if _opens_as_study(paths[0]):
            return _NO_LAYERS
        raise
    layers = _first_that_opens(paths[0], choices)
    _ask(paths[0], choices, layers)
    return layers


def _has_work(path: Path) -> bool:
    return (path / INDEX).is_file() or any(path.glob(f"{WORK_FOLDER}*/{INDEX}"))


def _may_be_cases(thing: object) -> TypeGuard[Scan]:
    """Pictures of one size stack as well as slices do. Only a step between them makes a volume."""
    return isinstance(thing, Scan) and not (thing.ndim == 3 and all(thing.spacing or [None]))


def _opens_as_study(path: Path, stacks: bool = False) -> bool:
    """Hand a folder of several scans to the Worklist dock, if there is a window for it."""
    viewer = unwrapped(napari.current_viewer())
    if viewer is None or not path.is_dir() or registry.reader_for(path) is not registry.FOLDER:
        return False
    if not _has_work(path) and sum(map(len, find_cases(path))) < 2:
        return False
    from napari_bayes_us.plugin.worklist_widget import WorklistWidget

    (dock := WorklistWidget.opened(viewer, "Worklist")).open(path)
    dock.volume_button.native.setVisible(stacks)
    return True


def _choices(several: SeveralArrays) -> dict[str, str]:
    return {name: several.descriptions.get(name, "") for name in several.choices}


def _first_that_opens(path: Path, choices: dict[str, str]) -> list[LayerData]:
    *others, last = choices
    for variable in others:
        with suppress(InputError):
            return _chosen_layers(path, variable, choices)
    return _chosen_layers(path, last, choices)


def _chosen_layers(path: Path, variable: str, choices: dict[str, str]) -> list[LayerData]:
    """If `variable` is itself a series of volumes, they take its place among the `choices`."""
    try:
        layers = layers_in(files.open_any(path, variable), registry.stem(path))
    except SeveralArrays as several:
        parts = _choices(several)
        if parts.keys() & choices.keys():
            raise
        del choices[variable]
        choices |= parts
        return _chosen_layers(path, several.choices[0], choices)
    link = layers[0][1]["metadata"][LINK]
    link.variable, link.variables = variable, tuple(choices)
    return layers


def _ask(path: Path, choices: dict[str, str], shown: list[LayerData]) -> None:
    """Ask which array is meant while the likeliest shows, so that a script never has to wait."""
    viewer = unwrapped(napari.current_viewer())
    if (window := qt_window(viewer)) is None:
        return
    from qtpy.QtWidgets import QInputDialog

    _, keywords, _ = shown[0]
    first = keywords["metadata"][LINK]
    names = {f"{name} {text}".strip(): name for name, text in choices.items()}
    dialog = QInputDialog(window)
    dialog.setWindowTitle("Choose an image")
    dialog.setLabelText(legible(f"{path.name} holds several images. Which one should be opened?"))
    dialog.setOption(QInputDialog.InputDialogOption.UseListViewForComboBoxItems)
    dialog.setComboBoxItems(list(names))
    dialog.setTextValue(next(text for text, name in names.items() if name == first.variable))

    def answer(text: str) -> None:
        if names[text] == first.variable:
            return
        layers = _chosen_layers(path, names[text], choices)
        if layers[0][2] == "image":  # labels go over the scan instead
            guard_canvas(viewer)
            for layer in list(viewer.layers):
                link = link_of(layer)
                if isinstance(layer, Image) and link is not None and link.scan is first.scan:
                    viewer.layers.remove(layer)
        add_layers(viewer, layers)
        viewer.reset_view()
        if layers[0][1]["metadata"][LINK].variable != names[text]:
            _ask(path, choices, layers)

    dialog.textValueSelected.connect(answer)
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def layers_in(analysis: Analysis, name: str) -> list[LayerData]:
    thing = analysis.thing
    if isinstance(thing, Labels) and not thing.has_image and not analysis.layers:
        return _mask_layers(thing, name)
    layers = layers_of(
        thing, f"{name} labels" if type(thing) is Labels and thing.has_image else name
    )
    if isinstance(thing, Labels | Maps) and thing.has_image:
        layers = layers_of(thing.scan, name) + layers
    for ending, layer in analysis.layers.items():
        for data, keywords, kind in layers_of(layer, ending.replace("{scan}", name)):
            layers.append((data, keywords | {"visible": kind == "labels"}, kind))
    if not isinstance(thing, Labels) or thing.scribbles is None:
        return layers
    masks = (layer for layer in analysis.layers.values() if isinstance(layer, Labels))
    if not any((mask.labels == thing.scribbles).all() for mask in masks):
        marks = Labels(thing.scribbles, thing.scan)
        ((data, keywords, kind),) = layers_of(marks, f"{name} scribbles")
        layers.append((data, keywords | {"visible": False}, kind))
    return layers


def _mask_layers(mask: Labels, name: str) -> list[LayerData]:
    """Over the topmost open scan that the mask belongs to, or else by itself."""
    for layer, scan in _open_scans():
        if mask.matches(scan):
            return layers_of(mask.on(scan), name, over=layer)
    return layers_of(mask, name)


def _open_scans() -> list[tuple[Image | None, Scan]]:
    layers = open_layers()
    if layers is None:
        return [(None, link.scan) for link in recent_scans()]
    scans: list[tuple[Image | None, Scan]] = []
    for layer in sorted(layers, key=lambda layer: layer.visible)[::-1]:
        link = link_of(layer)
        if isinstance(layer, Image) and (link is None or link.role == "scan"):
            with suppress(InputError):
                scans.append((layer, scan_of(layer)))
    return scans
