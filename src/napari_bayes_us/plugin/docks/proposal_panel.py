"""The part of the Worklist dock that learns from accepted cases, and proposes labels.

A proposal is a read-only layer beside the case's segments, so nothing saves or exports it until a
person takes it.
"""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from magicgui import widgets as mg
from napari.layers import Labels as LabelsLayer

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.plugin.docks.parts import Part, Status, row
from napari_bayes_us.plugin.docks.shortcuts import Shortcuts
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import LayerData, layers_of, move_over
from napari_bayes_us.plugin.layers.draft import TEMPORARY
from napari_bayes_us.plugin.window import remove_layers
from napari_bayes_us.plugin.worker import stop_if_asked
from napari_bayes_us.study import proposals
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.worklist import Worklist

if TYPE_CHECKING:
    from napari_bayes_us.learning.model import Model
    from napari_bayes_us.plugin.worklist_widget import WorklistWidget


class ProposalPanel(Part):
    """`model` is the newest that has been learnt, and `proposal` is the open case's.

    `offer` holds the buttons that take a proposal, for the dock to put where the user is working.
    """

    def __init__(self, dock: "WorklistWidget", keys: Shortcuts) -> None:
        super().__init__()
        self._dock = dock
        self.model: Model | None = None
        self.proposal: Labels | None = None
        self._layer: LabelsLayer | None = None
        self._worklist: Worklist | None = None
        self._lessons: dict[str, str] = {}
        self._jobs: dict[str, Job] = {}
        self.wanted = mg.CheckBox(
            value=True,
            text="Propose labels",
            tooltip=f"Learn from the accepted cases, once there are {proposals.FEWEST_CASES}, and "
            "show a proposal on each new one.",
        )
        self.accept_button = keys.button(
            "Accept proposal (Y)", "It is right. Save it, and go on.", self.accept, "Y"
        )
        self.correct_button = keys.button(
            "Correct it", "Put it among the segments, to correct with clicks.", self.take, "Shift-Y"
        )
        self.order_button = keys.button(
            "Order by doubt", "Put the cases that the model is least sure of next.", self.order
        )
        self.status = Status(dock)
        self._echo = Status(dock)
        self.status.echoes.append(self._echo)
        self.offer = Part(row(self.accept_button, self.correct_button), self._echo)
        self.extend([row(self.wanted, self.order_button), self.status])
        self.wanted.changed.connect(self.case_opened)
        dock.on_close.append(self._cancel)
        self.clear()

    def clear(self, keep_layer: bool = False) -> None:
        """Take the proposal away. A layer that is kept is blank, and saves replacing it."""
        self._cancel("proposing")
        layer, self._layer, self.proposal = self._layer, self._layer if keep_layer else None, None
        with suppress(RuntimeError):  # the window has gone
            if layer is not None and keep_layer:
                layer.visible, layer.data = False, np.zeros((1,) * layer.ndim, np.uint8)
            elif layer is not None:
                remove_layers(self._dock.viewer, layer)
            self.offer.native.setVisible(False)
            self.order_button.enabled = self.model is not None

    def case_opened(self) -> None:
        """Propose with the model that there is, and learn again if more has been accepted."""
        if (worklist := self._dock.worklist) is not self._worklist or not self.wanted.value:
            self._cancel()
            self._worklist, self.model, self._lessons = worklist, None, {}
            self.status.say("")
        self.clear(keep_layer=self.model is not None)
        if worklist is not None and self.wanted.value:
            self._propose()
            self._learn(worklist)

    def case_changed(self) -> None:
        """A proposal gives way to whatever the user draws."""
        if self.proposal is not None and not self._is_awaited():
            self.clear(keep_layer=True)

    def take(self) -> None:
        proposal, current = self.proposal, self._dock.current
        if proposal is None or current is None:
            raise InputError("This case has no proposal.")
        self.clear(keep_layer=True)
        current.segments.join(proposal)

    def accept(self) -> None:
        self.take()
        self._dock.confirm()

    def order(self) -> Job:
        worklist, model = self._worklist, self.model
        if worklist is None or model is None:
            raise InputError(f"Accept {proposals.FEWEST_CASES} cases first, to learn from.")

        shown = worklist[self._dock.position]

        def show(cases: list[Case]) -> None:
            self._dock.reorder(cases)
            self.status.say("The cases that are still to do come next, the most doubtful first.")

        job = Job(lambda: proposals.by_doubt(worklist, model, shown), on_result=show)
        job.on_progress.append(
            lambda p: self.status.say(f"{p.message}: {p.iteration} of {p.total}")
        )
        return self._start("ordering", job)

    def _learn(self, worklist: Worklist) -> None:
        learning = self._jobs.get("learning")
        if (learning and learning.running) or not proposals.can_learn(worklist):
            return
        lessons = proposals.accepted(worklist)
        if not proposals.is_worth_learning(self._lessons, lessons):
            return
        self._lessons = lessons

        def learnt(model: "Model") -> None:
            self.model, self.order_button.enabled = model, True
            self.status.say(model.summary())
            if self.proposal is None:  # one that is on show must not change under the user's eyes
                self._propose()

        if self.model is None:
            self.status.say("Learning from the accepted cases…")
        learn = partial(proposals.learn_from_accepted, worklist, progress=stop_if_asked)
        self._start("learning", Job(learn, on_result=learnt))

    def _is_awaited(self) -> bool:
        current, worklist = self._dock.current, self._worklist
        return (
            current is not None
            and worklist is not None
            and proposals.awaits_proposal(worklist, current.case)
            and not (current.work.has_labels or current.work.draft)
        )

    def _propose(self) -> None:
        model, current = self.model, self._dock.current
        if model is None or current is None or not self._is_awaited():
            return
        scan = current.work.scan

        def show(proposal: Labels) -> None:
            if current is not self._dock.current or not self._is_awaited():
                return
            if not proposal.names:
                self.status.say(f"The model finds nothing here. {model.summary()}")
                return
            self._draw(layers_of(proposal, "Proposal", over=current.image)[0])
            self.proposal = proposal
            self.offer.native.setVisible(True)
            self.status.say(" ".join([*proposal.notes, model.summary()]))

        self._start("proposing", Job(lambda: proposals.propose(model, scan)[0], on_result=show))

    def _draw(self, shown: LayerData) -> None:
        (data, keywords, _), layers, layer = shown, self._dock.viewer.layers, self._layer
        keywords["metadata"][TEMPORARY] = True
        if layer is not None and layer in layers:
            layer.data, layer.features = data, keywords["features"]
            move_over(layer, keywords)
            layer.visible = True
        else:
            active = layers.selection.active
            layer = self._layer = self._dock.viewer.add_labels(data, **keywords | {"opacity": 1.0})
            layer.contour, layers.selection.active = 2, active
        layer.editable = False

    def _start(self, name: str, job: Job) -> Job:
        def ended(_: Job) -> None:
            if self._jobs.get(name) is job:
                del self._jobs[name]
                if job.error is not None:
                    with suppress(RuntimeError):  # the window has gone
                        self.status.say(f"No proposals: {job.error}", error=True)

        self._cancel(name)
        self._jobs[name], job.shows_errors = job, False
        job.on_end.append(ended)
        return job.end_with(self._dock.viewer).start()

    def _cancel(self, *names: str) -> None:
        for name in names or [*self._jobs]:
            if job := self._jobs.pop(name, None):
                job.cancel()
