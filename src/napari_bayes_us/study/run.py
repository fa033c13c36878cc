"""What stays of a run once only its labels are kept."""

from dataclasses import dataclass, replace

from napari_bayes_us.measuring.measurement import Measurements


@dataclass(frozen=True)
class Run:
    """How the run that made some labels ended: a segmentation's `status`, and its `notes`."""

    status: str = ""
    notes: tuple[str, ...] = ()

    def qualify(self, measured: Measurements) -> Measurements:
        """The measurements of one of its labels, with its caveats."""
        notes = tuple(dict.fromkeys((*self.notes, *measured.outline_notes)))
        return replace(measured, outline_notes=notes, run_status=self.status)
