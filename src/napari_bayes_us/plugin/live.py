"""A segmentation that forms in the viewer while it is sampled."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.layers import Labels as LabelsLayer

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.keywords import SegmentKeywords
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.options import takes
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.core.scan import Array
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import layers_of, names_in, scan_of
from napari_bayes_us.plugin.layers.outputs import Outputs
from napari_bayes_us.plugin.layers.regions import marks_of, region_of
from napari_bayes_us.plugin.layers.shown_plane import ShownPlane, shown_place
from napari_bayes_us.plugin.window import guard_canvas, unwrapped
from napari_bayes_us.segmentation.options import SegmentOptions

if TYPE_CHECKING:
    from napari_bayes_us.learning.model import Model
    from napari_bayes_us.segmentation.result import Segmentation
    from napari_bayes_us.segmentation.state import State

TRACE_POINTS = 120
LOADING = "Loading the sampler. After installing, it is compiled once, which takes some seconds."


@takes(SegmentOptions)
def live(
    viewer: ViewerModel,
    layer: Image | str,
    classes: int | str = 3,
    *,
    roi: Layer | Array | None = None,
    scribbles: Layer | Array | None = None,
    model: "Model | None" = None,
    **options: Unpack[SegmentKeywords],
) -> Job:
    """Start segmenting an image layer, show the labels as they form, and return at once.

    Args:
        viewer: The napari viewer.
        layer: One of its Image layers, or that layer's name.
        classes: As for `segment`.
        roi: An array, a Labels layer, or a Shapes layer whose shapes go through all slices.
        scribbles: An array or a Labels layer: label k pins voxels to class k.
        model: Your own tissues, from `learn`.
        **options: Those of `segment`.

    Returns:
        The running job. `job.result()` waits for the `Segmentation` while the window stays
        alive, and raises what `segment` would. `job.stop()` ends the run and keeps its samples.
        Deleting the layer cancels it.

    Raises:
        InputError: If the layer is not a scan in this viewer, or an option is unusable.

    Examples:
        >>> import napari
        >>> import napari_bayes_us as bus
        >>> viewer = napari.Viewer()
        >>> layer = viewer.add_image(bus.simulate_skin(shape=(60, 80))[0].data)
        >>> bus.live(viewer, layer, classes=3, iterations=20).result().labels.shape
        (60, 80)
        >>> viewer.close()
    """
    viewer, layer = unwrapped(viewer), unwrapped(layer)
    if not isinstance(layer, Layer | str) or layer not in viewer.layers:
        raise InputError("That is not a layer of this viewer. Add the scan with add_image.")
    layer = viewer.layers[layer] if isinstance(layer, str) else layer
    guard_canvas(viewer)
    settings = SegmentOptions(classes=classes, **options)
    run = LiveRun(Outputs(viewer, layer), roi, scribbles, settings)
    run.model, job = model, run.job
    job.on_progress.append(lambda progress: setattr(viewer, "status", progress.message))
    return job.start()


@cache
def warm_up() -> Job:
    """Load or compile the kernels in the background, while the user chooses settings."""

    def small_run() -> Iterator["State"]:
        from napari_bayes_us.speckle.simulation import simulate_skin

        return _sampler().sample(simulate_skin(0, (4, 40, 50))[0], 2, max_iterations=10, workers=1)

    return Job(small_run).start()


@cache
def _sampler() -> ModuleType:
    """The slow imports, to be made off the UI thread."""
    # napari would fetch these three for its first Labels layer, and stall for a second.
    import_module("pandas")
    import_module("skimage.color.colorconv")
    import_module("vispy.visuals.line.dash_atlas").DashAtlas()
    return import_module("napari_bayes_us.segmentation.sampler")


class Trace(NamedTuple):
    """Parameters at some of the iterations so far; `values` is laid out like `draws`."""

    iterations: np.ndarray
    values: dict[str, np.ndarray]

    @classmethod
    def of(cls, state: "State") -> "Trace":
        """A thinned copy, which costs the same to draw however long the run has been."""
        trace = state.trace
        count = min((values.shape[1] for values in trace.values()), default=0)
        kept = np.linspace(0, count - 1, min(count, TRACE_POINTS)).astype(int)
        iterations = (kept + 1) * (state.iteration / max(count, 1))
        return cls(iterations, {name: values[:, kept] for name, values in trace.items()})


class LiveRun:
    """Joins the sampler to layers. `job` has yet to be started.

    Attributes:
        model: To segment by; after `learn_from`, the one that the run has learnt.
        on_trace: Called with each frame's trace.
        on_result: Called with the result, once its labels are on screen.
    """

    def __init__(
        self,
        outputs: Outputs,
        roi: Layer | Array,
        scribbles: Layer | Array,
        options: SegmentOptions,
    ) -> None:
        image = outputs.image
        if not isinstance(image, Image):
            raise InputError(f"“{image.name}” is not an Image layer. Choose the scan itself.")
        self._options = asdict(options)
        self._scan = scan_of(image)
        self._roi = region_of(roi, image, outputs.viewer)
        self._scribbles = marks_of(scribbles, image, outputs.viewer)
        self._outputs = outputs
        self.model: Model | None = None
        self._strokes: Labels | None = None
        self.on_trace: Callable[[Trace], None] = lambda trace: None
        self.on_result: Callable[[Segmentation], None] = lambda result: None
        for marks in (roi, scribbles):
            outputs.release(unwrapped(marks))
        self._watched, self._warming = None, warm_up()
        self.job = Job(
            self._states,
            frame=self._frame,
            on_frame=self._show_frame,
            finish=self._finish,
            on_result=self._show_result,
        ).end_with(outputs.viewer, image)
        self.job.on_end.append(self._ended)
        self._follow_view()
        outputs.viewer.dims.events.connect(self._follow_view)

    def learn_from(self, layer: LabelsLayer) -> None:
        """Have the run begin by learning from its scribbles, which are in this layer."""
        if self._scribbles is not None:
            self._strokes = Labels(self._scribbles, self._scan, names_in(layer))

    # These three run on the worker thread.

    def _states(self) -> Iterator["Progress | State"]:
        while self._warming.stoppable:  # two threads compiling at once would starve the window
            yield Progress(LOADING)
            time.sleep(0.02)
        if self._strokes is not None:
            yield Progress("Learning from the strokes")
            learn = import_module("napari_bayes_us.learning.learn").learn
            self.model = learn(self._scan, self._strokes, seed=self._options["seed"])
        masks = {"roi": self._roi, "scribbles": self._scribbles}
        yield from _sampler().sample(self._scan, model=self.model, **masks, **self._options)

    def _frame(self, state: "State") -> tuple[Array | None, Trace] | None:
        labels, place = getattr(state, "labels", None), self._place
        if labels is None:
            return None
        if isinstance(labels, np.ndarray) or labels.ndim == 2:
            return np.asarray(labels), Trace.of(state)
        return place and ShownPlane(labels, place), Trace.of(state)

    def _finish(self, state: "State") -> "Segmentation":
        self._last_trace = Trace.of(state)
        return state.result()

    # The rest runs on the UI thread.

    def _follow_view(self, *_: object) -> None:
        self._place = shown_place(self._outputs.viewer, self._outputs.image)

    def _ended(self, _: Job) -> None:
        self._outputs.viewer.dims.events.disconnect(self._follow_view)
        with suppress(RuntimeError):  # the window has gone, and Qt's side of the layers too
            self._outputs.abandon()

    def _show_frame(self, frame: tuple[Array | None, Trace]) -> None:
        labels, trace = frame
        outputs = self._outputs
        if labels is not None:
            outputs.show_sample(labels)
            if outputs.labels is not self._watched:
                self._watched = outputs.labels
                self.job.end_with(outputs.viewer, outputs.labels)
        self.on_trace(trace)

    def _show_result(self, result: "Segmentation") -> None:
        self._show_frame((result.labels, self._last_trace))
        self._outputs.show(layers_of(result, ""))
        self.on_result(result)
