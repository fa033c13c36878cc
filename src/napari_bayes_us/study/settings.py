"""Saved settings: what a batch does to each scan."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeAlias

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.options import Options
from napari_bayes_us.measuring.maps_options import MapsOptions
from napari_bayes_us.outlining.options import OutlineOptions
from napari_bayes_us.reconstruction.options import ReconstructOptions
from napari_bayes_us.segmentation.options import SegmentOptions
from napari_bayes_us.study.reading import READING, checked_reading
from napari_bayes_us.study.text import keyword, read_text

VERSION = 1
STEPS: dict[str, type[Options]] = {
    "reconstruct": ReconstructOptions,
    "segment": SegmentOptions,
    "outline": OutlineOptions,
    "maps": MapsOptions,
}
Settings: TypeAlias = dict[str, dict[str, Any]]


def read_settings(source: str | Path | Mapping[str, object] | None) -> Settings:
    """Checked keywords for each section, from a TOML file, a saved segmentation or a mapping."""
    if source is None or isinstance(source, Mapping):
        return _checked(source or {})
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is no settings file {path}. Check the path.")
    try:
        if path.suffix.lower() == ".zarr":
            return _checked(_of_analysis(path))
        text = "\n".join(read_text(path).splitlines()).replace("\N{NO-BREAK SPACE}", " ")
        if not (sections := tomllib.loads(text)):
            raise InputError("It holds no settings. Fill it in, or leave it out for the defaults.")
        return _checked(sections)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path.name}: {error}. Settings are TOML: a line [segment], then lines such as '
            'classes = 3, beta = 0.8 or speckle = "auto".'
        ) from error  # fmt: skip
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def write_settings(path: Path, settings: Settings) -> None:
    import tomli_w

    from napari_bayes_us.core.atomic import replacing

    with replacing(path) as temporary:
        temporary.write_text(tomli_w.dumps({"version": VERSION, **settings}), "utf-8")


def _of_analysis(path: Path) -> Settings:
    from napari_bayes_us.io.files import load

    options = getattr(load(path), "options", None)
    if not isinstance(options, SegmentOptions):
        raise InputError("It holds no segmentation settings. Choose a saved segmentation.")
    # How the run used its computer says nothing about the next one.
    return {"segment": asdict(options) | {"workers": None, "memory": None, "checkpoint": None}}


def _checked(sections: Mapping[str, object]) -> Settings:
    known = ["scan", *STEPS]
    settings: Settings = {}
    for name, given in _respelt(sections, [*known, "version"]).items():
        if name == "version":
            if str(given) not in (f"{VERSION}", f"{VERSION}.0"):
                raise InputError(f"Settings of version {given} need a newer napari-bayes-us.")
        elif name not in known or not isinstance(given, Mapping):
            raise InputError(
                f"{name!r} is not a section. Put each setting under one of "
                f"{', '.join(f'[{each}]' for each in known)}."
            )
        elif name == "scan":
            settings[name] = checked_reading(_respelt(given, READING))
        else:
            specs = STEPS[name].specs()
            values = _respelt(given, [*specs])
            values |= {n: spec.parsed(values[n]) for n, spec in specs.items() if n in values}
            options = STEPS[name](**values)
            settings[name] = {n: getattr(options, n) for n in values if values[n] is not None}
    if "segment" in settings and "outline" in settings:
        raise InputError("A batch either segments or outlines. Keep [segment] or [outline].")
    return settings


def _respelt(given: Mapping[str, object], names: list[str]) -> dict[str, object]:
    spelling = {keyword(name): name for name in names}
    respelt = {spelling.get(keyword(name), name): value for name, value in given.items()}
    if len(respelt) < len(given):
        raise InputError(f"One of {', '.join(given)} is given twice. Delete one.")
    return respelt
