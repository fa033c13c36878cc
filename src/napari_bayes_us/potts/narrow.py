"""Integer arithmetic that keeps its width.

Numba widens every integer result to 64 bits, which leaves a vectorised loop an eighth of its
lanes. These operations wrap at the width of their first argument instead.
"""

from typing import Any

from numba import boolean
from numba.extending import intrinsic


def _wrapping(instruction: str) -> Any:
    @intrinsic
    def operation(_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            narrowed = context.cast(builder, values[1], right, left)
            return getattr(builder, instruction)(values[0], narrowed)

        return left(left, right), generate

    return operation


add, multiply, xor, shift_right = map(_wrapping, ("add", "mul", "xor", "lshr"))


def _trailing_zeros(_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(boolean, False))

    return word(word), generate


trailing_zeros: Any = intrinsic(_trailing_zeros)
