"""The micro-tile: 6 points against one panel of 16 (8 in float64), from inner product to kernel value in registers.

BLAS followed by Horner's rule would pack both operands and pass through memory twice. numba has no vector
type, so these intrinsics emit LLVM's, which it lowers to whatever vector unit the machine has.
Each lane does the same operations in the same order, so a row's score does not depend on its neighbours.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

HEIGHT = 6  # with two AVX2 registers a row, 12 of the 16 registers hold sums
PANEL_BYTES = 64

_intrinsic: Callable[..., Callable[..., None]] = intrinsic  # callers leave out the first argument


class _Emitter:
    """Writes the instructions of one micro-tile."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        dtype = signature.args[0].dtype
        self.lanes = PANEL_BYTES * 8 // dtype.bitwidth
        self.vector = ir.VectorType(context.get_value_type(dtype), self.lanes)
        self.zero = ir.Constant(self.vector, None)
        self.fused = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(self.vector, [self.vector] * 3),
            f"llvm.fmuladd.v{self.lanes}f{dtype.bitwidth}",
        )

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.call(self.fused, [a, b, c])

    def splat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.zero, scalar, cgutils.int32_t(0))
        return self.builder.shuffle_vector(
            first, self.zero, ir.Constant(ir.VectorType(cgutils.int32_t, self.lanes), None)
        )

    def broadcast(self, pointer: Any, index: Any) -> Any:
        return self.splat(self.builder.load(self.builder.gep(pointer, [index])))

    def vector_at(self, pointer: Any, index: Any, vector: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(pointer, [index]), vector.as_pointer())

    def row_pointers(self, table: Any, first: Any) -> list[Any]:
        """The starts of HEIGHT rows. Past the table's end, its last row stands in."""
        b = self.builder
        height, width = cgutils.unpack_tuple(b, table.shape)
        last = b.sub(height, cgutils.intp_t(1))
        rows = [b.add(first, cgutils.intp_t(offset)) for offset in range(HEIGHT)]
        return [b.gep(table.data, [b.mul(b.select(b.icmp_signed("<", row, last), row, last), width)]) for row in rows]

    def fold(self, count: Any, start: list[Any], step: Callable[[Any, list[Any]], list[Any]]) -> list[Any]:
        """A loop of `count` steps that carries one vector a row."""
        slots = [cgutils.alloca_once_value(self.builder, value) for value in start]
        with cgutils.for_range(self.builder, count) as loop:
            for slot, value in zip(slots, step(loop.index, [self.builder.load(s) for s in slots]), strict=True):
                self.builder.store(value, slot)
            last_block = self.builder.block
        # Unrolled, the loop runs out of registers. LLVM wants a loop's hints to begin with themselves.
        module = self.builder.module
        hints = module.add_metadata([last_block.name, module.add_metadata(["llvm.loop.unroll.disable"])])
        hints.operands = (hints, hints.operands[-1])
        last_block.terminator.set_metadata("llvm.loop", hints)
        return [self.builder.load(slot) for slot in slots]

    def kernel_values(self) -> list[Any]:
        b = self.builder
        points, first, panels, panel, coefficients, pole = self.arguments[:6]
        rows, n_features = self.row_pointers(points, first), cgutils.unpack_tuple(b, points.shape)[1]

        def add_feature(feature: Any, sums: list[Any]) -> list[Any]:
            index = b.mul(b.add(b.mul(panel, n_features), feature), cgutils.intp_t(self.lanes))
            column = b.load(self.vector_at(panels.data, index, self.vector), align=4)
            return [self.multiply_add(self.broadcast(r, feature), column, s) for r, s in zip(rows, sums, strict=True)]

        def invert(_: Any, values: list[Any]) -> list[Any]:
            return [b.fdiv(self.splat(pole.type(1)), b.fsub(self.splat(pole), value)) for value in values]

        inner = self.fold(n_features, [self.zero] * HEIGHT, add_feature)
        inner = self.fold(b.zext(b.fcmp_ordered(">", pole, pole.type(0)), cgutils.intp_t), inner, invert)
        degree = b.sub(coefficients.nitems, cgutils.intp_t(1))

        def horner(step: Any, values: list[Any]) -> list[Any]:
            constant = self.broadcast(coefficients.data, b.sub(b.sub(degree, step), cgutils.intp_t(1)))
            return [self.multiply_add(value, t, constant) for value, t in zip(values, inner, strict=True)]

        return self.fold(degree, [self.broadcast(coefficients.data, degree)] * HEIGHT, horner)


@_intrinsic
def store_tile(
    typing: Any, points: Any, first: Any, panels: Any, panel: Any, coefficients: Any, pole: Any, out: Any, out_row: Any
) -> Any:
    """out[out_row + r, panel's columns] = k(points[first + r], the panel's points)."""

    def generate(*call: Any) -> None:
        emit = _Emitter(*call)
        column = emit.builder.mul(emit.arguments[3], cgutils.intp_t(emit.lanes))
        for row, values in zip(emit.row_pointers(*emit.arguments[6:]), emit.kernel_values(), strict=True):
            emit.builder.store(values, emit.vector_at(row, column, emit.vector), align=4)

    return types.void(points, types.intp, panels, types.intp, coefficients, points.dtype, out, types.intp), generate


@_intrinsic
def add_tile(
    typing: Any, points: Any, first: Any, panels: Any, panel: Any, coefficients: Any, pole: Any, weights: Any, sums: Any
) -> Any:
    """sums[panel's columns] += sum_r weights[first + r] * k(points[first + r], the panel's points), in float64."""

    def generate(*call: Any) -> None:
        emit = _Emitter(*call)
        b, (_, first, _, panel, _, _, weights, sums) = emit.builder, emit.arguments
        total = emit.zero
        for offset, values in enumerate(emit.kernel_values()):
            total = emit.multiply_add(values, emit.broadcast(weights.data, b.add(first, cgutils.intp_t(offset))), total)
        wide = ir.VectorType(ir.DoubleType(), emit.lanes)
        place = emit.vector_at(sums.data, b.mul(panel, cgutils.intp_t(emit.lanes)), wide)
        b.store(b.fadd(b.load(place, align=8), b.fpext(total, wide)), place, align=8)

    return types.void(points, types.intp, panels, types.intp, coefficients, points.dtype, weights, sums), generate
