"""Saving a run's state, so that an interrupted run resumes to the same result.

Everything before the first iteration follows from the scan and the settings, so it is redone rather
than saved. A checkpoint is one npz file, which is independent of threads, memory and workers.
"""

import hashlib
import json
import time
import zipfile
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_bayes_us.atomic import replacing
from napari_bayes_us.budget import require_disk
from napari_bayes_us.errors import InputError
from napari_bayes_us.segmentation.run import Run

VERSION = 1
NAME = "bayes-us-checkpoint.npz"
SECONDS_BETWEEN = 10.0
SHARE_OF_TIME = 0.05  # large states are saved less often
SITES_PER_PART = 1 << 23
NO_EFFECT = ("workers", "memory", "checkpoint")
ARRAYS = ("parameters", "steps", "betas", "information", "weights", "parameter_trace", "beta_trace")


class Checkpoint:
    """Does nothing unless the run's options name a folder."""

    def __init__(self, run: Run) -> None:
        self.chains, self.options = run.chains, run.options
        self.path = run.options.checkpoint and Path(run.options.checkpoint).expanduser() / NAME
        self.due = time.monotonic() + SECONDS_BETWEEN

    @cached_property
    def fingerprint(self) -> str:
        """Of the settings, and of every site's code and start."""
        settings = {k: v for k, v in asdict(self.options).items() if k not in NO_EFFECT}
        described = json.dumps([settings, self.chains.lattice.plan.layout.shape], sort_keys=True)
        return hashlib.sha256(described.encode() + self.chains.lattice.histogram.data).hexdigest()

    def _parts(self) -> list[tuple[int, int]]:
        layout = self.chains.lattice.plan.layout
        planes, step = layout.shape[0], 2 * max(1, SITES_PER_PART // layout.plane_size // 2)
        return [(start, min(start + step, planes)) for start in range(0, planes, step)]

    def resume(self) -> None:
        """Call before the first iteration."""
        if not self.path:
            return
        chains, plan, fingerprint = self.chains, self.chains.lattice.plan, self.fingerprint
        self.path.parent.mkdir(parents=True, exist_ok=True)
        size = (plan.bytes_per_site - 2) * plan.layout.plane_size * plan.layout.shape[0]
        require_disk(size if self.path.exists() else 2 * size, self.path.parent)
        if not self.path.exists():
            return
        remedy = "Choose another checkpoint folder, or delete the file to start again."
        try:
            with np.load(self.path) as saved:
                header = json.loads(str(saved["header"]))
                if header["version"] > VERSION:
                    raise InputError(f"{self.path} is from a newer release. Upgrade to resume it.")
                if header["fingerprint"] != fingerprint:
                    raise InputError(f"{self.path} is of another scan or other settings. {remedy}")
                for name in ARRAYS:
                    setattr(chains, name, saved[name])
                for start, stop in header["parts"]:
                    chains.lattice.restore(
                        start, stop, saved[f"labels{start}"], saved[f"tally{start}"]
                    )
        except InputError:
            raise
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
            raise InputError(f"{self.path} is damaged ({error}). {remedy}") from error
        chains.iteration, chains.restarts = header["iteration"], header["restarts"]
        chains.burn_in = header["burn_in"]
        chains.rng.bit_generator.state = header["generator"]

    def save_if_due(self) -> None:
        if self.path and (began := time.monotonic()) >= self.due:
            self.save()
            ended = time.monotonic()
            self.due = ended + max(SECONDS_BETWEEN, (ended - began) / SHARE_OF_TIME)

    def save(self) -> None:
        if not self.path:
            return
        chains = self.chains
        header = {
            "version": VERSION,
            "fingerprint": self.fingerprint,
            "iteration": chains.iteration,
            "restarts": chains.restarts,
            "burn_in": chains.burn_in,
            "generator": chains.rng.bit_generator.state,
            "parts": self._parts(),
        }
        with replacing(self.path) as temporary, zipfile.ZipFile(temporary, "w") as archive:

            def add(name: str, array: Any) -> None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)

            add("header", json.dumps(header))
            for name in ARRAYS:
                add(name, getattr(chains, name))
            for start, stop in self._parts():
                labels, tally = chains.lattice.export(start, stop)
                add(f"labels{start}", labels)
                add(f"tally{start}", tally)

    def remove(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
