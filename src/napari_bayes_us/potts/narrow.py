"""Integer arithmetic that keeps its width.

Numba widens every integer result to 64 bits, which leaves a vectorised loop an eighth of its
lanes. These operations wrap at the width of their first argument instead.
"""

from collections.abc import Callable

from llvmlite.ir import IRBuilder, Value
from numba import boolean
from numba.core.base import BaseContext
from numba.core.types import Integer
from numba.extending import intrinsic


def _wrapping(instruction: str) -> Callable:
    @intrinsic
    def operation(_context: object, left: Integer, right: Integer) -> tuple:
        def generate(context: BaseContext, builder: IRBuilder, _: object, values: list) -> Value:
            narrowed = context.cast(builder, values[1], right, left)
            return getattr(builder, instruction)(values[0], narrowed)

        return left(left, right), generate

    return operation


add, multiply, xor, shift_right = map(_wrapping, ("add", "mul", "xor", "lshr"))


def _trailing_zeros(_context: object, word: Integer) -> tuple:
    def generate(context: BaseContext, builder: IRBuilder, _: object, values: list) -> Value:
        return builder.cttz(values[0], context.get_constant(boolean, False))

    return word(word), generate


trailing_zeros: Callable = intrinsic(_trailing_zeros)
