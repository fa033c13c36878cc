"""The Worklist dock: a study's cases, one after another, and their export."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from magicgui import widgets as mg
from magicgui.types import FileDialogMode
from napari.components import ViewerModel
from napari.utils.events import Event
from qtpy.QtWidgets import QFileDialog

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.names import legible
from napari_bayes_us.io import files
from napari_bayes_us.outlining.prompts import checked_box
from napari_bayes_us.plugin.annotate_widget import AnnotateWidget
from napari_bayes_us.plugin.docks.case_list import CaseList
from napari_bayes_us.plugin.docks.forms import Dock
from napari_bayes_us.plugin.docks.open_case import OpenCase
from napari_bayes_us.plugin.docks.parts import Fold, Part, RunStrip, Status, row
from napari_bayes_us.plugin.docks.proposal_panel import ProposalPanel
from napari_bayes_us.plugin.docks.shortcuts import Shortcuts
from napari_bayes_us.plugin.jobs import EXPECTED, Job
from napari_bayes_us.plugin.layers import crosshair
from napari_bayes_us.plugin.layers.conversion import add_layers, placement
from napari_bayes_us.plugin.reader import layers_in
from napari_bayes_us.study import store
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.case_table import TABLES
from napari_bayes_us.study.review import add_masks
from napari_bayes_us.study.work import Draft
from napari_bayes_us.study.worklist import Worklist, data_folder

WELCOME = "Open a folder of scans, or a table of cases. Work is saved as you go."


class WorklistWidget(Dock):
    """Go through a folder or table of cases. Every change is saved as it is made."""

    follows_cases = True

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.worklist: Worklist | None = None
        self.current: OpenCase | None = None
        self._remains: OpenCase | None = None
        self.position = 0
        self._annotate: AnnotateWidget | None = None
        self._units: tuple[str, ...] = ()
        self.status = Status(self)
        self._keys = Shortcuts(self.status)
        self._build()
        self._keys.bind(self.viewer)
        self.listen(self.viewer.layers.events.removing, self._layer_leaving)
        self.on_close += [self._keys.release, self._close]
        self.status.say(WELCOME)
        self._refresh()

    def _build(self) -> None:
        button = self._keys.button
        self.folder_button = button("Open folder…", "Each scan in it is a case.", self._ask_folder)
        self.table_button = button(
            "Open table…", "A spreadsheet with a path, and perhaps a spacing and a box, per row.",
            self._ask_table,
        )  # fmt: skip
        recent = store.read_json(_recent_file()).get("work", "")
        self.resume_button = button(
            "Resume", f"Go on with {legible(recent)}.", lambda: self.open(recent, recent)
        )
        self._can_resume = bool(recent) and Path(recent).is_dir()
        self.cases = CaseList(self._keys.guarded(lambda: self.go_to(self.cases.clicked_row)))
        self._moves, self._lent = self._move_buttons(), self._move_buttons()
        self.previous_button, self.confirm_button, self.next_button = self._moves
        self.proposals = ProposalPanel(self, self._keys)
        self._where = Status(self)
        self.status.echoes.append(self._where)
        self._bar = Part(self._where, self._lent)
        self.volume_button = button(
            "These are slices: open them as one volume",
            "Leave the worklist, and stack the folder's pictures.",
            self.open_as_volume,
        )
        self._bar.extend([self.volume_button, self.proposals.offer])
        self._bar.margins = (0, 0, 0, 6)
        self.reader = mg.LineEdit(
            label="Reader",
            tooltip="Your name, for the next study that you open. Each reader has a work folder "
            "of their own, and sees nobody else's segments.",
        )
        self.work = mg.FileEdit(
            mode=FileDialogMode.EXISTING_DIRECTORY,
            label="Work folder",
            tooltip="Where the next study that you open is saved.",
        )
        self.work.line_edit.native.setPlaceholderText("beside the scans")
        self.review = mg.CheckBox(
            text="Review the masks beside the scans",
            tooltip="A case that is still to do starts with a_mask.png, or the like, in its list.",
        )
        self.review.changed.connect(self._keys.guarded(self._review_changed))
        self.strip = RunStrip(
            self, self._ask_export, "Write masks, an nnU-Net dataset and a table.", "Export…"
        )
        self.file_names = mg.CheckBox(
            text="Keep file names",
            tooltip="Export cases under their file names, which may identify patients. "
            "Otherwise they are case_001, case_002 and so on.",
        )
        self._opening = row(self.resume_button, self.folder_button, self.table_button)
        self._exporting = row(self.strip)
        self.strip[0].insert(1, self.file_names)
        readers = Fold("Reader and review", [self.reader, self.work, self.review])
        readers.opened.native.setChecked(True)
        self.extend([self._opening, readers, self.cases, self._moves, self.status])
        self.extend([self.proposals, self._exporting])

    def _move_buttons(self) -> mg.Container:
        button = self._keys.button
        return row(
            button("◂ Previous", "Go back one case.", self.previous, "Shift-N"),
            button(
                "No lesion", "Record that this case is right as it is, and go on.", self.confirm
            ),
            button("Next ▸", "Go to the next case.", self.next, "N"),
        )

    def open(self, cases: str | Path, work: str | Path | None = None) -> None:
        """Open a folder or a table, at the case that was open last."""
        typed = self.work.line_edit.value.strip()
        worklist = Worklist(cases, work or typed or None, self.reader.value)
        self._put_away()
        self.worklist, self.reader.value = worklist, worklist.reader
        self._list_cases()
        self.strip.status.say(worklist.left_out_text() if worklist.left_out else "")
        with suppress(OSError):  # only the Resume button depends on it
            store.write_json(_recent_file(), {"work": str(worklist.work)})
        self.go_to(worklist.bookmark)
        self._annotate_dock().bring_to_front()

    def open_as_volume(self) -> None:
        source = self._opened().source
        layers = layers_in(files.open_any(source), legible(source.name))
        self._put_away()
        self._annotate_dock().end()
        self._take_bar_back()
        self.worklist, self._units = None, ()
        self.status.say(WELCOME)
        self._refresh()
        add_layers(self.viewer, layers)

    def reorder(self, cases: list[Case]) -> None:
        """List the same cases in another order. The open one stays open."""
        worklist = self._opened()
        self.position, worklist.cases = cases.index(worklist[self.position]), cases
        self._list_cases()
        self._saved("")

    def _list_cases(self) -> None:
        worklist = self._opened()
        self.cases.fill(
            [(case.alias or legible(case.name), worklist.status(case)) for case in worklist]
        )

    def go_to(self, position: int) -> None:
        """Save this case and show another. If saving fails, this case stays."""
        worklist = self._opened()
        try:
            self._put_away(keep_layers=True)
            self.position = worklist.bookmark = position
        finally:
            self._refresh()
        case = worklist[position]
        try:
            work = worklist.load(case, sparse=True)
        except EXPECTED as error:
            self._put_away()
            self.cases.set_status(position, store.FAILED)
            self.status.say(str(error), error=True)
            return
        dock = self._annotate_dock()
        if case.boxes and worklist.status(case) == store.TO_DO:
            name, box = case.boxes[0]
            dock.label_name.native.setCurrentText(name)
            with suppress(InputError):  # the user draws a better one
                work.draft = Draft(checked_box(box, work.scan.shape))
        remarks = []
        if self.review.value and worklist.status(case) == store.TO_DO:
            remarks = add_masks(work, case)
        units = placement(work.scan)["units"]
        if units != self._units:  # napari warns of mixed units, even for a moment
            self._units = units
            self.proposals.clear()
            dock.end()
        dock.pause()
        earlier, self._remains = self._remains, None
        self.current = OpenCase(self.viewer, worklist, case, work, self._saved, earlier)
        dock.start(self.current.image)
        self.volume_button.native.setVisible(False)
        self.viewer.reset_view()
        crosshair.go_to_work(self.viewer, self.current.image, work)
        self._saved("")
        self.proposals.case_opened()
        record = worklist.store(case).record()
        if record.get("status") == store.FAILED:
            self.status.say(f"The batch failed here: {record['problem']}", error=True)
        elif remarks or work.notes:
            self.status.say(" ".join([self.status.text, *remarks, *work.notes]))

    def next(self) -> None:
        if self.position + 1 < len(self._opened()):
            self.go_to(self.position + 1)
        else:
            self.status.say(f"This is the last case. {self._progress()}")

    def previous(self) -> None:
        if self.position > 0:
            self.go_to(self.position - 1)

    def confirm(self) -> None:
        if self.current is None:
            raise InputError("No case is open. Pick one from the list.")
        annotator = self._annotate_dock().start(self.current.image)
        if annotator.draft and self.current.work.has_labels:
            raise InputError("An outline is still in hand. Accept or discard it first.")
        annotator.discard()
        self.current.autosave.save(confirmed=True)
        self.next()

    def export(self, folder: str | Path) -> Job | None:
        """Export in the background. The job's result is an `ExportReport`."""
        return self.strip.run(lambda: self._export_job(folder))

    def _export_job(self, folder: str | Path) -> Job:
        from napari_bayes_us.study.export import exporting

        worklist, file_names = self._opened(), self.file_names.value
        if self.current is not None:
            self.current.autosave.save()
        return Job(
            lambda: exporting(worklist, folder, file_names=file_names),
            on_result=lambda report: self.strip.status.say(report.summary(), bool(report.failed)),
        )

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.native, "Open a folder of scans"):
            self.open(folder)

    def _ask_table(self) -> None:
        kinds = f"Tables ({' '.join(f'*{suffix}' for suffix in TABLES)})"
        if path := QFileDialog.getOpenFileName(self.native, "Open a case table", "", kinds)[0]:
            self.open(path)

    def _ask_export(self) -> Job:
        start = str(self._opened().work.parent)
        chosen = QFileDialog.getExistingDirectory(self.native, "Export to a folder", start)
        if not chosen:
            raise InputError("")
        return self._export_job(export_folder_in(Path(chosen)))

    def _opened(self) -> Worklist:
        if self.worklist is None:
            raise InputError("Open a folder or a table first.")
        return self.worklist

    def _annotate_dock(self) -> AnnotateWidget:
        dock = AnnotateWidget.opened(self.viewer, "Annotate", in_front=False)
        if dock is not self._annotate and not hasattr(self.viewer, "window"):
            self.on_close.append(dock.release)  # without a window, nothing else would close it
        if self._bar not in dock.case_bar:
            self._take_bar_back()
            dock.case_bar.append(self._bar)
        self._annotate = dock
        return self._annotate

    def _take_bar_back(self) -> None:
        with suppress(RuntimeError):  # the window has gone
            if self._annotate is not None and self._bar in self._annotate.case_bar:
                self._annotate.case_bar.remove(self._bar)

    def _review_changed(self) -> None:
        if self.worklist is not None:
            self.go_to(self.position)

    def _put_away(self, keep_layers: bool = False) -> None:
        self.proposals.clear(keep_layers)
        if self._remains is not None:  # the other half of a case whose layer was deleted
            remains, self._remains = self._remains, None
            remains.remove()
        if self.current is None:
            return
        try:
            self.current.autosave.save()
        except EXPECTED as error:
            raise InputError(f"This case could not be saved, so it stays open: {error}") from error
        leaving, self.current = self.current, None
        if keep_layers:
            self._remains = leaving
            leaving.close()
        else:
            leaving.remove()

    def _layer_leaving(self, event: Event) -> None:
        layer = self.viewer.layers[event.index]
        if self.current is not None and layer in (
            self.current.image,
            *self.current.segments.layers,
        ):
            leaving = self.current
            if self._release():
                self.status.say("This case is closed and saved. Click it to open it again.")
            self._remains = leaving

    def _close(self) -> None:
        """A case left in the viewer would look as if it were still being saved."""
        leaving = self.current
        if self._release():
            self._remains = leaving
        with suppress(RuntimeError):  # the window has gone
            self._put_away()
        self._take_bar_back()

    def _release(self) -> bool:
        """Stop following the case, and say whether its last change was saved."""
        leaving, self.current = self.current, None
        self.proposals.clear()
        with suppress(RuntimeError):  # the window has gone, and Qt's side of the controls too
            if leaving is not None:
                leaving.segments.close()
                return not leaving.segments.unsaved
        return False

    def _saved(self, problem: str) -> None:
        worklist = self._opened()
        if problem:
            self.status.say(f"NOT SAVED: {problem}", error=True)
            return
        self.cases.set_status(self.position, worklist.status(worklist[self.position]))
        self.proposals.case_changed()
        bare = self.current is not None and self.current.work.scan.spacing is None
        hint = " This scan has no spacing: give one in Scan settings or a table for sizes in mm."
        reader = f", read by {worklist.reader}" if worklist.reader else ""
        where = f"Case {self.position + 1} of {len(worklist)}{reader}."
        self.status.say(f"{where} {self._progress()}{hint if bare else ''}")
        self._refresh()

    def _progress(self) -> str:
        counts = Counter(self.cases.statuses)
        return f"{counts[store.DONE] + counts[store.NO_LESION]} done and saved."

    def _refresh(self) -> None:
        is_open = self.worklist is not None
        for part in (self.cases, self._moves, self.proposals, self._exporting):
            part.native.setVisible(is_open)
        self.resume_button.native.setVisible(self._can_resume and not is_open)
        self.cases.select(self.position)
        has_labels = self.current is not None and any(self.current.segments.sizes.values())
        for previous, confirm, _ in (self._moves, self._lent):
            previous.enabled, confirm.enabled = self.position > 0, self.current is not None
            confirm.text = "Looks right" if has_labels else "No lesion"


def export_folder_in(chosen: Path) -> Path:
    """A folder dialog picks places that exist, so one that is in use gets a subfolder."""
    from napari_bayes_us.study.folder import MANIFEST

    is_free = (chosen / MANIFEST).exists() or not any(chosen.iterdir())
    return chosen if is_free and chosen != Path.cwd() else chosen / "bayes-us-export"


def _recent_file() -> Path:
    return data_folder() / "recent.json"
