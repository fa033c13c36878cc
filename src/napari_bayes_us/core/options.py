"""Options declared once, for Python, the command line and the widgets."""

import inspect
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Self, TypeAlias, TypeVar

from napari_bayes_us.core.errors import InputError

Value: TypeAlias = bool | int | float | str | None
Function = TypeVar("Function", bound=Callable[..., object])
_OPTIONS_ENTRY = re.compile(r"^(?P<indent> +)\*\*options:.*(\n(?P=indent) .*)*", re.MULTILINE)
_WRAPPER = textwrap.TextWrapper(88, subsequent_indent="    ", break_on_hyphens=False)


@dataclass(frozen=True)
class Option:
    """What an option accepts: a `kind` of value (numbers from `low` to `high`), or a word."""

    default: Value
    label: str
    help: str
    kind: type | None = None
    low: float = 0
    high: float = float("inf")
    words: tuple[str, ...] = ()
    advanced: bool = True

    def parsed(self, typed: object) -> object:
        """What was meant by something typed, such as 3 by " 3" or "3.0". `checked` judges it."""
        typed = typed.strip() if isinstance(typed, str) else typed
        if self.kind in (int, float) and isinstance(typed, str | float):
            with suppress(ValueError):
                return int(str(typed))  # a long seed would lose digits as a float
            with suppress(ValueError):
                number = float(typed)
                return int(number) if number.is_integer() else number
        return typed

    def checked(self, name: str, value: Any) -> Value:
        """`value` as a plain Python value, or an error that says what would be accepted."""
        if value is None and self.default is None:
            return None
        if isinstance(value, str):
            if value.lower() in self.words:
                return value.lower()
            if self.kind is str:
                return value
        elif self.kind is bool and value in (True, False):
            return bool(value)
        elif self.kind is str and value is not None:
            return str(value)
        elif self.kind in (int, float) and not isinstance(value, bool):
            numeric = isinstance(value, Integral if self.kind is int else Real)
            if numeric and self.low <= value <= self.high:
                return self.kind(value)
        raise InputError(f"{name} must be {self.accepted()}, not {value!r}.")

    def accepted(self) -> str:
        forms = [repr(word) for word in self.words]
        if self.kind in (int, float):
            noun = "a whole number" if self.kind is int else "a number"
            upper = "up" if self.high > 1e15 else f"to {self.high:.12g}"
            forms.insert(0, f"{noun} from {self.low:.12g} {upper}")
        elif self.kind is not None:
            forms.insert(0, "text" if self.kind is str else "true or false")
        return " or ".join(forms)

    def explained(self) -> str:
        """The help, with what is accepted and the default."""
        default = "" if self.default is None else f"; default {self.default}"
        return f"{self.help} ({self.accepted()}{default})"


def option(default: Value, label: str, help: str, **accepts: Any) -> Any:
    """A field of an `Options` dataclass; `accepts` are the other fields of `Option`."""
    return field(default=default, metadata={"option": Option(default, label, help, **accepts)})


_SHARED = {
    "seed": Option(0, "Seed", "The same seed gives the same result.", int, high=2**63 - 1),
    "workers": Option(
        None, "Threads", "How many processor cores to use. All of them when left out.", int, 1, 1024
    ),
    "memory": Option(
        None, "Memory", "The most memory to use, such as 2GB. Half of what is free when left out.",
        str,
    ),
    "dynamic_range": Option(
        None, "Dynamic range (dB)",
        "Decibels from black to white in a display image. Fitted when left out.", float, 10, 150,
    ),
}  # fmt: skip


def shared(name: str) -> Any:
    """The field of an option that several functions have."""
    return field(default=_SHARED[name].default, metadata={"option": _SHARED[name]})


@dataclass(frozen=True)
class Options:
    """Base of the settings of one function. Names and values are checked on creation."""

    def __new__(cls, /, *values: object, **keywords: object) -> Self:
        known = list(cls.specs())
        for name in keywords:
            if name not in known:
                near = get_close_matches(name, known, n=1)
                hint = f"Did you mean {near[0]!r}?" if near else f"Use: {', '.join(known)}."
                raise InputError(f"There is no option {name!r}. {hint}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.checked(name, getattr(self, name)))

    @classmethod
    def specs(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls)}


def takes(options: type[Options]) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature, and in that entry of its docstring.

    Editors run no code. For them, annotate `**options` with its entry in `core.keywords`, and pass
    `**options` on to the options class.
    """

    def spell_out(function: Function) -> Function:
        signature, specs = inspect.signature(function), options.specs()
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [
            keyword.replace(kind=keyword.KEYWORD_ONLY)
            for name, keyword in inspect.signature(options.__init__).parameters.items()
            if name in specs and name not in signature.parameters
        ]
        text = "\n".join(_WRAPPER.fill(f"{p.name}: {specs[p.name].explained()}") for p in added)
        function.__doc__ = _OPTIONS_ENTRY.sub(
            lambda entry: textwrap.indent(text, entry["indent"]), function.__doc__ or ""
        )
        vars(function).update(
            __signature__=signature.replace(parameters=own + added), options=options
        )
        return function

    return spell_out
