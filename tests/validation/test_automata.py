from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynacomp.papers.li.automata import classify_behaviour, sample_initial_row, simulate_automaton

RULE_TABLE = pd.read_csv(Path(__file__).parents[2] / "resources/automata_classes.tsv", sep="\t")


def simulate_full_ring(rule, initial_row):
    """Simulate all 1,000 cells with periodic boundaries, directly from the bits of `rule`."""
    rows = [initial_row.astype(int)]
    while len(rows) < 200:
        previous_row = rows[-1]
        rows.append(
            rule >> (4 * np.roll(previous_row, 1) + 2 * previous_row + np.roll(previous_row, -1))
            & 1
        )
    return np.array(rows)


def find_equivalent_rules(rule):
    """Return `rule` and its images under reflection, complementation, and both."""
    table = np.array([rule >> pattern & 1 for pattern in range(8)]).reshape(2, 2, 2)
    tables = [table, table.T, 1 - np.flip(table), 1 - np.flip(table.T)]
    return {int(variant.ravel() @ 2 ** np.arange(8)) for variant in tables}


@given(st.integers(0, 255), st.integers(0, 1000))
def test_simulate_automaton_matches_full_ring_simulation(rule, seed):
    initial_row = sample_initial_row(seed)
    assert np.array_equal(
        simulate_automaton(rule, initial_row), simulate_full_ring(rule, initial_row)[:, 436:564]
    )


def test_rule_table_has_one_rule_per_equivalence_class():
    assert RULE_TABLE["rule"].tolist() == sorted(
        {min(find_equivalent_rules(rule)) for rule in range(256)}
    )
    assert RULE_TABLE.groupby("wolfram_class").size().to_dict() == {1: 8, 2: 65, 3: 11, 4: 4}


def test_rule_table_class_1_is_rules_with_uniform_final_state():
    is_uniform = [
        np.ptp(simulate_full_ring(rule, sample_initial_row(0))[-2:]) == 0
        for rule in RULE_TABLE["rule"]
    ]
    assert is_uniform == (RULE_TABLE["wolfram_class"] == 1).tolist()


@pytest.mark.parametrize(
    ("rule", "expected_behaviour"),
    [
        (204, "fixed"),  # identity
        (170, "shifting"),  # copies the right neighbour
        (240, "shifting"),
        (51, "alternating"),  # negation
        (15, "alternating"),  # negates the left neighbour
        (30, "longer period"),
    ],
)
def test_classify_behaviour_identifies_known_rules(rule, expected_behaviour):
    assert classify_behaviour(simulate_automaton(rule, sample_initial_row(0))) == expected_behaviour


@given(st.integers(1, 128), st.integers(0, 1000))
def test_sample_initial_row_has_requested_central_live_cells(live_cell_count, seed):
    (live_indices,) = sample_initial_row(seed, live_cell_count).nonzero()
    assert len(live_indices) == live_cell_count
    assert np.abs(live_indices - 499.5).max() < live_cell_count


def test_sample_initial_row_is_determined_by_seed():
    assert np.array_equal(sample_initial_row(1), sample_initial_row(1))
    assert 0.4 < (sample_initial_row(1) != sample_initial_row(2)).mean() < 0.6
