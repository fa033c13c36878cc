"""How long work tells how far it is, and how it is stopped.

Work that has states to show is an iterator of them, and is stopped by closing it. Other work calls
its `progress` argument, which may raise to stop it. Either way, `Progress.of` reads what is told.
"""

from typing import NamedTuple, Self


class Progress(NamedTuple):
    """What is happening, and how many steps are done of at most `total` (0 if that is unknown)."""

    message: str = ""
    iteration: int = 0
    total: int = 0

    @classmethod
    def of(cls, state: object) -> Self:
        """From the attributes of these names, as far as `state` has them."""
        return cls._make(getattr(state, name, blank) for name, blank in cls._field_defaults.items())
