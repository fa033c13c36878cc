"""Bayesian segmentation, reconstruction and measurement of ultrasound."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package costs nothing at napari's start-up.
_HOMES = {
    "InputError": "core.errors",
    "Probe": "core.probe",
    "Scan": "core.scan",
    "alpha_rayleigh": "speckle.distribution",
    "compare_laws": "speckle.comparison",
    "envelope": "speckle.envelope",
    "simulate_skin": "speckle.simulation",
    "speckle_size": "speckle.size",
    "Segmentation": "segmentation.result",
    "sample": "segmentation.sampler",
    "segment": "segmentation.sampler",
    "Reconstruction": "reconstruction.result",
    "reconstruct": "reconstruction.reconstruct",
    "Lesion": "outlining.lesion",
    "measure": "measuring.measure",
    "outline": "outlining.outline",
    "load": "io.files",
    "read": "io.files",
    "write": "io.files",
    "Worklist": "study.worklist",
    "batch": "study.batch",
    "export": "study.export",
    "live": "plugin.live",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
