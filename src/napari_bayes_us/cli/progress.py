"""The command's progress bar, on the standard error stream."""

import sys

from tqdm import tqdm

from napari_bayes_us.core.progress import Progress


class Bar(tqdm):
    """Use it in a `with` block, which clears it at the end."""

    def __init__(self, quiet: bool = False) -> None:
        super().__init__(
            disable=quiet,
            mininterval=0.1 if sys.stderr.isatty() else 10,  # a log needs no animation
            miniters=0,
            leave=False,
            dynamic_ncols=True,
            bar_format="{desc} {bar} {n_fmt}/{total_fmt} [{elapsed}]",
        )

    def show(self, state: object) -> None:
        if self.disable:
            return
        message, iteration, total = Progress.of(state)
        self.total = total or None
        self.update(iteration - self.n)
        if message != self.desc:  # at once: the next step may be long
            self.set_description_str(message)
