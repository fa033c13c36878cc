"""Telling model files from other stores, and refusing what would lose either."""

from pathlib import Path
from typing import TYPE_CHECKING

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.io.destination import check_destination
from napari_bayes_us.io.registry import MODEL, ZARR, holds_model, located, naming, reader_for

if TYPE_CHECKING:
    from napari_bayes_us.learning.model import Model


def load_model(source: "Model | str | Path") -> "Model":
    """The model in a file. One that is loaded already passes through."""
    if not isinstance(source, str | Path):
        if getattr(source, "kind", None) != "model":
            raise InputError(f"A {type(source).__name__} is no model. Make one with learn.")
        return source
    with naming(path := located(source)):
        if reader_for(path) is not ZARR or not holds_model(path):
            raise InputError("It holds no model. Make one with learn, and save it as .zarr.")
        ZARR.module.require_whole(path)
        return MODEL.module.load(path)


def check_model_destination(path: Path) -> None:
    if path.suffix.lower() != ".zarr":
        raise InputError(f"A model is saved as .zarr, unlike {path.name}. Try model.zarr.")
    check_destination(path, model=True)


def write_model(path: Path, model: "Model") -> None:
    check_model_destination(path)
    MODEL.module.write(path, model)
