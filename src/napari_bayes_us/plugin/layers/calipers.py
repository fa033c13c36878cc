"""The layers that show where a measurement was taken: its lines, and the skin surface."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Shapes
from napari.utils.events import Event

from napari_bayes_us.measuring.measurement import TITLES, Measurements
from napari_bayes_us.measuring.skin_surface import grid_points, surface_rows
from napari_bayes_us.plugin.layers import crosshair
from napari_bayes_us.plugin.layers.conversion import geometry_of, scan_of
from napari_bayes_us.plugin.layers.regions import voxels_of
from napari_bayes_us.plugin.window import unwrapped

LINES, SURFACE = "Measured lines", "Skin surface"
OWNER, CORRECTED = "measures", "corrected"
COLOURS = {
    "thickness": "#ffe14d",
    "diameter": "#4dd2ff",
    "top_depth": "#ffffff",
    "deepest_depth": "#ff8ad8",
}
SURFACE_COLOUR = "#ff9933"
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
    texts = [f"{TITLES[name]} {measurements[name].value_text}" for name, _ in lines]
    colours = [COLOURS[name] for name, _ in lines]
    diameter = measurements.lines["diameter"]
    across = [crosshair.slice_axis(viewer)] if image.ndim == 3 else []
    if np.ptp(diameter[:, across], axis=0).any():
        # A line that crosses slices shows in 3D alone, so its shadow is drawn too.
        shadow = diameter.copy()
        shadow[:, across] = measurements.lines["thickness"][0, across]
        lines.append(("diameter", shadow))
    # The numbers are the lines of one legend beside the lesion, so that they meet at no zoom.
    count, ends = len(texts), np.concatenate([ends for _, ends in lines])
    texts = [
        "\n" * at + f"    {text}    " + "\n " * (count - 1 - at) for at, text in enumerate(texts)
    ]
    place, column = (
        measurements.lines["thickness"].mean(axis=0),
        viewer.dims.order[-1] - viewer.dims.ndim,
    )
    is_right = place[column] < image.level_shapes[0][column] / 2
    place[column] = ends[:, column].max() if is_right else ends[:, column].min()
    specks = [np.array([place, place + 1e-3 * np.eye(len(place))[column]])] * count
    edges = [COLOURS[name] for name, _ in lines]
    layer = _layer(viewer, image, LINES)
    layer.text = None
    _clear(layer)
    layer.add_lines([ends for _, ends in lines] + specks, edge_color=edges + colours)
    layer.text = {
        "string": [""] * len(lines) + texts,
        "color": edges + colours,
        "size": 8,
        "anchor": "lower_left" if is_right else "lower_right",
    }
    layer.editable, layer.visible = False, True
    layer.blending = "translucent_no_depth"  # or in 3D the lesion would hide them
    viewer.layers.selection = selected
    crosshair.move_to(viewer, image, measurements.lines["thickness"].mean(axis=0))
    return layer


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
