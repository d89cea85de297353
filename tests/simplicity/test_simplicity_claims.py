import numpy as np
import pandas as pd
import pytest

import dynacomp
from dynacomp.papers.stephens.claims import (
    evaluate_phase_claims,
    evaluate_retina_claims,
    evaluate_word_claims,
)
from dynacomp.papers.stephens.figures.state_entropy import plot_state_entropies
from dynacomp.papers.stephens.maxent.settings import StateSettings
from dynacomp.papers.stephens.state_entropy import (
    SUMMARY_MEASURES,
    compare_state_entropies,
    compute_animal_means,
)

PHASE_SUMMARY = {
    "name": "a",
    "simulated": False,
    "converged": True,
    "attractors": ["pause", "forward", "reverse", "pause"],
    "predicted_wait_s": [16, 12, 20],
    "observed_wait_s": [16, 15, 17],
    "wait_ratio": [1, 0.7, 1.3],
}
WORD_SUMMARY = {"S1": 14.08, "S2": 7.47, "Sfull": 6.92, "captured": 0.92, "minima": 136}


def get_outcomes(claims):
    return [claim.outcome for claim in claims]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, ["reproduced", "reproduced"]),
        ({"attractors": ["forward", "reverse"]}, ["not_reproduced", "reproduced"]),
        ({"wait_ratio": [0.5, 0.3, 0.9]}, ["reproduced", "not_reproduced"]),
        ({"wait_ratio": [1, 0.2, 5]}, ["reproduced", "inconclusive"]),
        ({"wait_ratio": [np.nan, 0, np.inf]}, ["reproduced", "inconclusive"]),
        ({"converged": False}, ["inconclusive", "inconclusive"]),
    ],
)
def test_evaluate_phase_claims_returns_expected_outcomes(overrides, expected):
    assert get_outcomes(evaluate_phase_claims([PHASE_SUMMARY | overrides])) == expected


def test_evaluate_phase_claims_is_inconclusive_when_animals_disagree():
    claims = evaluate_phase_claims([PHASE_SUMMARY, PHASE_SUMMARY | {"attractors": ["forward"]}])
    assert get_outcomes(claims) == ["inconclusive", "reproduced"]


def test_evaluate_word_claims_is_inconclusive_for_other_corpora():
    corpus = WORD_SUMMARY | {"simulated": False, "corrected": {}, "is_austen": True}
    assert get_outcomes(evaluate_word_claims([corpus | {"S1": 14.23}]))[:2] == [
        "not_reproduced",
        "reproduced",
    ]
    assert set(get_outcomes(evaluate_word_claims([corpus | {"is_austen": False}]))) == {
        "inconclusive"
    }


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, "reproduced"),
        ({"captured": 0.8}, "not_reproduced"),
        ({"captured": 7.5, "captured_plug_in": 0.6}, "inconclusive"),
        ({"captured": np.nan}, "inconclusive"),
        ({"group_size": 2}, "inconclusive"),
    ],
)
def test_evaluate_retina_claims_is_inconclusive_for_biased_or_trivial_fraction(overrides, expected):
    defaults = {"captured": 0.9, "captured_plug_in": 0.88, "captured_sd": 0.03, "simulated": False}
    summary = defaults | {"groups": 9, "group_size": 10} | overrides
    assert evaluate_retina_claims([summary], [])[0].outcome == expected


@pytest.mark.parametrize("other_states", [["immobilised"], ["forward", "pause"]])
def test_plot_state_entropies_includes_animal_with_single_state(other_states):
    activity = np.random.default_rng(0).normal(size=(240, 6))
    tables = [
        dynacomp.state_entropies(activity, np.resize(states, 240), groups=2).assign(animal=name)
        for name, states in {"still": ["immobilised"], "other": other_states}.items()
    ]
    table = pd.concat(tables).assign(indicator="gcamp", group="", simulated=True, rate_hz=4)
    assert compare_state_entropies(compute_animal_means(table)).empty
    plotted_rows = plot_state_entropies(table, StateSettings()).numbers.query(
        "state == 'immobilised'"
    )
    assert plotted_rows["measure"].tolist() == ["S2"]


def test_compare_state_entropies_tests_only_within_animals():
    rows = [
        (animal_index, state, animal_index + state_index + animal_index * state_index / 100)
        for animal_index in range(4)
        for state_index, state in enumerate(["forward", "turn"])
    ]
    rows += [(animal_index, "immobilised", 9.0) for animal_index in range(4, 8)]
    table = pd.DataFrame(rows, columns=["animal", "state", "bits"])
    table = table.assign(
        indicator="gcamp", group="", **dict.fromkeys(SUMMARY_MEASURES, table["bits"])
    )
    tests = compare_state_entropies(compute_animal_means(table)).query("measure == 'excess_S2'")
    assert tests[["state_a", "state_b", "n_animals"]].values.tolist() == [["forward", "turn", 4]]
    assert tests["difference"].item() == pytest.approx(-1.015)
    assert tests["p_holm"].item() < 1e-4
