"""The Reconstruction dock: pick a scan, press Run, and get a better one."""

from contextlib import suppress

import numpy as np
from magicgui import widgets as mg
from napari.components import ViewerModel
from napari.layers import Image, Shapes
from napari.utils.events import Event

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.plugin.bmode_widget import show_side_by_side
from napari_bayes_us.plugin.docks.forms import OutputDock
from napari_bayes_us.plugin.docks.more_layers import MoreLayers
from napari_bayes_us.plugin.docks.options_form import OptionsForm
from napari_bayes_us.plugin.docks.parts import Fold, LayerPicker, RunStrip, Status, is_scan
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import LayerData, layers_of, scan_of
from napari_bayes_us.plugin.layers.outputs import Outputs
from napari_bayes_us.plugin.worker import stop_if_asked
from napari_bayes_us.reconstruction.options import ReconstructOptions
from napari_bayes_us.reconstruction.reconstruct import reconstruct
from napari_bayes_us.reconstruction.result import Reconstruction

PROBE = ("frequency", "bandwidth", "f_number", "sound_speed")


class ReconstructWidget(OutputDock):
    """Deconvolves RF and IQ, and despeckles other scans, with no weight to guess."""

    purpose = "Take blur and noise out of a scan, and see how certain the result is."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.result: Reconstruction | None = None
        self._mean: Image | None = None
        self.image = LayerPicker(self, Image, "Scan", "The scan to improve.", accept=is_scan)
        self.blur = LayerPicker(
            self, (Image, Shapes), "Blur",
            "Where the probe's blur is learnt: from the scan's own speckle, from an image of the "
            "blur, or from a box that you drew around a wire target.",
            none="from the speckle",
            accept=lambda layer: is_scan(layer) and layer is not self.image.value,
        )  # fmt: skip
        self.form = OptionsForm(ReconstructOptions)
        probe = [self.form.controls[name] for name in PROBE]
        self.probe = Fold("Probe settings", probe, "Take the blur from the probe's data sheet.")
        self.more = Fold("More settings", [c for c in self.form.advanced if c not in probe])
        self.strip = RunStrip(self, self._job, "Sharpen RF or IQ; remove speckle from other scans.")
        self.lesion = mg.FloatSpinBox(
            label="Lesion size", value=1, min=0.01, max=999, step=0.1,
            tooltip="Smoothing fades small things. See what is left of a lesion this wide.",
        )  # fmt: skip
        self.kept, self.also = Status(self), MoreLayers(self)
        self.send = mg.PushButton(
            text="Segment the result", tooltip="Open the segmentation dock and run it on this."
        )  # fmt: skip
        self.compare = mg.PushButton(
            text="Before and after", tooltip="Show the scan and the result side by side, as B-mode."
        )  # fmt: skip
        self.extend([self.image, self.blur, self.probe, self.more, self.strip])
        self.extend([self.also, self.lesion, self.kept, self.compare, self.send])
        self.image.changed.connect(self.blur.reset_choices)
        self.lesion.changed.connect(self._show_contrast)
        self.compare.clicked.connect(self._compare)
        self.send.clicked.connect(self._segment)
        self.also.on_show = self._say_error
        self._show_contrast()

    def _job(self) -> Job:
        image, blur = self.image.chosen(), self.blur.value
        scan, keywords = scan_of(image), self.form.values()
        if isinstance(blur, Shapes):
            keywords["wire"] = self._box(blur, image)
        elif blur is not None:
            keywords["psf"] = scan_of(blur).data
        outputs = self._outputs_over(image)

        def work() -> tuple[Reconstruction, list[LayerData]]:
            result = reconstruct(scan, progress=stop_if_asked, **keywords)
            return result, layers_of(result, "")

        job = Job(work, on_result=lambda outcome: self._show(outputs, *outcome))
        return job.end_with(self.viewer, image)

    def _box(self, shapes: Shapes, image: Image) -> tuple[slice, ...]:
        """The voxels under the newest shape, in the slice that it was drawn on."""
        if not shapes.data:
            raise InputError(f"“{shapes.name}” is empty. Draw a rectangle around the wire in it.")
        shown = self.viewer.dims.point
        world = ([*shown[: -shapes.ndim], *shapes.data_to_world(at)] for at in shapes.data[-1])
        corners = np.rint([image.world_to_data(point) for point in world]).astype(int)
        sides = zip(corners.min(axis=0).tolist(), corners.max(axis=0).tolist(), strict=True)
        return tuple(slice(max(low, 0), max(high + 1, 0)) for low, high in sides)

    def _show(self, outputs: Outputs, result: Reconstruction, layers: list[LayerData]) -> None:
        if result.domain == "log":  # the same greys before and after, so that they compare
            layers[0][1].update(
                {x: getattr(outputs.image, x) for x in ("contrast_limits", "gamma")}
            )
        (self._mean,), self.result = outputs.show(layers), result
        self.viewer.layers.selection.active = self._mean
        self.strip.status.say(result.summary())
        self.also.offer(outputs, result)
        self.lesion.native.setSuffix(f" {result.unit}")
        if result.unit == "pixels" and self.lesion.value == 1:
            self.lesion.value = 20
        self._show_contrast()

    def _say_error(self) -> None:
        if self.also.value == "std" and (result := self.result) and result.std_error:
            error = f"The std layer is good to about {max(result.std_error, 0.01):.0%}."
            self.strip.status.say(f"{result.summary()} {error}")

    def _show_contrast(self) -> None:
        if self.result is None:
            self.also.forget()
        self.compare.enabled = self.send.enabled = self.lesion.enabled = self.result is not None
        self.kept.say("" if self.result is None else self.result.lesion_summary(self.lesion.value))

    def _compare(self) -> None:
        if self._outputs is not None and self._mean is not None:
            show_side_by_side(self.viewer, self._outputs.image, self._mean)

    def _segment(self) -> None:
        from napari_bayes_us.plugin.segment_widget import send_to_segmentation

        if self._mean is not None:
            send_to_segmentation(self.viewer, self._mean)

    def _forget(self, event: Event) -> None:
        super()._forget(event)
        if self.result is not None and event.value is self._mean:
            self.result = self._mean = None
            self._show_contrast()

    def _forget_all(self) -> None:
        super()._forget_all()
        self.result = self._mean = None
        with suppress(RuntimeError):  # the window has gone, and Qt's side of the controls too
            self._show_contrast()
