"""Temporary files for arrays that do not fit in memory."""

import shutil
import tempfile
import weakref
from pathlib import Path


class Scratch:
    """A temporary folder, removed when the object that made it is let go or Python exits.

    A copy sent to another process can use the folder but never removes it.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="bayes-us-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
