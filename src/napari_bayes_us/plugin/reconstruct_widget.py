"""The Reconstruction dock: pick a scan, press Run, and get a better one."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from magicgui import widgets as mg
from napari.components import ViewerModel
from napari.layers import Image, Shapes
from napari.utils.events import Event

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.plugin.bmode_widget import show_side_by_side
from napari_bayes_us.plugin.docks.forms import (
    Fold,
    LayerPicker,
    OptionsForm,
    OutputDock,
    RunStrip,
    Status,
    is_scan,
)
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import LayerData, layers_of, scan_of
from napari_bayes_us.reconstruction.options import ReconstructOptions
from napari_bayes_us.reconstruction.reconstruct import reconstruct
from napari_bayes_us.reconstruction.result import Reconstruction

PROBE = ("frequency", "bandwidth", "f_number", "sound_speed")
MEAN = "reconstructed"


@dataclass(frozen=True)
class _Stage:
    message: str
    result: Reconstruction | None = None
    layers: list[LayerData] | None = None
    summary: str = ""


def _stages(scan: Scan, keywords: dict[str, Any], stop: threading.Event) -> Iterator[_Stage]:
    """The image comes first where its uncertainty takes many more solves."""

    def stop_if_asked(_: Progress) -> None:
        if stop.is_set():
            raise CancelledError

    yield _Stage("Reconstructing…")
    result = reconstruct(scan, progress=stop_if_asked, **keywords)
    summary = result.summary()
    if result.solver == "cg" and isinstance(result.mean, np.ndarray):
        stopped = f"{summary} Stopped before the uncertainty was known."
        yield _Stage("Estimating the uncertainty…", result, layers_of(result.scan, MEAN), stopped)
    with suppress(CancelledError):
        layers = layers_of(result, "")
        if result.std_error:
            summary += f" The std layer is good to about {max(result.std_error, 0.01):.0%}."
        yield _Stage("", result, layers, summary)


class ReconstructWidget(OutputDock):
    """Deconvolves RF and IQ, and despeckles other scans, with no weight to guess."""

    purpose = "Take blur and noise out of a scan, and see how certain the result is."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.result: Reconstruction | None = None
        self._mean: Image | None = None
        self._stop = threading.Event()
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
        self.kept = Status(self)
        self.send = mg.PushButton(
            text="Segment the result", tooltip="Open the segmentation dock and run it on this."
        )  # fmt: skip
        self.compare = mg.PushButton(
            text="Before and after", tooltip="Show the scan and the result side by side, as B-mode."
        )  # fmt: skip
        self.extend([self.image, self.blur, self.probe, self.more, self.strip])
        self.extend([self.lesion, self.kept, self.compare, self.send])
        self.image.changed.connect(self.blur.reset_choices)
        self.lesion.changed.connect(self._show_contrast)
        self.compare.clicked.connect(self._compare)
        self.send.clicked.connect(self._segment)
        self.strip.stop_button.clicked.connect(lambda: self._stop.set())
        self._show_contrast()

    def _job(self) -> Job:
        image, blur = self.image.chosen(), self.blur.value
        scan, keywords = scan_of(image), self.form.values()
        if isinstance(blur, Shapes):
            keywords["wire"] = self._box(blur, image)
        elif blur is not None:
            keywords["psf"] = scan_of(blur).data
        self._outputs_over(image)
        stop = self._stop = threading.Event()

        def show(stage: _Stage) -> Iterator[None]:
            stop.clear()  # lazy layers go on solving tiles
            yield from self._show(stage)
            self.strip.status.say(stage.summary)

        job = Job(
            lambda: _stages(scan, keywords, stop),
            frame=lambda stage: stage if stage.result and stage.message else None,
            on_frame=self._preview,
            on_result=show,
        )
        job.on_end.append(lambda ended: stop.set() if ended.error else None)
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

    def _preview(self, stage: _Stage) -> None:
        list(self._show(stage))

    def _show(self, stage: _Stage) -> Iterator[None]:
        outputs, result = self._outputs, stage.result
        if outputs is None or result is None or stage.layers is None:
            return
        if result.domain == "log":  # the same greys before and after, so that they compare
            same = {name: getattr(outputs.image, name) for name in ("contrast_limits", "gamma")}
            stage.layers[0][1].update(same)
        yield from outputs.show_result(stage.layers)
        for data, look, _ in stage.layers:
            if (layer := self._layer_with(data)) is not None:
                layer.contrast_limits = look["contrast_limits"]
        if (mean := self._layer_with(stage.layers[0][0])) is not None:
            self.viewer.layers.selection.active = mean
        self._mean, self.result = mean, result
        self.lesion.native.setSuffix(f" {result.unit}")
        if result.unit == "pixels" and self.lesion.value == 1:
            self.lesion.value = 20
        self._show_contrast()

    def _layer_with(self, data: Array) -> Image | None:
        return next((layer for layer in self.viewer.layers if layer.data is data), None)

    def _show_contrast(self) -> None:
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
