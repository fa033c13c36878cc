"""What a case table or settings file says about how to read a scan."""

import re
from collections.abc import Mapping
from typing import Any

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import SIGNALS
from napari_bayes_us.study.text import plain

READING = ["spacing", "signal", "depth_axis", "variable"]
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "um": 1e-3, "μm": 1e-3}


def checked_reading(given: Mapping[str, Any], unit: str = "mm") -> dict[str, Any]:
    """Keywords for `read`, from values or from text as it was typed."""
    reading: dict[str, Any] = {}
    for name, value in given.items():
        text = (
            " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        ).strip()
        text = text if name == "variable" else plain(text)
        if name == "spacing":
            reading[name] = _spacing(text, unit)
        elif name == "signal":
            if text.lower() not in SIGNALS:
                raise InputError(f"signal must be one of {', '.join(SIGNALS)}, not {text!r}.")
            reading[name] = text.lower()
        elif name == "depth_axis":
            if not (axis := re.fullmatch(r"([-+]?\d)([.,]0*)?", text.replace("−", "-"))):
                raise InputError(f"depth_axis must be a whole number, not {text!r}.")
            reading[name] = int(axis[1])
        elif name == "variable":
            reading[name] = text
        else:
            raise InputError(f"There is no scan setting {name!r}. Use: {', '.join(READING)}.")
    return reading


def _spacing(text: str, unit: str) -> list[float]:
    """Millimetres from "0.1", "0,1", "0.1 0.2", "(0.1, 0.2)" or "100 x 200 µm"."""
    typed = text.casefold().strip("'()[] ")
    units = set(re.findall("|".join(MILLIMETRES), typed)) or {unit}
    typed = re.sub("|".join(MILLIMETRES), " ", typed).strip()
    if re.fullmatch(r"[1-9]\d*,\d+", typed):
        raise InputError(
            f"The spacing {text!r} could be one number or two. Write {typed.replace(',', '.')} "
            f"or {typed.replace(',', ' x ')}."
        )
    words = re.split(r"[\s,;x×*\\]+" if "." in typed else r"(?:[\s;x×*\\]|,\s)+", typed)
    try:
        (scale,) = (MILLIMETRES[each] for each in units)
        steps = [float(word.replace(",", ".")) * scale for word in words]
    except ValueError:
        steps = []
    if not 1 <= len(steps) <= 3 or not all(0 < step < float("inf") for step in steps):
        raise InputError(
            f"The spacing must be one positive number, or one per axis as in 0.1 0.2, not {text!r}."
        )
    return steps
