"""What Annotate offers while no scan is open."""

from pathlib import Path

from napari.components import ViewerModel
from qtpy.QtWidgets import QFileDialog

from napari_bayes_us.plugin.docks.parts import Part
from napari_bayes_us.plugin.docks.shortcuts import Shortcuts

PLUGIN = "napari-bayes-us"


class StartPage(Part):
    def __init__(self, viewer: ViewerModel, keys: Shortcuts) -> None:
        super().__init__()
        self._viewer = viewer
        self.scan_button = keys.button(
            "Open a scan…", "An image, a volume or a cine loop.", self._ask_scan
        )
        self.folder_button = keys.button(
            "Open a folder of scans…", "Go through them as a worklist.", self._ask_folder
        )
        self.sample_button = keys.button(
            "Try a sample", "A simulated volume with a skin lesion.", self._open_sample
        )
        self.extend([self.scan_button, self.folder_button, self.sample_button])

    def _ask_scan(self) -> None:
        if path := QFileDialog.getOpenFileName(self.native, "Open a scan")[0]:
            self._viewer.open(path, plugin=PLUGIN)

    def _ask_folder(self) -> None:
        from napari_bayes_us.plugin.worklist_widget import WorklistWidget  # it imports Annotate

        if folder := QFileDialog.getExistingDirectory(self.native, "Open a folder of scans"):
            WorklistWidget.opened(self._viewer, "Worklist").open(Path(folder))

    def _open_sample(self) -> None:
        self._viewer.open_sample(PLUGIN, "skin_3d")
