"""Saving a run's state, so that an interrupted run resumes to the same result.

Everything before the first iteration follows from the scan and the settings, so it is redone rather
than saved. A checkpoint is one npz file, which is independent of threads, memory and workers.
"""

import hashlib
import json
import time
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.boxes import slabs, whole
from napari_bayes_us.core.budget import require_disk
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.segmentation.run import Run

VERSION = 2
NAME = "bayes-us-checkpoint.npz"
EARLIER_NAME = "bayes-us-checkpoint-version-1.npz"
SECONDS_BETWEEN = 10.0
SHARE_OF_TIME = 0.05  # large states are saved less often
SITES_PER_PART = 1 << 23
NO_EFFECT = ("workers", "memory", "checkpoint")


class Checkpoint:
    """Does nothing unless the run's options name a folder."""

    def __init__(self, run: Run) -> None:
        self.chains, self.options = run.chains, run.options
        self.holders = {name: each for each in (run.chains, run.evidence) for name in each.STATE}
        self.path = run.options.checkpoint and Path(run.options.checkpoint).expanduser() / NAME
        self.due = time.monotonic() + SECONDS_BETWEEN

    @cached_property
    def fingerprint(self) -> str:
        """Of the settings, and of the evidence and the start."""
        settings = {k: v for k, v in asdict(self.options).items() if k not in NO_EFFECT}
        lattice = self.chains.lattice
        described = json.dumps([settings, lattice.plan.layout.shape], sort_keys=True).encode()
        return hashlib.sha256(described + self.chains.evidence.fingerprint(lattice)).hexdigest()

    def _parts(self) -> list[tuple[int, int]]:
        box = whole(self.chains.lattice.plan.layout.shape)
        return [(part[0].start, part[0].stop) for part in slabs(box, 0, SITES_PER_PART, 2)]

    def resume(self) -> None:
        """Call before the first iteration."""
        if not self.path:
            return
        chains, plan, fingerprint = self.chains, self.chains.lattice.plan, self.fingerprint
        self.path.parent.mkdir(parents=True, exist_ok=True)
        size = plan.state_bytes * plan.layout.plane_size * plan.layout.shape[0]
        require_disk(size if self.path.exists() else 2 * size, self.path.parent)
        if not self.path.exists():
            return
        remedy = "Choose another checkpoint folder, or delete the file to start again."
        try:
            with np.load(self.path) as saved:
                header = json.loads(str(saved["header"]))
                if header["version"] > VERSION:
                    raise InputError(f"{self.path} is from a newer release. Upgrade to resume it.")
                if not (outdated := header["version"] == 1 and chains.evidence.settling):
                    if header["fingerprint"] != fingerprint:
                        raise InputError(
                            f"{self.path} is of another scan or other settings. {remedy}"
                        )
                    self._restore(header, saved)
        except InputError:
            raise
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
            raise InputError(f"{self.path} is damaged ({error}). {remedy}") from error
        if outdated:
            kept = self.path.replace(self.path.with_name(EARLIER_NAME))
            warnings.warn(
                "The checkpoint holds samples of an earlier model of speckle, which cannot be "
                f"pooled with this one's. The run starts anew, and the file is kept as {kept}.",
                stacklevel=2,
            )

    def _restore(self, header: dict[str, Any], saved: Mapping[str, np.ndarray]) -> None:
        chains, arrays = self.chains, {}
        chains.iteration, chains.restarts = header["iteration"], header["restarts"]
        chains.burn_in = header["burn_in"]
        chains.rng.bit_generator.state = header["generator"]
        if chains.round:
            chains.load_round(chains.round)
        if header["version"] == 1:  # it did not trace the sizes
            arrays["size_trace"] = np.full(saved["parameter_trace"].shape[:3], np.nan)
        for name, holder in self.holders.items():
            setattr(holder, name, arrays[name] if name in arrays else saved[name])
        for start, stop in header["parts"]:
            chains.lattice.restore(start, stop, saved[f"labels{start}"], saved[f"tally{start}"])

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

            def add(name: str, array: np.ndarray | str) -> None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)

            add("header", json.dumps(header))
            for name, holder in self.holders.items():
                add(name, getattr(holder, name))
            for start, stop in self._parts():
                labels, tally = chains.lattice.export(start, stop)
                add(f"labels{start}", labels)
                add(f"tally{start}", tally)

    def remove(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
