"""The GRU and SDE recurrences and their backward passes. `Program` specifies each kernel."""

import numpy as np

from dynacomp.reconstruction.engine import formulas
from dynacomp.reconstruction.engine.cpu.products import multiply_row
from dynacomp.reconstruction.engine.cpu.simd import LANE_COUNT, SimdVector
from dynacomp.reconstruction.engine.cpu.vectors import (
    MatrixRef,
    compile_inline,
    compile_kernel,
    make_zeros,
    slice_from,
    splat,
    store_scalar,
    sum_lanes,
    vectorize_formula,
)

_gru_cell = vectorize_formula(formulas.gru_cell, 5)
_gru_cell_backward = vectorize_formula(formulas.gru_cell_backward, 5)
_softplus_backward = vectorize_formula(formulas.softplus_backward, 1)
_softplus_and_slope = vectorize_formula(SimdVector.softplus_and_slope, 2)
_softplus, _sigmoid = vectorize_formula(SimdVector.softplus), vectorize_formula(SimdVector.sigmoid)
_sigmoid_backward = vectorize_formula(lambda d_out, out: d_out * (out * (1.0 - out)))


@compile_inline
def gru_forward(
    states: MatrixRef, gates: MatrixRef, inputs: MatrixRef, weight: MatrixRef, bias: MatrixRef
) -> None:
    gate_width = inputs.cols // 3
    for t in range(inputs.rows - 1, -1, -1):
        multiply_row(gates, slice_from(states, t + 1, 0), weight, bias, t)
        for j in range(0, gate_width, LANE_COUNT):
            x = inputs[t, j], inputs[t, gate_width + j], inputs[t, 2 * gate_width + j]
            h = gates[t, j], gates[t, gate_width + j], gates[t, 2 * gate_width + j]
            state, reset, update, _, candidate_state = _gru_cell(*x, *h, states[t + 1, j])
            states[t, j] = state
            gates[t, j], gates[t, gate_width + j], gates[t, 3 * gate_width + j] = (
                reset,
                update,
                candidate_state,
            )


@compile_inline
def gru_backward(
    d_states: MatrixRef,
    gates: MatrixRef,
    d_inputs: MatrixRef,
    states: MatrixRef,
    weight_t: MatrixRef,
) -> None:
    """d_state[t + 1] += update[t] * d_state[t] + d_gates[t] @ weight_t, for increasing `t`."""
    gate_width, last_frame = d_inputs.cols // 3, d_inputs.rows - 1
    for t in range(last_frame + 1):
        for j in range(0, gate_width, LANE_COUNT):
            saved_gates = (
                gates[t, j],
                gates[t, gate_width + j],
                gates[t, 2 * gate_width + j],
                gates[t, 3 * gate_width + j],
            )
            d = _gru_cell_backward(d_states[t, j], *saved_gates, states[t + 1, j])
            d_inputs[t, j] = d[0]
            d_inputs[t, gate_width + j] = d[1]
            d_inputs[t, 2 * gate_width + j] = d[2]
            gates[t, j], gates[t, gate_width + j], gates[t, 2 * gate_width + j] = d[0], d[1], d[3]
            if t < last_frame:
                d_states[t + 1, j] += d[4]
        if t < last_frame:
            multiply_row(
                d_states, slice_from(gates, t, 0), weight_t, slice_from(d_states, t + 1, 0), t + 1
            )


@compile_inline
def _apply_softplus_to_row(x: MatrixRef, t: int) -> None:
    for j in range(0, x.cols, LANE_COUNT):
        x[t, j] = _softplus(x[t, j])


@compile_kernel
def softplus(x: MatrixRef) -> None:
    for t in range(x.rows):
        _apply_softplus_to_row(x, t)


@compile_inline
def sde_forward(*operands: MatrixRef) -> None:
    (
        z,
        g,
        dw,
        dt,
        first_hidden,
        second_hidden,
        drift,
        w_first,
        w_second,
        b_second,
        w_last,
        b_last,
    ) = operands[:12]
    inner, shift, outer, bias = operands[12:]
    for t in range(g.rows):
        multiply_row(first_hidden, slice_from(z, t, 0), w_first, slice_from(first_hidden, t, 0), t)
        _apply_softplus_to_row(first_hidden, t)
        for i in range(z.cols):
            z_i, logit = splat(z, t, i), make_zeros()
            for j in range(0, inner.cols, LANE_COUNT):
                logit += outer[i, j] * _softplus(inner[i, j] * z_i + shift[i, j])
            store_scalar(g, t, i, sum_lanes(logit))
        multiply_row(second_hidden, slice_from(first_hidden, t, 0), w_second, b_second, t)
        _apply_softplus_to_row(second_hidden, t)
        multiply_row(drift, slice_from(second_hidden, t, 0), w_last, b_last, t)
        for j in range(0, z.cols, LANE_COUNT):
            g[t, j] = _sigmoid(g[t, j] + bias[0, j])
            z[t + 1, j] = z[t, j] + g[t, j] * dw[t, j] + splat(dt, 0, 0) * drift[t, j]


@compile_inline
def _layer_backward(
    d_x: MatrixRef, x: MatrixRef, d_out: MatrixRef, weight_t: MatrixRef, t: int
) -> None:
    """Compute d_x[t] = (d_out[t] @ weight_t) * softplus', where `x` is the softplus output."""
    for j in range(0, x.cols, LANE_COUNT):
        d_x[t, j] = make_zeros()
    multiply_row(d_x, slice_from(d_out, t, 0), weight_t, slice_from(d_x, t, 0), t)
    for j in range(0, x.cols, LANE_COUNT):
        d_x[t, j] = _softplus_backward(d_x[t, j], x[t, j])[0]


@compile_inline
def _diffusion_backward(
    d_logit: MatrixRef, z: MatrixRef, t: int, weights: tuple[MatrixRef, ...]
) -> None:
    """Add step `t` to the weight gradients; replace d_logit[t] by its contribution to d_z[t].

    The hidden layers are recomputed, because storing them would take T * L * H values.
    """
    inner, shift, outer, _, d_inner, d_shift, d_outer, _ = weights
    for i in range(z.cols):
        z_i, d_logit_i, d_z = splat(z, t, i), splat(d_logit, t, i), make_zeros()
        for j in range(0, inner.cols, LANE_COUNT):
            hidden, slope = _softplus_and_slope(inner[i, j] * z_i + shift[i, j])
            d_hidden = d_logit_i * outer[i, j] * slope
            d_z += d_hidden * inner[i, j]
            d_outer[i, j] += d_logit_i * hidden
            d_inner[i, j] += d_hidden * z_i
            d_shift[i, j] += d_hidden
        store_scalar(d_logit, t, i, sum_lanes(d_z))


@compile_kernel
def _fill_zeros(x: MatrixRef) -> None:
    for i in range(x.rows):
        for j in range(0, x.cols, LANE_COUNT):
            x[i, j] = make_zeros()


@compile_inline
def sde_backward(*operands: MatrixRef) -> None:
    """Backpropagate z[t + 1] = z[t] + dt * drift[t] + g[t] * dw[t], for decreasing `t`.

    With a = d_z[t + 1]: d_drift[t] += a * dt, d_g[t] += a * dw[t] and d_z[t] += a.
    """
    z, g, dw, dt, d_z, d_g, first_hidden, second_hidden, _, d_first, d_second, d_drift = operands[
        :12
    ]
    w_first_t, w_second_t, w_last_t = operands[12:15]
    d_outer, d_bias = operands[21:]
    for gradient in operands[19:]:
        _fill_zeros(gradient)
    for t in range(g.rows - 1, -1, -1):
        for j in range(0, z.cols, LANE_COUNT):
            d_z_next = d_z[t + 1, j]
            d_drift[t, j] += d_z_next * splat(dt, 0, 0)
            d_g[t, j] = _sigmoid_backward(d_g[t, j] + d_z_next * dw[t, j], g[t, j])
            d_bias[0, j] += d_g[t, j]
        _layer_backward(d_second, second_hidden, d_drift, w_last_t, t)
        _diffusion_backward(d_g, z, t, operands[15:])
        _layer_backward(d_first, first_hidden, d_second, w_second_t, t)
        for j in range(0, z.cols, LANE_COUNT):
            d_z[t, j] += d_z[t + 1, j] + d_g[t, j]
        multiply_row(d_z, slice_from(d_first, t, 0), w_first_t, slice_from(d_z, t, 0), t)
    # softplus(0) is not 0, so padding units have accumulated a gradient; reset it.
    for i in range(d_outer.rows):
        for j in range(d_outer.cols, d_outer.cols + -d_outer.cols % LANE_COUNT):
            store_scalar(d_outer, i, j, np.float32(0))
