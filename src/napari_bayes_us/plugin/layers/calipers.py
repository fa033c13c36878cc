"""The layers that show where a measurement was taken: its lines, and the skin surface."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Shapes
from napari.utils.events import Event

from napari_bayes_us.measuring.measurement import Measurements
from napari_bayes_us.measuring.skin_surface import grid_points, surface_rows
from napari_bayes_us.plugin.jobs import unwrapped
from napari_bayes_us.plugin.layers.conversion import geometry_of, scan_of
from napari_bayes_us.plugin.layers.regions import voxels_of

LINES, SURFACE = "Measured lines", "Skin surface"
OWNER, CORRECTED = "measures", "corrected"
COLOURS = {
    "thickness": "#ffe14d",
    "diameter": "#4dd2ff",
    "top_depth": "#ffffff",
    "deepest_depth": "#ff8ad8",
}
SURFACE_COLOUR = "#ff9933"
# How far along its line each number stands, so that they do not meet in the lesion's middle.
TEXT_PLACES = {"thickness": 0.3, "diameter": 0.1, "top_depth": 0.8, "deepest_depth": 0.95}
MOST_PATHS = 48


def show_lines(viewer: ViewerModel, image_layer: Image, measurements: Measurements) -> Shapes:
    """Draw the measured lines and the skin surface over a scan, and go to the thickest slice.

    The lines replace those of an earlier call. A surface that the user has corrected stays.

    Returns:
        The layer of lines.
    """
    viewer, image = unwrapped(viewer), unwrapped(image_layer)
    selected = list(viewer.layers.selection)
    surface = _layer(viewer, image, SURFACE)
    paths = _paths(measurements, scan_of(image).depth_axis)
    current = surface.nshapes == len(paths) and all(map(np.array_equal, surface.data, paths))
    if not (surface.metadata[CORRECTED] or current):
        with surface.events.data.blocker():
            _clear(surface)
            surface.add_paths(paths)

    lines = list(measurements.lines.items())
    texts = [measurements[name].value_text for name, _ in lines]
    diameter, across = measurements.lines["diameter"], _slice_axes(viewer, image)
    if np.ptp(diameter[:, across], axis=0).any():
        # A line that crosses slices shows in 3D alone, so its shadow is drawn too.
        shadow = diameter.copy()
        shadow[:, across] = measurements.lines["thickness"][0, across]
        lines.append(("diameter", shadow))
        texts.append(f"{measurements['diameter'].value_text} in 3D")
    # napari writes a shape's text at its middle, so each number gets a speck of its own.
    specks = [
        start + np.outer(TEXT_PLACES[name] + np.array([0, 1e-3]), end - start)
        for name, (start, end) in lines
    ]
    colours = [COLOURS[name] for name, _ in lines] * 2
    layer = _layer(viewer, image, LINES)
    layer.text = None
    _clear(layer)
    layer.add_lines([ends for _, ends in lines] + specks, edge_color=colours)
    layer.text = {
        "string": [""] * len(lines) + texts,
        "color": colours,
        "size": 10,
        "anchor": "upper_left",
    }
    layer.editable, layer.visible = False, True
    layer.blending = "translucent_no_depth"  # or in 3D the lesion would hide them
    viewer.layers.selection = selected
    go_to(viewer, image, measurements.lines["thickness"])
    return layer


def go_to(viewer: ViewerModel, image: Image, line: np.ndarray) -> None:
    """Show the slice that holds the middle of `line`."""
    world, offset = image.data_to_world(line.mean(0).round()), viewer.dims.ndim - image.ndim
    for axis in _slice_axes(viewer, image):
        viewer.dims.set_point(axis + offset, world[axis])


def own_layer(viewer: ViewerModel, image: Image, role: str) -> Shapes | None:
    owner = (role, image.unique_id)
    return next((each for each in viewer.layers if each.metadata.get(OWNER) == owner), None)


def corrected_surface(viewer: ViewerModel, image: Image) -> np.ndarray | None:
    """The points of the surface in the scan's voxels, if the user has drawn or moved it."""
    layer = own_layer(viewer, image, SURFACE)
    if layer is None or not layer.metadata[CORRECTED]:
        return None
    return voxels_of(layer, np.concatenate(layer.data), image)


def draw_surface(viewer: ViewerModel, image: Image) -> None:
    """Hand the user the tool that draws the surface."""
    layer = _layer(viewer, image, SURFACE)
    viewer.dims.ndisplay = 2
    viewer.layers.selection.active = layer
    layer.visible, layer.mode = True, "add_polyline"


def forget_surface(viewer: ViewerModel, image: Image) -> None:
    """Drop the user's correction."""
    layer = _layer(viewer, image, SURFACE)
    layer.mode, layer.metadata[CORRECTED] = "pan_zoom", False


def _layer(viewer: ViewerModel, image: Image, role: str) -> Shapes:
    layer = own_layer(viewer, image, role)
    if layer is None:
        geometry = geometry_of(image)
        geometry["metadata"] |= {OWNER: (role, image.unique_id), CORRECTED: False}
        scan = scan_of(image)  # a width is in voxels, and the longer side of one sets its look
        width = max(np.multiply(scan.shape, scan.steps)[-2:]) / max(scan.steps[-2:]) / 300
        look = {"edge_width": width, "edge_color": SURFACE_COLOUR, "opacity": 1}
        layer = Shapes(ndim=image.ndim, name=role, **look, **geometry)
        layer.current_edge_color, layer.current_edge_width = SURFACE_COLOUR, width
        if role == SURFACE:
            layer.events.data.connect(_surface_edited)
        viewer.add_layer(layer)
    return layer


def _surface_edited(event: Event) -> None:
    layer = event.source
    if not str(event.action).endswith("ed"):
        return
    if event.action == "added" and not layer.metadata[CORRECTED]:
        with layer.events.data.blocker():  # the user's first line replaces what was found
            layer.remove(list(range(layer.nshapes - 1)))
    layer.metadata[CORRECTED] = layer.nshapes > 0


def _clear(layer: Shapes) -> None:
    layer.selected_data = set()
    layer.data = []


def _slice_axes(viewer: ViewerModel, image: Image) -> list[int]:
    offset = viewer.dims.ndim - image.ndim
    return [axis - offset for axis in viewer.dims.order[:-2] if axis >= offset]


def _paths(measurements: Measurements, depth_axis: int) -> list[np.ndarray]:
    """The surface, as a path on each slice that has one of its points or a measured line."""
    points = measurements.surface
    if not len(points):
        return []
    places = np.delete(points, depth_axis, 1)
    wanted = [np.unique(column.round()) for column in places.T]
    wanted = [each[:: 1 + len(each) // MOST_PATHS] for each in wanted]
    ends = np.delete(np.concatenate(list(measurements.lines.values())), depth_axis, 1)
    if len(wanted) == 2:
        wanted[0] = np.union1d(wanted[0], ends[:, 0].round())
    if len(wanted[-1]) < 2:
        wanted[-1] = np.array([ends[:, -1].min() - 0.5, ends[:, -1].max() + 0.5])
    grid = np.meshgrid(*wanted, indexing="ij")
    paths = grid_points(grid, surface_rows(points, depth_axis, wanted), depth_axis)
    return list(paths.astype(np.float32).reshape(-1, len(wanted[-1]), points.shape[1]))
