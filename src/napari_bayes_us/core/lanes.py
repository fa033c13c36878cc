"""Short vectors for kernels, which LLVM maps onto whatever registers the processor has.

Numba widens integers to 64 bits and vectorises only the simplest loops, slowly. Lanes keep their
type: operators work lane by lane, and a number on the right is cast to the type on the left.
Memory is reached through pointers, which are not checked and carry no reference counts.

Each primitive below emits the code of a call. Its decorator maps argument types to the result's.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import boolean, int64, types
from numba.extending import lower_builtin, models, register_model, type_callable

from napari_bayes_us.core.jit import inlined

Lanes: TypeAlias = Any
Pointer: TypeAlias = Any
_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{dtype}x{count}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


class _Call:
    """The `types` and `values` of a call's arguments, and the LLVM type of its `result`."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.returned = signature.args, signature.return_type
        self.result = context.get_value_type(self.returned)

    def as_lanes(self, number: int, lanes: _LanesType) -> ir.Value:
        """That argument, which may be one number for all lanes."""
        value, kind = self.values[number], self.types[number]
        if kind == lanes:
            return value
        value = self.context.cast(self.builder, value, kind, lanes.dtype)
        none = self.context.get_value_type(lanes)(None)
        first = self.builder.insert_element(none, value, _INDEX(0))
        return self.builder.shuffle_vector(first, none, ir.VectorType(_INDEX, lanes.count)(None))

    def address(self, vector: ir.Type) -> ir.Value:
        """Where the first two arguments, a pointer and an index, point."""
        index = self.context.cast(self.builder, self.values[1], self.types[1], int64)
        return self.builder.bitcast(self.builder.gep(self.values[0], [index]), vector.as_pointer())


def _define(function: Callable, typer: Callable, emit: Callable, first: type = types.Type) -> Any:
    type_callable(function)(lambda _: typer)
    others = [types.Any] * (typer.__code__.co_argcount - 1)
    lower_builtin(function, first, *others)(lambda *call: emit(_Call(*call)))
    return function


def _primitive(typer: Callable[..., types.Type | None]) -> Callable[[Callable], Any]:
    return lambda emit: _define(emit, typer, emit)


def _counted(dtype: types.Type, count: types.Type) -> _LanesType | None:
    return _LanesType(dtype, count.literal_value) if isinstance(count, types.Literal) else None


@_primitive(lambda array: types.CPointer(array.dtype) if array.layout == "C" else None)
def flat(call: _Call) -> ir.Value:
    """flat(array): a pointer to a contiguous array, which its caller has to keep alive."""
    return call.context.make_array(call.types[0])(call.context, call.builder, call.values[0]).data


@_primitive(lambda dtype, count: _counted(dtype, count) and types.CPointer(dtype.instance_type))
def scratch(call: _Call) -> ir.Value:
    """scratch(dtype, count): a pointer to room on the stack, until the kernel returns."""
    with call.builder.goto_entry_block():
        room = call.builder.alloca(call.context.get_data_type(call.returned.dtype),
                                   call.types[1].literal_value)  # fmt: skip
    room.align = 64
    return room


@_primitive(lambda pointer, start, count: _counted(pointer.dtype, count))
def load(call: _Call) -> ir.Value:
    """load(pointer, start, count)"""
    return call.builder.load(call.address(call.result), align=1)


@_primitive(lambda pointer, start, indices, step: _LanesType(pointer.dtype, indices.count))
def gather(call: _Call) -> ir.Value:
    """gather(pointer, start, indices, step). Single loads beat most processors' own instruction."""
    builder, start, found = call.builder, call.address(call.result.element), call.result(None)
    for lane in map(_INDEX, range(call.result.count)):
        index = builder.zext(builder.extract_element(call.values[2], lane), ir.IntType(64))
        index = builder.mul(index, call.context.cast(builder, call.values[3], call.types[3], int64))
        found = builder.insert_element(found, builder.load(builder.gep(start, [index])), lane)
    return found


@_primitive(lambda pointer, start, lanes: types.none if pointer.dtype == lanes.dtype else None)
def store(call: _Call) -> ir.Value:
    """store(pointer, start, lanes)"""
    call.builder.store(call.values[2], call.address(call.values[2].type), align=1)
    return call.context.get_dummy_value()


@_primitive(lambda number, count: _counted(types.unliteral(number), count))
def repeated(call: _Call) -> ir.Value:
    """repeated(number, count)"""
    return call.as_lanes(0, call.returned)


@_primitive(lambda lanes, dtype: _LanesType(dtype.instance_type, lanes.count))
def cast(call: _Call) -> ir.Value:
    """cast(lanes, dtype): an integer is widened as unsigned, but becomes a float as signed."""
    builder, old, new = call.builder, call.types[0].dtype, call.returned.dtype
    convert = builder.zext if new.bitwidth > old.bitwidth else builder.trunc
    if isinstance(old, types.Float) != isinstance(new, types.Float):
        convert = builder.sitofp if isinstance(new, types.Float) else builder.fptosi
    return convert(call.values[0], call.result)


@_primitive(lambda lanes, dtype: _LanesType(dtype.instance_type, lanes.count))
def view(call: _Call) -> ir.Value:
    """view(lanes, dtype): the same bits."""
    return call.builder.bitcast(call.values[0], call.result)


@_primitive(lambda mask, chosen, other: chosen)
def where(call: _Call) -> ir.Value:
    """where(mask, lanes, other)"""
    return call.builder.select(*call.values[:2], call.as_lanes(2, call.returned))


@_primitive(lambda mask: types.uint64)
def bits(call: _Call) -> ir.Value:
    """bits(mask): a bit for each lane, the first one lowest."""
    packed = call.builder.bitcast(call.values[0], ir.IntType(call.types[0].count))
    return call.builder.zext(packed, call.result)


@_primitive(lambda lanes: lanes.dtype)
def total(call: _Call) -> ir.Value:
    """total(lanes), added in a fixed order."""
    builder, lanes = call.builder, call.types[0]
    add = builder.fadd if isinstance(lanes.dtype, types.Float) else builder.add
    return reduce(
        add, (builder.extract_element(call.values[0], _INDEX(n)) for n in range(lanes.count))
    )


def _arithmetic(on_integers: str, on_floats: str, call: _Call) -> ir.Value:
    lanes = call.types[0]
    emit = getattr(call.builder, on_floats if isinstance(lanes.dtype, types.Float) else on_integers)
    return emit(call.values[0], call.as_lanes(1, lanes))


def _comparison(symbol: str, call: _Call) -> ir.Value:
    lanes, builder = call.types[0], call.builder
    if isinstance(lanes.dtype, types.Float):
        return builder.fcmp_ordered(symbol, call.values[0], call.as_lanes(1, lanes))
    compare = builder.icmp_signed if lanes.dtype.signed else builder.icmp_unsigned
    return compare(symbol, call.values[0], call.as_lanes(1, lanes))


def _same(left: types.Type, right: types.Type) -> _LanesType | None:
    return left if isinstance(left, _LanesType) else None


def _mask(left: types.Type, right: types.Type) -> _LanesType | None:
    return _LanesType(boolean, left.count) if isinstance(left, _LanesType) else None


for _name, _whole, _real in (
    ("add", "add", "fadd"), ("sub", "sub", "fsub"), ("mul", "mul", "fmul"), ("truediv", "", "fdiv"),
    ("and", "and_", ""), ("xor", "xor", ""), ("lshift", "shl", ""), ("rshift", "lshr", ""),
):  # fmt: skip
    for _operator in (getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")):
        _define(_operator, _same, partial(_arithmetic, _whole, _real), _LanesType)
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "gt": ">"}.items():
    _define(getattr(operator, _name), _mask, partial(_comparison, _symbol), _LanesType)


@inlined
def log(x: Lanes) -> Lanes:
    """Of positive float64, within 1e-13: the exponent, and the series of artanh for the rest."""
    raised = (view(x, np.int64) + ((1023 << 52) - _ROOT_HALF)) >> 52
    rest = view(view(x, np.int64) - ((raised - 1023) << 52), np.float64)
    ratio = (rest - 1.0) / (rest + 1.0)
    square = ratio * ratio
    series = square * (2 / 15)
    for odd in range(13, 1, -2):
        series = (series + 2 / odd) * square
    return (series + 2.0) * ratio + cast(raised - 1023, np.float64) * np.log(2.0)
