"""The "Scan settings" dock: what the file says about a scan, and the user's corrections."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from magicgui import widgets as mg
from napari.components import ViewerModel
from napari.layers import Image

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io import files
from napari_bayes_us.plugin.docks.forms import Dock
from napari_bayes_us.plugin.docks.options_form import let_shrink
from napari_bayes_us.plugin.docks.parts import LayerPicker, Status, is_scan, row
from napari_bayes_us.plugin.layers import scan_edits
from napari_bayes_us.plugin.layers.conversion import scan_of
from napari_bayes_us.plugin.links import LINK, link_of

_SIGNALS = {"display": "B-mode", "envelope": "Envelope", "rf": "RF", "iq": "IQ"}
_PROBES = {
    "From the picture": None,
    "At the start (top)": Probe(),
    "At the end (bottom)": Probe(reversed=True),
    "No one place (sweep)": Probe(known=False),
}
_AXES = ("Slices", "Rows", "Columns")
_STEPS = ("Slice step", "Pixel height", "Pixel width")


class ScanSettingsWidget(Dock):
    """Every change takes effect at once, for all the other docks."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._showing = False
        self._signals: list[str] = []
        self._variables: tuple[str, ...] = ()
        self._shape: tuple[int, ...] = ()
        self.image = LayerPicker(self, Image, "Scan", "The scan to check.", accept=is_scan)
        self.variable = mg.ComboBox(
            choices=lambda _: self._variables,
            label="Variable",
            tooltip="The file holds several scans. Choose the one to show.",
        )
        self.signal = mg.ComboBox(
            choices=lambda _: [(_SIGNALS[name], name) for name in self._signals],
            label="Signal",
            tooltip="A B-mode picture is what the scanner's screen shows. Envelope, RF and IQ "
            "are research exports, without compression.",
        )
        self.depth_axis = mg.ComboBox(
            choices=self._axis_choices,
            label="Depth axis",
            tooltip="The direction of the beam. In an upright image, depth runs down the rows.",
        )
        self.probe = mg.ComboBox(
            choices=list(_PROBES),
            label="Probe",
            tooltip="Which end of the depth axis the probe is at. Depths and gain start there.",
        )
        self.time_axis = mg.ComboBox(
            choices=lambda _: [("None", -1), *self._axis_choices()],
            label="Time axis",
            tooltip="A cine loop's frames are time. For a sweep, type the step between slices.",
        )
        tip = (
            "In millimetres. Leave the sizes empty if they are unknown: results are then in pixels."
        )
        self.steps = [mg.LineEdit(label=f"{name} (mm)", tooltip=tip) for name in _STEPS]
        self.edit_valid = mg.PushButton(
            text="Edit tissue area",
            tooltip="Show where the scan is taken to be tissue. Erase text, scale bars and "
            "anything else to leave out; paint what is missing.",
        )
        self.reset_valid = mg.PushButton(
            text="Reset area", tooltip="Forget the tissue area, and let each analysis find it."
        )
        self.status = Status(self)
        menus = [self.variable, self.signal, self.depth_axis, self.probe, self.time_axis]
        self.extend(
            [self.image, *menus, *self.steps, row(self.edit_valid, self.reset_valid), self.status]
        )
        for menu in menus:
            let_shrink(menu)
        for step in self.steps:
            step.native.setPlaceholderText("unknown")
            step.native.editingFinished.connect(lambda: self._attempt(self._change_spacing))
        self.variable.changed.connect(lambda: self._attempt(self._change_variable))
        self.signal.changed.connect(lambda: self._attempt(self._change_signal))
        self.depth_axis.changed.connect(lambda: self._attempt(self._change_axes))
        self.probe.changed.connect(lambda: self._attempt(self._change_probe))
        self.time_axis.changed.connect(lambda: self._attempt(self._change_axes))
        self.edit_valid.clicked.connect(lambda: self._attempt(self._edit_valid))
        self.reset_valid.clicked.connect(lambda: self._attempt(self._reset_valid))
        self.image.changed.connect(self._show)
        self._show()

    def _axis_choices(self, _: object = None) -> list[tuple[str, int]]:
        names = _AXES[3 - len(self._shape) :]
        return [(f"{names[axis]} ({size})", axis) for axis, size in enumerate(self._shape)]

    def _show(self, *_: object) -> None:
        try:
            scan = scan_of(self.image.chosen())
        except InputError as error:
            scan = None
            self.status.say(str(error), error=self.image.value is not None)
        controls = [self.signal, self.depth_axis, self.time_axis, self.edit_valid, self.reset_valid]
        for control in (*controls, self.probe, *self.steps):
            control.enabled = scan is not None
        link = link_of(self.image.value) if scan else None
        self._variables = link.variables if link else ()
        self.variable.visible = bool(self._variables)
        if scan is None:
            return
        self._showing, self._shape = True, scan.shape
        self._signals = ["iq"] if scan.signal == "iq" else ["display", "envelope", "rf"]
        for menu in (self.variable, self.signal, self.depth_axis, self.time_axis):
            menu.reset_choices()
        if link and link.variable:
            self.variable.value = link.variable
        self.signal.value, self.depth_axis.value = scan.signal, scan.depth_axis
        self.probe.value = _probe_text(scan.probe)
        self.time_axis.value = -1 if scan.time_axis is None else scan.time_axis
        self.time_axis.visible = self.steps[0].visible = scan.ndim == 3
        for box, text in zip(self.steps[-scan.ndim :], _texts(scan), strict=True):
            box.value = text
        self._showing = False
        units = [] if scan.spacing else ["There is no calibration, so results are in pixels."]
        self.status.say("\n".join([*scan.notes, *units]))

    def _attempt(self, change: Callable[[Image, Scan], str | None]) -> None:
        if self._showing or self.image.value is None:
            return
        try:
            message = change(self.image.value, scan_of(self.image.value))
        except InputError as error:
            if change != self._change_spacing:  # half-typed sizes stay
                self._show()
            self.status.say(str(error), error=True)
            return
        self._show()
        if message:
            self.status.say(message)

    def _apply(self, layer: Image, scan: Scan, about: str, **changes: Any) -> None:
        notes = tuple(note for note in scan.notes if about not in note.lower())
        scan_edits.apply(self.viewer, layer, replace(scan, notes=notes, **changes))

    def _change_signal(self, layer: Image, scan: Scan) -> None:
        self._apply(layer, scan, "signal", signal=self.signal.value)

    def _change_axes(self, layer: Image, scan: Scan) -> None:
        time_axis = None if self.time_axis.value in (-1, None) else self.time_axis.value
        spacing = scan.spacing
        if spacing and scan.time_axis not in (None, time_axis):
            raise InputError("Type the step between the frames in mm: that makes them a volume.")
        about = "depth" if time_axis == scan.time_axis else "frames"
        depth_axis = self.depth_axis.value
        probe = scan.probe if depth_axis == scan.depth_axis else None
        self._apply(layer, scan, about, depth_axis=depth_axis, time_axis=time_axis, probe=probe)

    def _change_probe(self, layer: Image, scan: Scan) -> None:
        from napari_bayes_us.speckle.probe_search import locate_probe

        probe = _PROBES[self.probe.value]
        if probe and not locate_probe(placed := replace(scan, probe=probe)).known:
            probe = locate_probe(placed, has_image=False)  # the user's word beats the outline
        self._apply(layer, scan, "probe", probe=probe)

    def _change_spacing(self, layer: Image, scan: Scan) -> None:
        typed = [box.value.strip() for box in self.steps[-scan.ndim :]]
        if typed == _texts(scan):
            return
        if not any(typed):
            return self._apply(layer, scan, "spacing", spacing=None, affine=None)
        old = zip(_texts(scan), scan.spacing or [None] * scan.ndim, strict=True)
        # A size that was not retyped keeps all its digits.
        spacing = [
            step if text == shown else _length(text)
            for text, (shown, step) in zip(typed, old, strict=True)
        ]
        time_axis = (
            scan.time_axis if scan.time_axis is not None and not typed[scan.time_axis] else None
        )
        if any(step is None for axis, step in enumerate(spacing) if axis != time_axis):
            raise InputError("Fill in the other sizes too. Until then, nothing has changed.")
        about = "spacing" if time_axis == scan.time_axis else "frames"
        self._apply(layer, scan, about, spacing=tuple(spacing), time_axis=time_axis)

    def _change_variable(self, layer: Image, scan: Scan) -> None:
        if scan.source is not None and self.variable.value:
            chosen = files.read(scan.source, variable=self.variable.value)
            layer = scan_edits.replace_data(self.viewer, layer, chosen)
            layer.metadata[LINK].variable = self.variable.value
            self.image.value = layer

    def _edit_valid(self, layer: Image, scan: Scan) -> str:
        scan_edits.edit_valid(self.viewer, layer)
        return "Erase what is not tissue, and paint what is. The next analysis uses it."

    def _reset_valid(self, layer: Image, scan: Scan) -> str:
        scan_edits.reset_valid(self.viewer, layer)
        return "Each analysis now finds the tissue area by itself."


def _probe_text(probe: Probe | None) -> str:
    plain = probe and Probe(probe.reversed and probe.known, known=probe.known)
    return next(text for text, each in _PROBES.items() if each == plain)


def _texts(scan: Scan) -> list[str]:
    return [f"{step:.6g}" if step else "" for step in scan.spacing or [None] * scan.ndim]


def _length(text: str) -> float | None:
    if not text:
        return None
    try:
        length = float(text.lower().removesuffix("mm").replace(",", "."))
    except ValueError:
        length = 0
    if not 0 < length < np.inf:
        raise InputError(f"A size must be a positive number of millimetres, not “{text}”.")
    return length
