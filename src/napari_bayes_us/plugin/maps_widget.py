"""The dock that maps α, γ and Nakagami's m over a scan."""

from magicgui.widgets import ComboBox
from napari.components import ViewerModel
from napari.layers import Image, Labels

from napari_bayes_us.core.maps import Maps
from napari_bayes_us.measuring.maps_options import MapsOptions
from napari_bayes_us.plugin.docks.forms import OutputDock
from napari_bayes_us.plugin.docks.options_form import OptionsForm
from napari_bayes_us.plugin.docks.parts import Fold, LayerPicker, RunStrip, is_scan
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import layers_of, same_place, scan_of
from napari_bayes_us.plugin.layers.matching import result_of
from napari_bayes_us.plugin.layers.regions import marks_of

SHOWN = [("α (tail)", "alpha"), ("γ (scale)", "gamma"), ("Nakagami m", "nakagami_m")]


class MapsWidget(OutputDock):
    """The speckle's laws in a window around every voxel."""

    purpose = "Colour a scan by the statistics of its speckle, which tell tissues apart."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.maps: Maps | None = None
        self.image = LayerPicker(self, Image, "Scan", "The scan to map.", accept=is_scan)
        self.borders = LayerPicker(
            self, Labels, "Borders", "Windows stop at the borders of these labels.", none="none"
        )
        self.form = OptionsForm(MapsOptions)
        self.quantity = ComboBox(
            choices=SHOWN,
            label="Show",
            tooltip="The map to show. It is grey where it is uncertain.",
        )
        self.strip = RunStrip(self, self._job, "Map α, γ and Nakagami m.", "Map")
        more = Fold("More settings", self.form.advanced)
        self.extend([self.image, self.borders, *self.form.basic, self.quantity, more, self.strip])
        self.quantity.changed.connect(self._show_chosen)

    def _job(self) -> Job:
        image, options = self.image.chosen(), self.form.values()
        scan, labels = scan_of(image), marks_of(self.borders.value, image, self.viewer)

        def work() -> Maps:
            from napari_bayes_us.measuring.maps import maps

            return maps(scan, labels, progress=job.report, **options)

        def show(maps: Maps) -> None:
            self.maps = maps
            self._outputs_over(image)
            self._show_chosen()
            # Beneath the map, a segmentation's colours would pass for values.
            under = [x for x in self.viewer.layers if isinstance(x, Labels) and result_of(x)]
            hidden = [x for x in under if x.visible and same_place(x, image)]
            for layer in hidden:
                layer.visible = False
            remarks = (f"“{layer.name}” was hidden, to keep the colours true." for layer in hidden)
            self.strip.status.say(" ".join([maps.summary(), *remarks]))

        job = Job(work, on_result=show)
        return job.end_with(self.viewer, image)

    def _show_chosen(self) -> None:
        if self.maps is not None and self._outputs is not None:
            layers = layers_of(self.maps, "", part=self.quantity.value)
            self._outputs.show(layers)
            self._outputs.keep_only(*(keywords["name"] for _, keywords, _ in layers))
