"""`Lanes`: a Numba SIMD type of `LANE_COUNT` floats, and its intrinsics.

It is an LLVM vector, which LLVM splits across the processor's registers. Code that uses it is
always vectorised, whereas a plain loop needs sizes that are known at compile time. The arithmetic
operators are element-wise; a scalar operand is converted to the precision of the lanes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tracker.kernels.jit import subroutine

LANE_COUNT = 32
_CACHE_LINE_BYTES = 64
_MIN_EXPONENT = -50.0  # Avoids subnormal products, which are slow.


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANE_COUNT))


class _Emitter:
    """Emits the LLVM instructions of one operation."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.argument_types, self.values = signature.args, values
        self.result = signature.return_type

    def get_vector(self, position: int, dtype: Any) -> Any:
        """Return an argument as lanes of `dtype`; a scalar is broadcast."""
        value_type, value = self.argument_types[position], self.values[position]
        target = self.context.get_value_type(Lanes(dtype))
        if not isinstance(value_type, Lanes):
            scalar = self.context.cast(self.builder, value, value_type, dtype)
            first = self.builder.insert_element(target(ir.Undefined), scalar, ir.IntType(32)(0))
            return self.shuffle(first, first, [0] * LANE_COUNT)
        if value_type.dtype == dtype:
            return value
        if isinstance(dtype, types.Integer):
            return self.builder.fptosi(value, target)
        wider = dtype.bitwidth > value_type.dtype.bitwidth
        return (self.builder.fpext if wider else self.builder.fptrunc)(value, target)

    def get_vectors(self) -> list[Any]:
        return [
            self.get_vector(position, self.result.dtype) for position in range(len(self.values))
        ]

    def shuffle(self, first: Any, second: Any, indices: list[int]) -> Any:
        mask = ir.VectorType(ir.IntType(32), LANE_COUNT)(indices)
        return self.builder.shuffle_vector(first, second, mask)

    def call(self, name: str, *vectors: Any) -> Any:
        value_type = vectors[0].type
        declared = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(value_type, [value_type] * len(vectors)),
            f"llvm.{name}.v{LANE_COUNT}{value_type.element.intrinsic_name}",
        )
        return self.builder.call(declared, vectors)

    def get_address(self, length: int = LANE_COUNT) -> Any:
        """Return a pointer into the array in argument 0, at the index in argument 1."""
        context = self.context
        builder = self.builder
        (value_type, index_type) = self.argument_types[:2]
        # Loops over lanes are already wide: unrolled, they compile and run more slowly.
        builder.function.attributes.add("optsize")
        array = context.make_array(value_type)(context, builder, self.values[0])
        lanes = context.get_value_type(Lanes(value_type.dtype))
        if isinstance(index_type, types.Integer):
            row = context.cast(builder, self.values[1], index_type, types.intp)
            if context.enable_boundscheck:
                self._check_bounds(array, [row, row.type(0)], length)
                columns = builder.extract_value(array.shape, 1)
                cgutils.do_boundscheck(context, builder, columns, columns.type(LANE_COUNT + 1))
            return builder.gep(builder.bitcast(array.data, lanes.as_pointer()), [row], True)
        parts = zip(cgutils.unpack_tuple(builder, self.values[1]), index_type, strict=True)
        index = [context.cast(builder, value, part, types.intp) for value, part in parts]
        if context.enable_boundscheck:
            self._check_bounds(array, index, length)
        pointer = cgutils.get_item_pointer(context, builder, value_type, array, index)
        return builder.bitcast(pointer, lanes.as_pointer())

    def _check_bounds(self, array: Any, index: list[Any], length: int) -> None:
        context, builder = self.context, self.builder
        last = [*index[:-1], builder.add(index[-1], index[-1].type(length - 1))]
        for end in (index, last):
            cgutils.get_item_pointer(
                context, builder, self.argument_types[0], array, end, boundscheck=True
            )


def _define_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an intrinsic. Callers omit its first parameter, Numba's typing context."""
    return intrinsic(definition)


def _define_operation(signature: Any, emit: Callable[[_Emitter], Any]) -> Any:
    return signature, lambda *arguments: emit(_Emitter(*arguments))


def _get_result_type(*operands: Any) -> Lanes | None:
    lanes = [operand for operand in operands if isinstance(operand, Lanes)]
    return max(lanes, key=lambda operand: operand.dtype.bitwidth, default=None)


@_define_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load `LANE_COUNT` elements along a contiguous array's last axis, from the tuple `index`.

    For an array of shape (rows, LANE_COUNT), `index` may be a row, which saves a multiplication.
    """
    if array.layout != "C":
        return None
    alignment = array.dtype.bitwidth // 8
    return _define_operation(
        Lanes(array.dtype)(array, index),
        lambda emitter: emitter.builder.load(emitter.get_address(), align=alignment),
    )


@_define_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store lanes, indexed as in `load`. `value` is converted to the array's precision."""

    def emit(emitter: _Emitter) -> Any:
        emitter.builder.store(
            emitter.get_vector(2, array.dtype),
            emitter.get_address(),
            align=array.dtype.bitwidth // 8,
        )
        return emitter.context.get_dummy_value()

    return _define_operation(types.none(array, index, value), emit) if array.layout == "C" else None


@_define_intrinsic
def load_bgr(_: Any, pixels: Any, index: Any) -> Any:
    """Load `LANE_COUNT` interleaved uint8 pixels from `index`, as float32 blue, green and red."""
    lanes = Lanes(types.float32)

    def emit(emitter: _Emitter) -> Any:
        bytes_ = ir.VectorType(ir.IntType(8), 3 * LANE_COUNT)
        raw = emitter.builder.load(
            emitter.builder.bitcast(emitter.get_address(3 * LANE_COUNT), bytes_.as_pointer()),
            align=1,
        )
        channels = (emitter.shuffle(raw, raw, list(range(k, 3 * LANE_COUNT, 3))) for k in range(3))
        floats = [
            emitter.builder.uitofp(channel, emitter.context.get_value_type(lanes))
            for channel in channels
        ]
        return emitter.context.make_tuple(emitter.builder, emitter.result, floats)

    is_bytes = pixels.layout == "C" and pixels.dtype == types.uint8
    return _define_operation(types.UniTuple(lanes, 3)(pixels, index), emit) if is_bytes else None


@_define_intrinsic
def add_pairs(_: Any, first: Any, second: Any) -> Any:
    """Add adjacent lanes of the concatenation of `first` and `second`."""

    def emit(emitter: _Emitter) -> Any:
        low, high = emitter.values
        halves = (emitter.shuffle(low, high, list(range(k, 2 * LANE_COUNT, 2))) for k in range(2))
        return emitter.builder.fadd(*halves)

    return _define_operation(first(first, second), emit)


@_define_intrinsic
def floor(_: Any, value: Any) -> Any:
    return _define_operation(
        value(value), lambda emitter: emitter.call("floor", *emitter.get_vectors())
    )


@_define_intrinsic
def broadcast(_: Any, prototype: Any, value: Any) -> Any:
    """Convert `value` to lanes with the precision of `prototype`, an array or lanes."""
    return _define_operation(
        Lanes(prototype.dtype)(prototype, value),
        lambda emitter: emitter.get_vector(1, prototype.dtype),
    )


@_define_intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _define_operation(
        value(value), lambda emitter: emitter.call("sqrt", *emitter.get_vectors())
    )


@_define_intrinsic
def absolute_value(_: Any, value: Any) -> Any:
    return _define_operation(
        value(value), lambda emitter: emitter.call("fabs", *emitter.get_vectors())
    )


@_define_intrinsic
def copysign(_: Any, value: Any, sign: Any) -> Any:
    return _define_operation(
        sign(value, sign), lambda emitter: emitter.call("copysign", *emitter.get_vectors())
    )


@_define_intrinsic
def select_greater(_: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """Select `if_true` in the lanes where `left > right`, and `if_false` in the others."""

    def emit(emitter: _Emitter) -> Any:
        first, second, *choices = emitter.get_vectors()
        return emitter.builder.select(emitter.builder.fcmp_ordered(">", first, second), *choices)

    return _define_operation(left(left, right, if_true, if_false), emit)


@_define_intrinsic
def is_any_greater(_: Any, left: Any, right: Any) -> Any:
    def emit(emitter: _Emitter) -> Any:
        above = emitter.builder.fcmp_ordered(
            ">", emitter.get_vector(0, left.dtype), emitter.get_vector(1, left.dtype)
        )
        bits = emitter.builder.bitcast(above, ir.IntType(LANE_COUNT))
        return emitter.builder.icmp_unsigned("!=", bits, bits.type(0))

    return _define_operation(types.boolean(left, right), emit)


@_define_intrinsic
def prefix_sum(_: Any, value: Any) -> Any:
    """Return the inclusive prefix sum of the lanes."""

    def emit(emitter: _Emitter) -> Any:
        (total,) = emitter.get_vectors()
        for level in range(LANE_COUNT.bit_length() - 1):
            # In each group of 2^(level + 1) lanes, add the lower half's total to the upper.
            indices = [
                (i >> level << level) - 1 if i >> level & 1 else LANE_COUNT
                for i in range(LANE_COUNT)
            ]
            total = emitter.builder.fadd(
                total, emitter.shuffle(total, total.type([-0.0] * LANE_COUNT), indices)
            )
        return total

    return _define_operation(value(value), emit)


@_define_intrinsic
def get_last_lane(_: Any, value: Any) -> Any:
    return _define_operation(
        value.dtype(value),
        lambda emitter: emitter.builder.extract_element(
            emitter.values[0], ir.IntType(32)(LANE_COUNT - 1)
        ),
    )


@_define_intrinsic
def _split_exponent(_: Any, value: Any) -> Any:
    """Return (m, e) with m in [√½, √2) and m·2^e equal to the positive, normal `value`."""
    bits = value.dtype.bitwidth
    mantissa_bits = np.finfo(f"float{bits}").nmant
    root_half = int(np.sqrt(np.array(0.5, f"float{bits}")).view(f"int{bits}"))

    def emit(emitter: _Emitter) -> Any:
        builder, number = emitter.builder, emitter.values[0]
        integers = ir.VectorType(ir.IntType(bits), LANE_COUNT)
        raw, shift = builder.bitcast(number, integers), integers([mantissa_bits] * LANE_COUNT)
        exponent = builder.ashr(builder.sub(raw, integers([root_half] * LANE_COUNT)), shift)
        mantissa = builder.bitcast(builder.sub(raw, builder.shl(exponent, shift)), number.type)
        parts = [mantissa, builder.sitofp(exponent, number.type)]
        return emitter.context.make_tuple(builder, emitter.result, parts)

    return _define_operation(types.UniTuple(value, 2)(value), emit)


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    def lower(*arguments: Any) -> Any:
        emitter = _Emitter(*arguments)
        return getattr(emitter.builder, instruction)(*emitter.get_vectors(), flags=["contract"])

    for symbol in operators:
        type_callable(symbol)(lambda _: lambda left, right: _get_result_type(left, right))
        for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(symbol, *operands)(lower)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)


@subroutine
def log(value: Any, term_count: int) -> Any:
    """Natural logarithm. A `term_count` of 5 reaches float32 precision, and 11 float64."""
    mantissa, exponent = _split_exponent(value)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = broadcast(value, 0)
    for term in range(term_count - 1, -1, -1):
        series = series * (ratio * ratio) + 2 / (2 * term + 1)
    return series * ratio + exponent * math.log(2)


@subroutine
def exp(value: Any) -> Any:
    """Exponential, with a relative error under 1e-3 from -50 to 50."""
    reduced = select_greater(value, _MIN_EXPONENT, value, _MIN_EXPONENT) * (1 / 128)
    power = broadcast(value, 1)
    for term in range(5, 0, -1):
        power = power * (reduced * (1 / term)) + 1
    for _ in range(7):
        power *= power
    return power


@subroutine
def reduce_sum(value: Any) -> Any:
    return get_last_lane(prefix_sum(value))


@subroutine
def packed_size(n: int) -> int:
    """Return the number of entries in the upper triangle of an n×n matrix."""
    return n * (n + 1) >> 1


@subroutine
def round_up_to_lanes(count: int) -> int:
    return (count + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT


@subroutine
def _allocate_aligned(rows: int, columns: int, dtype: Any) -> np.ndarray:
    """Allocate on a cache line boundary, so that a load spans as few lines as possible."""
    memory = np.empty(rows * columns + _CACHE_LINE_BYTES, dtype)
    start = (-np.int64(memory.ctypes.data)) % _CACHE_LINE_BYTES // memory.itemsize
    return memory[start : start + rows * columns].reshape(rows, columns)


@subroutine
def allocate_empty(rows: int, columns: int) -> np.ndarray:
    return _allocate_aligned(rows, columns, np.float32)


@subroutine
def allocate_zeros(rows: int, columns: int, dtype: Any) -> np.ndarray:
    """Allocate zeros, aligned to a cache line."""
    array = _allocate_aligned(rows, columns, dtype)
    for row in range(rows):
        for column in range(columns):
            array[row, column] = 0
    return array


def copy_aligned(values: np.ndarray) -> np.ndarray:
    """Return a float32 copy aligned to a cache line, for constants that kernels read often."""
    copy = allocate_empty(1, values.size).reshape(values.shape)
    copy[...] = values
    return copy
