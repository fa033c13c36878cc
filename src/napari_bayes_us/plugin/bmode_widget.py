"""The B-mode dock: one scan or two side by side, as a scanner would show them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from weakref import WeakSet

from magicgui import widgets as mg
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.plugin.docks.forms import Dock
from napari_bayes_us.plugin.docks.parts import LayerPicker, RunStrip, is_scan
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import placement, scan_of
from napari_bayes_us.plugin.window import remove_layers
from napari_bayes_us.speckle.calibration import SPECKLE

WIDEST_RANGE = 100  # dB in a picture's 256 greys, of which the slider shows the top
GAP = 0.03  # of a picture's width


class BModeWidget(Dock):
    """The pictures hide all other layers until Back is pressed."""

    purpose = "Show RF, or any scan, upright and as a scanner would."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._pictures: WeakSet[Image] = WeakSet()
        self._compressed: WeakSet[Image] = WeakSet()  # those that the slider applies to
        self._hidden: WeakSet[Layer] = WeakSet()
        self._order: tuple[int, ...] = ()
        self.image = LayerPicker(self, Image, "Scan", "The scan to show.", accept=is_scan)
        self.beside = LayerPicker(
            self, Image, "Beside it", "A second scan, such as the reconstruction of the first.",
            none="nothing", accept=is_scan,
        )  # fmt: skip
        self.range = mg.Slider(
            label="Dynamic range (dB)", value=int(SPECKLE.usual_range), min=10, max=WIDEST_RANGE,
            tooltip="From black to white. A wider range shows fainter echoes, and more noise.",
        )  # fmt: skip
        self.sector = mg.FloatSpinBox(
            label="Fan angle (°)", max=360, step=1,
            tooltip="From the first beam line to the last, for a curved or phased probe.",
        )  # fmt: skip
        self.sector.native.setSpecialValueText("no fan")
        self.radius = mg.FloatSpinBox(
            label="Probe radius", max=99_999, step=1,
            tooltip="From the fan's apex to the first sample. It is 0 for a phased array.",
        )  # fmt: skip
        self.strip = RunStrip(self, self._job, "Show the pictures upright, on their own.", "Show")
        self.back = mg.PushButton(text="Back", tooltip="Remove the pictures, and show the layers.")
        self.extend([self.image, self.beside, self.range, self.sector, self.radius])
        self.extend([self.strip, self.back])
        self.image.changed.connect(self._scan_chosen)
        self.range.changed.connect(self._apply_range)
        self.back.clicked.connect(self._go_back)
        self.on_close.append(self._go_back)
        self._scan_chosen()

    def _scan_chosen(self) -> None:
        with suppress(InputError):  # Show says what is wrong
            scan = scan_of(self.image.chosen())
            probe = scan.probe if scan.probe and scan.probe.sector else Probe()
            self.sector.value = probe.sector or 0
            self.radius.value = (probe.radius or 0) * _depth_step(scan)
            self.radius.native.setSuffix(" mm" if scan.spacing else " px")

    def _job(self) -> Job:
        from napari_bayes_us.speckle.bmode import bmode

        layers = [self.image.chosen(), *filter(None, [self.beside.value])]
        scans = [self._with_fan(scan_of(layer)) for layer in layers]
        job = Job(
            lambda: [bmode(scan, WIDEST_RANGE) for scan in scans],
            on_result=lambda pictures: self._show(layers, scans, pictures),
        )
        return job.end_with(self.viewer, *layers)

    def _with_fan(self, scan: Scan) -> Scan:
        sector, radius = self.sector.value or None, self.radius.value / _depth_step(scan)
        return replace(scan, probe=replace(scan.probe or Probe(), sector=sector, radius=radius))

    def _show(self, layers: Sequence[Image], scans: list[Scan], pictures: list[Scan]) -> None:
        self._go_back()
        self._hidden.update(layer for layer in self.viewer.layers if layer.visible)
        for layer in self._hidden:
            layer.visible = False
        dims, left = self.viewer.dims, 0.0
        self._order, dims.order = dims.order, tuple(range(dims.ndim))  # the pictures are upright
        for layer, scan, picture in zip(layers, scans, pictures, strict=True):
            shown = Image(
                picture.data,
                rgb=False,
                name=f"{layer.name} B-mode",
                contrast_limits=layer.contrast_limits if scan.signal == "display" else (0, 255),
                interpolation2d="linear",
                translate=(*[0] * (picture.ndim - 1), left),
                metadata={"derived": True},
                **placement(picture),
            )
            self.viewer.add_layer(shown)
            self._pictures.add(shown)
            if scan.signal != "display":
                self._compressed.add(shown)
            left += (1 + GAP) * picture.shape[-1] * picture.steps[-1]
        self._apply_range()
        self.viewer.reset_view()
        self.strip.status.say(f"Showing {' and, on its right, '.join(x.name for x in layers)}.")

    def _apply_range(self) -> None:
        for picture in self._compressed:
            picture.contrast_limits = (255 * (1 - self.range.value / WIDEST_RANGE), 255)
        for layer in filter(None, (self.image.value, self.beside.value)):
            with suppress(InputError):
                scan, white = scan_of(layer), layer.contrast_limits[1]
                if scan.signal in ("rf", "iq") and layer.data is not scan.data:  # it is in dB
                    layer.contrast_limits = (white - self.range.value, white)

    def _go_back(self) -> None:
        with suppress(RuntimeError):  # the window has gone, and Qt's side of the layers too
            remove_layers(self.viewer, *self._pictures)
            for layer in self._hidden:
                layer.visible = True
            if len(self._order) == self.viewer.dims.ndim:
                self.viewer.dims.order, self._order = self._order, ()
            if self._hidden:
                self.viewer.reset_view()
            self.strip.status.say("")
        for layers in (self._pictures, self._compressed, self._hidden):
            layers.clear()


def _depth_step(scan: Scan) -> float:
    return scan.steps[scan.depth_axis] if scan.spacing else 1.0


def show_side_by_side(viewer: ViewerModel, left: Image, right: Image) -> Job | None:
    """Open the B-mode dock, choose these layers in it, and press Show."""
    dock = BModeWidget.opened(viewer, "B-mode", tabify=True)
    dock.image.value, dock.beside.value = left, right
    return dock.strip.run()
