"""Simulation and classification of elementary cellular automata (section VIII.2)."""

from functools import partial
from itertools import product

import cellpylib
import numpy as np

CELL_COUNT = 1000
FRAME_COUNT = 200
ANALYSED_CELL_COUNT = 128
ANALYSED_CELLS = slice(
    (CELL_COUNT - ANALYSED_CELL_COUNT) // 2, (CELL_COUNT + ANALYSED_CELL_COUNT) // 2
)
STEADY_STATE_FRAME_COUNT = 20


def sample_initial_row(seed: int, live_cell_count: int = 0) -> np.ndarray:
    """Return a random row of `CELL_COUNT` cells, in which 1 is a live cell.

    By default, each cell is live with probability 0.5. Otherwise, `live_cell_count` cells are
    chosen from the central `2 * live_cell_count`.
    """
    rng = np.random.default_rng(seed)
    if not live_cell_count:
        return rng.integers(0, 2, CELL_COUNT, dtype=np.uint8)
    row = np.zeros(CELL_COUNT, np.uint8)
    offsets = rng.permutation(2 * live_cell_count)[:live_cell_count]
    row[CELL_COUNT // 2 - live_cell_count + offsets] = 1
    return row


def simulate_automaton(rule: int, initial_row: np.ndarray) -> np.ndarray:
    """Return `ANALYSED_CELLS` over `FRAME_COUNT` frames, as (time, cell), from `initial_row`.

    Information propagates by one cell per frame, so omitting more distant cells is exact.
    """
    margin = FRAME_COUNT - 1
    padded_row = initial_row[None, ANALYSED_CELLS.start - margin : ANALYSED_CELLS.stop + margin]
    apply_rule = partial(_compute_next_state, rule)
    return cellpylib.evolve(padded_row, FRAME_COUNT, apply_rule, memoize=True)[:, margin:-margin]


def classify_behaviour(run: np.ndarray) -> str:
    """Classify the steady state of `run` (time, cell) by its period and spatial shift.

    `fixed` has period 1 and no shift, `shifting` has period 1 and a shift, and `alternating` has
    period 2 and any shift. All other runs, including aperiodic ones, are `longer period`.
    """
    rows = run[-STEADY_STATE_FRAME_COUNT:]
    for period, shift in product((1, 2), (0, -1, 1, -2, 2)):
        shifted_rows = np.roll(rows[:-period], shift, axis=1)
        if np.array_equal(shifted_rows[:, 2:-2], rows[period:, 2:-2]):
            if period == 2:
                return "alternating"
            return "shifting" if shift else "fixed"
    return "longer period"


def _compute_next_state(
    rule: int, neighbourhood: np.ndarray, cell_index: int, frame_index: int
) -> int:
    return cellpylib.nks_rule(neighbourhood, rule)
