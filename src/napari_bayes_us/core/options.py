"""Options declared once, for Python, the command line and the widgets."""

from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Self

from napari_bayes_us.core.errors import InputError


@dataclass(frozen=True)
class Option:
    """What an option accepts: a `kind` of value (numbers from `low` to `high`), or a word."""

    default: Any
    label: str
    help: str
    kind: type | None = None
    low: float = 0
    high: float = float("inf")
    words: tuple[str, ...] = ()
    advanced: bool = True

    def checked(self, name: str, value: Any) -> Any:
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


def option(default: Any, label: str, help: str, **accepts: Any) -> Any:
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
    """Base of the settings of one function. Values are checked on creation."""

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.checked(name, getattr(self, name)))

    @classmethod
    def specs(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls)}

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        """Like calling the class, with a helpful error for a misspelt name."""
        known = list(cls.specs())
        for name in keywords:
            if name not in known:
                near = get_close_matches(name, known, n=1)
                hint = f"Did you mean {near[0]!r}?" if near else f"Use: {', '.join(known)}."
                raise InputError(f"There is no option {name!r}. {hint}")
        return cls(**keywords)
