"""Controls made from the declarations of an `Options` class."""

from collections.abc import Iterable, Mapping
from typing import Any

from magicgui import widgets as mg
from magicgui.widgets.bases import ValueWidget
from qtpy.QtWidgets import QSizePolicy

from napari_bayes_us.core.options import Option, Options

LARGEST_SPIN = 2**32
LONGEST_MENU = 20


class OptionsForm:
    """One control per option of an `Options` class.

    Args:
        skip: Options that get no control.
        specs: Replacements for some options' declarations, such as another default.

    Attributes:
        controls: The controls by option name.
        basic: Those that show by default.
        advanced: The rest, for a `Fold`.
    """

    def __init__(
        self,
        options: type[Options],
        skip: Iterable[str] = (),
        specs: Mapping[str, Option] | None = None,
    ) -> None:
        declared = options.specs() | dict(specs or {})
        self._specs = {name: spec for name, spec in declared.items() if name not in skip}
        self.controls = {name: _control(name, spec) for name, spec in self._specs.items()}
        self.basic = [c for name, c in self.controls.items() if not self._specs[name].advanced]
        self.advanced = [c for name, c in self.controls.items() if self._specs[name].advanced]
        self.set_values(**{name: spec.default for name, spec in self._specs.items()})

    def values(self) -> dict[str, Any]:
        """The settings as keywords. An `InputError` names a control that holds nonsense."""
        values = {}
        for name, spec in self._specs.items():
            control = self.controls[name]
            value = control.value
            if isinstance(control, mg.LineEdit):
                value = spec.parsed(value) if value.strip() else spec.default
            elif isinstance(control, mg.FloatSpinBox) and spec.kind is int:
                value = round(value) if value >= spec.low else next(iter(spec.words), None)
            values[name] = spec.checked(f"“{spec.label}”", value)
        return values

    def set_values(self, **values: object) -> None:
        for name, value in values.items():
            control, value = self.controls[name], self._specs[name].checked(name, value)
            if isinstance(control, mg.LineEdit):
                value = "" if value is None else str(value)
            elif isinstance(control, mg.FloatSpinBox) and not isinstance(value, int | float):
                value = control.min
            control.value = value


def _control(name: str, spec: Option) -> ValueWidget:
    common: dict[str, Any] = {"name": name, "label": spec.label, "tooltip": spec.help}
    blanks = [*spec.words, *(["automatic"] if spec.default is None else [])]
    if spec.kind is bool:
        return mg.CheckBox(**common)
    if spec.kind is None or (spec.kind is int and spec.words and spec.high <= LONGEST_MENU):
        numbers = range(int(spec.low), int(spec.high) + 1) if spec.kind else ()
        entries = [(str(entry), entry) for entry in (*spec.words, *numbers)]
        blank = [("automatic", None)] if spec.default is None else []
        menu = mg.ComboBox(choices=[*blank, *entries], **common)
        let_shrink(menu)
        return menu
    if spec.kind is int and len(blanks) <= 1:
        # The step below the lowest number is the word, which magicgui's SpinBox cannot show.
        low, high = spec.low - len(blanks), min(spec.high, LARGEST_SPIN)
        spin = mg.FloatSpinBox(min=low, max=high, step=1, value=low, **common)
        spin.native.setDecimals(0)
        spin.native.setSpecialValueText("".join(blanks))
        return spin
    if spec.kind is float and not blanks and spec.high <= 1000:
        return mg.FloatSpinBox(min=spec.low, max=spec.high, value=spec.low, step=0.05, **common)
    text = mg.LineEdit(**common)
    text.native.setPlaceholderText("optional" if spec.kind is str else " or ".join(blanks))
    return text


def let_shrink(menu: mg.ComboBox) -> None:
    """Keep a long entry from widening the dock."""
    policy = menu.native.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
    menu.native.setSizeAdjustPolicy(policy)
    menu.native.setMinimumContentsLength(8)
    menu.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
