"""The GRU and SDE recurrences and their backward passes. `Program` specifies each kernel.

One Triton program runs one fit over all frames, with its state in registers. `H` and `L` are the
hidden size and the latent dimension, rounded up to powers of two. Each iteration prefetches the
next frame to hide memory latency, and starts with a barrier, so that every thread has loaded a
frame before any thread overwrites it.
"""

import triton
import triton.language as tl

from dynacomp.reconstruction.engine import formulas
from dynacomp.reconstruction.engine.cuda.blocks import (
    DeviceMatrix,
    Tensor,
    Tuple,
    load_block,
    make_range,
    read_operands,
    select_columns,
    store_block,
    transpose_matrix,
)
from dynacomp.reconstruction.engine.cuda.parallel import compile_formula, softplus
from dynacomp.reconstruction.engine.cuda.weights import (
    compute_logit_term,
    compute_slope_term,
    multiply_vector,
    prepare_diffusion,
    prepare_weight,
    sum_diffusion_terms,
)

GRADIENT_FRAMES, GRADIENT_UNITS = tl.constexpr(16), tl.constexpr(32)

_gru_cell = compile_formula(formulas.gru_cell)
_gru_cell_backward = compile_formula(formulas.gru_cell_backward)
_softplus_backward = compile_formula(formulas.softplus_backward)


@triton.jit
def _split_gates(matrix: DeviceMatrix, GATE_COUNT: tl.constexpr, hidden: Tensor) -> Tuple:
    return [
        select_columns(matrix, gate * (matrix.cols // GATE_COUNT), hidden)
        for gate in make_range(0, GATE_COUNT)
    ]


@triton.jit
def _load_rows(matrices: Tuple, t: Tensor, j: Tensor) -> Tuple:
    return [load_block(matrix, t, j) for matrix in matrices]


@triton.jit
def _store_rows(matrices: Tuple, t: Tensor, j: Tensor, rows: Tuple) -> None:
    for n in tl.static_range(len(rows)):
        store_block(matrices[n], t, j, rows[n])


@triton.jit
def gru_forward(
    memory: Tensor, size: Tensor, call: Tensor, H: tl.constexpr, IN_REGISTERS: tl.constexpr
) -> None:
    states, gates, inputs, weight, bias = read_operands(memory, size, call, 0, 5)
    j, hidden = tl.arange(0, H), states.cols
    input_gates, saved_gates = _split_gates(inputs, 3, hidden), _split_gates(gates, 4, hidden)
    w_reset, w_update, w_new = [
        prepare_weight(w, H, H, IN_REGISTERS) for w in _split_gates(weight, 3, hidden)
    ]
    b_reset, b_update, b_new = _load_rows(_split_gates(bias, 3, hidden), 0, j)
    state, prefetched = tl.zeros((H,), tl.float32), _load_rows(input_gates, inputs.rows - 1, j)
    for t in range(inputs.rows - 1, -1, -1):
        tl.debug_barrier()
        x_reset, x_update, x_new = prefetched
        prefetched = _load_rows(input_gates, t - 1, j)
        state, reset, update, h_new, candidate_state = _gru_cell(
            x_reset,
            x_update,
            x_new,
            b_reset + multiply_vector(state, w_reset, H, IN_REGISTERS),
            b_update + multiply_vector(state, w_update, H, IN_REGISTERS),
            b_new + multiply_vector(state, w_new, H, IN_REGISTERS),
            state,
        )
        store_block(states, t, j, state)
        _store_rows(saved_gates, t, j, (reset, update, h_new, candidate_state))


@triton.jit
def gru_backward(
    memory: Tensor, size: Tensor, call: Tensor, H: tl.constexpr, IN_REGISTERS: tl.constexpr
) -> None:
    """Backpropagate the GRU, carrying d_recurrent = update * d_state + d_gates @ weight_t."""
    d_states, gates, d_inputs, states, weight_t = read_operands(memory, size, call, 0, 5)
    j, hidden = tl.arange(0, H), states.cols
    d_input_gates, saved_gates = _split_gates(d_inputs, 3, hidden), _split_gates(gates, 4, hidden)
    w_reset, w_update, w_new = [
        prepare_weight(transpose_matrix(w), H, H, IN_REGISTERS)
        for w in _split_gates(transpose_matrix(weight_t), 3, hidden)
    ]
    d_recurrent = tl.zeros((H,), tl.float32)
    prefetched = load_block(d_states, 0, j), _load_rows(saved_gates, 0, j), load_block(states, 1, j)
    # Above H = 64 the weights fill most registers, so hoisted loop invariants would be spilled.
    for t in tl.range(0, d_inputs.rows, disable_licm=H > 64):
        tl.debug_barrier()
        d_direct, cell, previous = prefetched
        prefetched = (
            load_block(d_states, t + 1, j),
            _load_rows(saved_gates, t + 1, j),
            load_block(states, t + 2, j),
        )
        d_reset, d_update, d_x_new, d_h_new, d_recurrent = _gru_cell_backward(
            d_direct + d_recurrent, *cell, previous
        )
        _store_rows(d_input_gates, t, j, (d_reset, d_update, d_x_new))
        _store_rows(saved_gates, t, j, (d_reset, d_update, d_h_new))
        d_recurrent += multiply_vector(d_reset, w_reset, H, IN_REGISTERS) + multiply_vector(
            d_update, w_update, H, IN_REGISTERS
        )
        d_recurrent += multiply_vector(d_h_new, w_new, H, IN_REGISTERS)


@triton.jit
def sde_forward(
    memory: Tensor,
    size: Tensor,
    call: Tensor,
    H: tl.constexpr,
    L: tl.constexpr,
    IN_REGISTERS: tl.constexpr,
) -> None:
    z_path, g_path, dw_path, dt_matrix, first_layer, second_layer, drift_path = read_operands(
        memory, size, call, 0, 7
    )
    layers = read_operands(memory, size, call, 7, 12)
    diffusion = read_operands(memory, size, call, 12, 16)
    i, j = tl.arange(0, L), tl.arange(0, H)
    w_first = prepare_weight(layers[0], L, H, IN_REGISTERS)
    w_second, b_second = prepare_weight(layers[1], H, H, IN_REGISTERS), load_block(layers[2], 0, j)
    w_last, b_last = prepare_weight(layers[3], H, L, IN_REGISTERS), load_block(layers[4], 0, i)
    diffusion_weights = prepare_diffusion(diffusion, H, L, IN_REGISTERS)
    bias = load_block(diffusion[3], 0, i)
    z, dt = load_block(z_path, 0, i), load_block(dt_matrix, 0, 0)
    prefetched = load_block(first_layer, 0, j), load_block(dw_path, 0, i)
    for t in range(0, g_path.rows):
        tl.debug_barrier()
        context_term, dw = prefetched
        prefetched = load_block(first_layer, t + 1, j), load_block(dw_path, t + 1, i)
        first_hidden = softplus(context_term + multiply_vector(z, w_first, H, IN_REGISTERS))[0]
        second_hidden = softplus(
            b_second + multiply_vector(first_hidden, w_second, H, IN_REGISTERS)
        )[0]
        drift = b_last + multiply_vector(second_hidden, w_last, L, IN_REGISTERS)
        g = tl.sigmoid(
            bias + sum_diffusion_terms(compute_logit_term, z, diffusion_weights, IN_REGISTERS)
        )
        z += g * dw + dt * drift
        _store_rows((first_layer, second_layer), t, j, (first_hidden, second_hidden))
        _store_rows((drift_path, g_path), t, i, (drift, g))
        store_block(z_path, t + 1, i, z)


@triton.jit
def sde_backward(
    memory: Tensor,
    size: Tensor,
    call: Tensor,
    H: tl.constexpr,
    L: tl.constexpr,
    IN_REGISTERS: tl.constexpr,
) -> None:
    """Backpropagate z[t + 1] = z[t] + dt * drift[t] + g[t] * dw[t], for decreasing `t`.

    With a = d_z[t + 1]: d_drift[t] += a * dt, d_g[t] += a * dw[t] and d_z[t] += a. On exit d_g
    holds the gradient before the sigmoid, the input of `compute_diffusion_gradient`.
    """
    z_path, g_path, dw_path, dt_matrix, d_z_path, d_g_path, first_layer, second_layer = (
        read_operands(memory, size, call, 0, 8)
    )
    d_first_layer, d_second_layer, d_drift_path = read_operands(memory, size, call, 9, 12)
    weights_t = read_operands(memory, size, call, 12, 15)
    i, j, last_step = tl.arange(0, L), tl.arange(0, H), g_path.rows - 1
    w_first_t = prepare_weight(weights_t[0], H, L, IN_REGISTERS)
    w_second_t = prepare_weight(weights_t[1], H, H, IN_REGISTERS)
    w_last_t = prepare_weight(weights_t[2], L, H, IN_REGISTERS)
    diffusion_weights = prepare_diffusion(
        read_operands(memory, size, call, 15, 18), H, L, IN_REGISTERS
    )
    path = (z_path, g_path, dw_path, d_z_path, d_g_path, d_drift_path)
    layers = (first_layer, second_layer)
    d_z_next, dt = load_block(d_z_path, last_step + 1, i), load_block(dt_matrix, 0, 0)
    prefetched = _load_rows(path, last_step, i), _load_rows(layers, last_step, j)
    for t in range(last_step, -1, -1):
        tl.debug_barrier()
        z, g, dw, d_z, d_g, d_drift = prefetched[0]
        first_hidden, second_hidden = prefetched[1]
        prefetched = _load_rows(path, t - 1, i), _load_rows(layers, t - 1, j)
        d_drift += d_z_next * dt
        d_logit = (d_g + d_z_next * dw) * (g * (1.0 - g))
        d_second = _softplus_backward(
            multiply_vector(d_drift, w_last_t, H, IN_REGISTERS), second_hidden
        )[0]
        d_first = _softplus_backward(
            multiply_vector(d_second, w_second_t, H, IN_REGISTERS), first_hidden
        )[0]
        d_z_next += d_z + d_logit * sum_diffusion_terms(
            compute_slope_term, z, diffusion_weights, IN_REGISTERS
        )
        d_z_next += multiply_vector(d_first, w_first_t, L, IN_REGISTERS)
        _store_rows((d_drift_path, d_g_path), t, i, (d_drift, d_logit))
        _store_rows((d_first_layer, d_second_layer), t, j, (d_first, d_second))
    store_block(d_z_path, 0, i, d_z_next)


@triton.jit
def compute_diffusion_gradient(memory: Tensor, size: Tensor, call: Tensor) -> None:
    """Sum the diffusion's weight gradients over time, for one block of one dimension's units."""
    z_path, _, _, _, _, d_logit_path = read_operands(memory, size, call, 0, 6)
    diffusion_weights = read_operands(memory, size, call, 15, 18)
    d_diffusion_weights = read_operands(memory, size, call, 19, 23)
    i, unit_block = tl.program_id(0) % z_path.cols, tl.program_id(0) // z_path.cols
    j = unit_block * GRADIENT_UNITS + tl.arange(0, GRADIENT_UNITS)
    inner, shift, outer = _load_rows(diffusion_weights, i, j)
    zeros = tl.zeros((GRADIENT_FRAMES, GRADIENT_UNITS), tl.float32)
    d_inner = zeros
    d_shift = zeros
    d_outer = zeros
    d_bias = tl.zeros((GRADIENT_FRAMES,), tl.float32)
    for start_index in range(0, d_logit_path.rows, GRADIENT_FRAMES):
        t = start_index + tl.arange(0, GRADIENT_FRAMES)
        z, d_logit = load_block(z_path, t, i)[:, None], load_block(d_logit_path, t, i)
        hidden = softplus(inner[None, :] * z + shift[None, :])[0]
        d_hidden = _softplus_backward(d_logit[:, None] * outer[None, :], hidden)[0]
        d_inner += d_hidden * z
        d_shift += d_hidden
        d_outer += d_logit[:, None] * hidden
        d_bias += d_logit
    _store_rows(
        d_diffusion_weights, i, j, (tl.sum(d_inner, 0), tl.sum(d_shift, 0), tl.sum(d_outer, 0))
    )
    if unit_block == 0:
        store_block(d_diffusion_weights[3], 0, i, tl.sum(d_bias, 0))
