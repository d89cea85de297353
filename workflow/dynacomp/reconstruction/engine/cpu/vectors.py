"""SIMD vector and matrix types for numba kernels, with sizes known only at run time.

In a kernel, `m[i, j]` loads or stores `LANE_COUNT` elements starting at column j, `splat(m, i, j)`
broadcasts one element to every lane, and vectors support + and *. There is no bounds checking or
reference counting.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, make_attribute_wrapper, models, overload, register_model

from dynacomp.reconstruction.engine.cpu.simd import FLOAT_VECTOR, LANE_COUNT, SimdVector

MatrixRef: TypeAlias = Any  # a `Matrix` with an absolute address
INDEX_TYPE = ir.IntType(64)
MATRIX_FIELDS = ("base_pointer", "rows", "cols", "stride", "step")

_JIT_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compile_kernel = njit(**_JIT_OPTIONS)
compile_inline = njit(forceinline=True, **_JIT_OPTIONS)
# numba optimizes a kernel again with each caller, so a mere dispatcher is not compiled on its own.
expand_inline = njit(inline="always", **_JIT_OPTIONS)


class VectorType(types.Type):
    pass


class MatrixRefType(types.Type):
    pass


VECTOR_TYPE, MATRIX_REF_TYPE = VectorType("vector"), MatrixRefType("matrix_ref")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: Any) -> None:
        super().__init__(manager, value_type, FLOAT_VECTOR)


@register_model(MatrixRefType)
class _MatrixRefModel(models.StructModel):
    def __init__(self, manager: Any, value_type: Any) -> None:
        value_types = [types.CPointer(types.float32)] + [types.int64] * 4
        super().__init__(manager, value_type, list(zip(MATRIX_FIELDS, value_types, strict=True)))


for _field in MATRIX_FIELDS[1:]:
    make_attribute_wrapper(MatrixRefType, _field, _field)


class BlockPointer:
    """A `MatrixRef` during LLVM code generation. Indices are ints or LLVM values."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value
        fields = (builder.extract_value(value, i) for i in range(len(MATRIX_FIELDS)))
        self.base_pointer, self.rows, self.cols, self.stride, self.step = fields

    def slice_from(self, i: Any, j: Any) -> "BlockPointer":
        """Return the submatrix that starts at element (i, j)."""
        return BlockPointer(
            self.builder, self.builder.insert_value(self.value, self._get_element_pointer(i, j), 0)
        )

    def load(self, i: Any, j: Any) -> SimdVector:
        return SimdVector(self.builder, self.builder.load(self._get_vector_pointer(i, j), align=4))

    def store(self, i: Any, j: Any, vector: SimdVector) -> None:
        self.builder.store(vector.value, self._get_vector_pointer(i, j), align=4)

    def splat(self, i: Any, j: Any) -> SimdVector:
        element = self.builder.load(self._get_element_pointer(i, j))
        first_lane = self.builder.insert_element(
            ir.Constant(FLOAT_VECTOR, ir.Undefined), element, INDEX_TYPE(0)
        )
        vector = SimdVector(self.builder, first_lane)
        return vector.shuffle_lanes(vector, [0] * LANE_COUNT)

    def store_scalar(self, i: Any, j: Any, scalar: ir.Value) -> None:
        self.builder.store(scalar, self._get_element_pointer(i, j))

    def _get_element_pointer(self, i: Any, j: Any) -> ir.Value:
        return self.builder.gep(
            self._get_row_pointer(i), [self.builder.mul(_convert_index(j), self.step)]
        )

    def _get_row_pointer(self, i: Any) -> ir.Value:
        return self.builder.gep(
            self.base_pointer, [self.builder.mul(_convert_index(i), self.stride)]
        )

    def _get_vector_pointer(self, i: Any, j: Any) -> ir.Value:
        element = self.builder.gep(self._get_row_pointer(i), [_convert_index(j)])
        return self.builder.bitcast(element, FLOAT_VECTOR.as_pointer())


def _convert_index(i: Any) -> ir.Value:
    return INDEX_TYPE(i) if isinstance(i, int) else i


@contextmanager
def emit_loop(builder: ir.IRBuilder, stop: ir.Value, step: int = 1) -> Iterator[ir.Value]:
    """Emit `for i in range(0, stop, step)` around the instructions of the `with` body."""
    with cgutils.for_range_slice(builder, INDEX_TYPE(0), stop, INDEX_TYPE(step)) as (i, _):
        yield i


def define_intrinsic(return_type: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *arguments)` into a numba intrinsic that returns `return_type`.

    `emit` receives matrices as `BlockPointer`, vectors as `SimdVector` and numbers as LLVM values.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            value_types, values = signature.args[0], cgutils.unpack_tuple(builder, packed[0])
            wrappers: dict[Any, Any] = {MATRIX_REF_TYPE: BlockPointer, VECTOR_TYPE: SimdVector}
            arguments = [
                wrappers[value_type](builder, value) if value_type in wrappers else value
                for value_type, value in zip(value_types, values, strict=True)
            ]
            result = emit(builder, *arguments)
            if isinstance(result, tuple):
                return context.make_tuple(
                    builder, return_type, [component.value for component in result]
                )
            return context.get_dummy_value() if result is None else getattr(result, "value", result)

        def infer_signature(context: Any, *arguments: Any) -> Any:
            return return_type(types.StarArgTuple.from_types(arguments)), generate_code

        return intrinsic(infer_signature)

    return decorate


def vectorize_formula(formula: Callable[..., Any], output_count: int | None = None) -> Any:
    """Make `formula` callable on vectors. Pass `output_count` if it returns a tuple."""
    return_type = VECTOR_TYPE if output_count is None else types.UniTuple(VECTOR_TYPE, output_count)
    return define_intrinsic(return_type)(lambda builder, *arguments: formula(*arguments))


make_zeros = define_intrinsic(VECTOR_TYPE)(lambda builder: SimdVector(builder, 0.0))
splat = define_intrinsic(VECTOR_TYPE)(lambda builder, matrix, i, j: matrix.splat(i, j))
slice_from = define_intrinsic(MATRIX_REF_TYPE)(
    lambda builder, matrix, i, j: matrix.slice_from(i, j)
)
store_scalar = define_intrinsic(types.none)(
    lambda builder, matrix, i, j, scalar: matrix.store_scalar(i, j, scalar)
)
sum_lanes = define_intrinsic(types.float32)(lambda builder, vector: vector.sum_lanes())
_load = define_intrinsic(VECTOR_TYPE)(lambda builder, matrix, i, j: matrix.load(i, j))
_store = define_intrinsic(types.none)(
    lambda builder, matrix, i, j, vector: matrix.store(i, j, vector)
)
_add, _multiply = vectorize_formula(operator.add), vectorize_formula(operator.mul)


def _overload_operators(
    operators: list[Any], operand_type: Any, implementation: Callable[..., Any]
) -> None:
    def select_implementation(*value_types: Any) -> Any:
        return implementation if value_types[0] == operand_type else None

    for function in operators:
        overload(function, jit_options={"forceinline": True}, strict=False)(select_implementation)


_overload_operators(
    [operator.getitem], MATRIX_REF_TYPE, lambda matrix, index: _load(matrix, index[0], index[1])
)
_overload_operators(
    [operator.setitem],
    MATRIX_REF_TYPE,
    lambda matrix, index, vector: _store(matrix, index[0], index[1], vector),
)
_overload_operators([operator.add, operator.iadd], VECTOR_TYPE, lambda a, b: _add(a, b))
_overload_operators([operator.mul], VECTOR_TYPE, lambda a, b: _multiply(a, b))
