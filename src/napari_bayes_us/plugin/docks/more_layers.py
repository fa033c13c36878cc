"""The menu that adds a result's further layers, such as its uncertainty, on request."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from magicgui import widgets as mg

from napari_bayes_us.io.analysis import Result
from napari_bayes_us.plugin.docks.forms import Dock
from napari_bayes_us.plugin.docks.options_form import let_shrink
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import LayerData, layers_of, parts_of
from napari_bayes_us.plugin.layers.outputs import Outputs

NOTHING = "nothing"


class MoreLayers(mg.ComboBox):
    """The choice holds for the next run too.

    Attributes:
        on_show: Called once the chosen layer is on screen.
    """

    def __init__(self, dock: Dock) -> None:
        self._parts: list[str] = []
        super().__init__(
            choices=lambda _: [NOTHING, *self._parts[1:]],
            label="Also show",
            tooltip="Add one more layer of the result. Rename a layer to keep it.",
            enabled=False,
        )
        let_shrink(self)
        self.on_show: Callable[[], None] = lambda: None
        self._shown: tuple[Outputs, Result] | None = None
        self._job: Job | None = None
        self.changed.connect(self._fetch)
        dock.on_close.append(self.forget)

    def offer(self, outputs: Outputs, result: Result) -> None:
        self._shown, self._parts, self.enabled = (outputs, result), parts_of(result), True
        with self.changed.blocked():
            self.reset_choices()
        self._fetch()

    def forget(self) -> None:
        self._shown = None
        self._cancel()
        with suppress(RuntimeError):  # the window has gone, and Qt's side of the controls too
            self.enabled = False

    def _cancel(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            job.cancel()

    def _fetch(self) -> None:
        self._cancel()
        if self._shown is None:
            return
        outputs, result = self._shown
        outputs.keep_only(self._parts[0], self.value)

        def show(layers: list[LayerData]) -> None:
            self._job = None
            outputs.show(layers)
            self.on_show()

        if self.value != NOTHING:
            outputs.viewer.status = f"Working out the {self.value}…"
            job = Job(partial(layers_of, result, "", part=self.value), on_result=show)
            self._job = job.end_with(outputs.viewer, outputs.image).start()
