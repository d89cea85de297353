"""Arithmetic on a SIMD vector of float32, emitted as portable LLVM instructions.

Evaluating a Python formula on `SimdVector` arguments emits its instructions, which LLVM lowers to
AVX2, AVX-512 or NEON. exp and log1p are polynomials, since calls to libm would not vectorise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config
from numpy.polynomial import Chebyshev, Polynomial

CPU_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
LANE_COUNT = 16 if "+avx512f" in CPU_FEATURES else 8
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INT_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)


def _fit_polynomial(
    function: Callable[..., Any], degree: int, low: float, high: float
) -> list[float]:
    return list(Chebyshev.interpolate(function, degree, [low, high]).convert(kind=Polynomial).coef)


# Both have a relative error of about 2e-7. exp(0) must be exactly 1; otherwise row padding gets a
# nonzero gradient, which Adam amplifies however small it is.
_EXP2_COEFFICIENTS = [1.0, *_fit_polynomial(np.exp2, 5, -0.5, 0.5)[1:]]
_LOG1P_OVER_X_COEFFICIENTS = _fit_polynomial(lambda x: np.log1p(x) / x, 7, 0.0, 1.0)
_LOG2_E = float(np.log2(np.e))
_MAX_EXPONENT = 125.0
# Adding this rounds a float32 to an integer, and leaves that integer in the low mantissa bits.
_ROUNDING_CONSTANT = 1.5 * 2**23


def _define_operator(instruction: str, is_reflected: bool = False) -> Callable[..., "SimdVector"]:
    def apply_operator(self: "SimdVector", other: "SimdVector | float") -> "SimdVector":
        pair = (self.value, self.wrap_value(other).value)
        emit = getattr(self.builder, instruction)
        return self.wrap_value(emit(*(pair[::-1] if is_reflected else pair), flags=["contract"]))

    return apply_operator


class SimdVector:
    """An LLVM vector value in the function that `builder` is emitting."""

    def __init__(self, builder: ir.IRBuilder, value: Any) -> None:
        self.builder = builder
        is_number = isinstance(value, int | float)
        self.value = ir.Constant(FLOAT_VECTOR, [float(value)] * LANE_COUNT) if is_number else value

    __add__ = __radd__ = _define_operator("fadd")
    __mul__ = __rmul__ = _define_operator("fmul")
    __sub__, __rsub__ = _define_operator("fsub"), _define_operator("fsub", is_reflected=True)
    __truediv__ = _define_operator("fdiv")
    __rtruediv__ = _define_operator("fdiv", is_reflected=True)

    def __neg__(self) -> "SimdVector":
        return self.wrap_value(self.builder.fneg(self.value))

    def wrap_value(self, value: Any) -> "SimdVector":
        return value if isinstance(value, SimdVector) else SimdVector(self.builder, value)

    def sqrt(self) -> "SimdVector":
        return self._call_intrinsic("sqrt")

    def exp(self) -> "SimdVector":
        return (self * _LOG2_E)._clamp_max(_MAX_EXPONENT)._exp2()

    def sigmoid(self) -> "SimdVector":
        return 1.0 / (1.0 + (-self).exp())

    def softplus(self) -> "SimdVector":
        return self.softplus_and_slope()[0]

    def softplus_and_slope(self) -> tuple["SimdVector", "SimdVector"]:
        """max(x, 0) + log1p(e) and its derivative, the sigmoid, from one e = exp(-|x|)."""
        e = (self._call_intrinsic("fabs") * -_LOG2_E)._exp2()
        softplus = self._clamp_min(0.0) + e * e._evaluate_polynomial(_LOG1P_OVER_X_COEFFICIENTS)
        return softplus, self._select_where("<", 0.0, e, 1.0) / (1.0 + e)

    def shuffle_lanes(self, other: "SimdVector", lane_indices: list[int]) -> "SimdVector":
        """Select `lane_indices` from the concatenation of this vector and `other`."""
        mask = ir.Constant(_INT_VECTOR, lane_indices)
        return self.wrap_value(self.builder.shuffle_vector(self.value, other.value, mask))

    def sum_lanes(self) -> ir.Value:
        """Return the sum of the lanes, as a scalar."""
        folded, half_width = self, LANE_COUNT // 2
        while half_width:
            folded = folded + folded.shuffle_lanes(
                folded, [i ^ half_width for i in range(LANE_COUNT)]
            )
            half_width //= 2
        return self.builder.extract_element(folded.value, ir.IntType(32)(0))

    def _exp2(self) -> "SimdVector":
        """Compute 2^x = 2^n 2^(x - n), adding the nearest integer n to the exponent bits."""
        x, builder = self._clamp_min(-_MAX_EXPONENT), self.builder
        rounded = x + _ROUNDING_CONSTANT
        fraction = (x - (rounded - _ROUNDING_CONSTANT))._evaluate_polynomial(_EXP2_COEFFICIENTS)
        shift = ir.Constant(_INT_VECTOR, [23] * LANE_COUNT)
        exponent = builder.shl(builder.bitcast(rounded.value, _INT_VECTOR), shift)
        bits = builder.add(builder.bitcast(fraction.value, _INT_VECTOR), exponent)
        return self.wrap_value(builder.bitcast(bits, FLOAT_VECTOR))

    def _evaluate_polynomial(self, coefficients: list[float]) -> "SimdVector":
        """Evaluate by Horner's rule in x^2 over pairs of terms, halving the dependency chain."""
        pairs = [a + b * self for a, b in zip(coefficients[::2], coefficients[1::2], strict=True)]
        result, square = pairs.pop(), self * self
        for pair in reversed(pairs):
            result = result * square + pair
        return result

    def _clamp_min(self, bound: float) -> "SimdVector":
        return self._select_where("<", bound, bound, self)

    def _clamp_max(self, bound: float) -> "SimdVector":
        return self._select_where(">", bound, bound, self)

    def _select_where(
        self, comparison: str, bound: float, if_true: Any, if_false: Any
    ) -> "SimdVector":
        condition = self.builder.fcmp_ordered(comparison, self.value, self.wrap_value(bound).value)
        choices = self.wrap_value(if_true).value, self.wrap_value(if_false).value
        return self.wrap_value(self.builder.select(condition, *choices))

    def _call_intrinsic(self, name: str) -> "SimdVector":
        value_type = ir.FunctionType(FLOAT_VECTOR, [FLOAT_VECTOR])
        symbol = f"llvm.{name}.v{LANE_COUNT}f32"
        function = cgutils.get_or_insert_function(self.builder.module, value_type, symbol)
        return self.wrap_value(self.builder.call(function, [self.value]))
