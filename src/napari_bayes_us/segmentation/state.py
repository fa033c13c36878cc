"""What the sampler yields."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array
from napari_bayes_us.segmentation.result import Segmentation


@dataclass(eq=False)
class State:
    """A moment in a run. Its labels and trace are worked out only if they are asked for.

    Attributes:
        phase: "preparing", "burn-in", "sampling" or "done".
        message: What is happening, in a few words.
        iteration: How many are complete.
        total: The most that will be run.
    """

    phase: str
    message: str
    iteration: int
    total: int
    make_labels: Callable[[], Array] | None = field(default=None, repr=False)
    make_trace: Callable[[], dict[str, np.ndarray]] = field(default=dict, repr=False)
    make_result: Callable[[], Segmentation] | None = field(default=None, repr=False)

    @cached_property
    def labels(self) -> Array | None:
        """The first chain's sample on the scan's grid; None until there is one.

        For a very large run, or one on a cluster, it shows the chain as it is when it is read.
        """
        return None if self.make_labels is None else self.make_labels()

    @cached_property
    def trace(self) -> dict[str, np.ndarray]:
        """Like `Segmentation.draws`, with burn-in; empty while preparing."""
        return self.make_trace()

    def result(self) -> Segmentation:
        """The segmentation from all that the run has sampled by now."""
        if self.make_result is None:
            raise InputError("Nothing has been sampled yet. Let the run go on a little longer.")
        return self.make_result()
