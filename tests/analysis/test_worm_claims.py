import pandas as pd
import pytest

from dynacomp.analysis.contrasts import compare_states
from dynacomp.papers.li.worm_claims import evaluate_worm_claims
from window_tables import expand_over_grid, simulate_animal_windows

PAPER_EFFECTS = {"reverse": 6.0, "turn": 8.0, "immobilised": 0.1}
MOVING_CLAIM = "Moving worms have a higher loss than immobilised worms"
REVERSE_CLAIM = "Reverse is above forward"
ORDER_CLAIM = "Reverse and turn are above forward, which is above immobilised"
LENGTH_CLAIM = "The ranking is robust to window length"


def build_study_fits(effects, immobilised_overrides=None, **columns):
    immobilised_columns = (
        columns | {"prefix": "still", "condition": "immobilised"} | (immobilised_overrides or {})
    )
    return pd.concat(
        [
            simulate_animal_windows(8, effects, **columns),
            simulate_animal_windows(4, effects, **immobilised_columns),
        ]
    )


def evaluate_outcomes(fits, variants=None):
    claims = evaluate_worm_claims(fits, fits if variants is None else variants, 15.0, 4)
    return {claim.statement: claim.outcome for claim in claims}


def test_worm_claims_are_reproduced_by_paper_effects():
    gcamp_fits = build_study_fits(PAPER_EFFECTS)
    gfp_effects = dict.fromkeys(["forward", "reverse", "turn", "pause"], 0.02) | {
        "immobilised": 0.002
    }
    gfp_fits = build_study_fits(
        gfp_effects, indicator="gfp", correlation_time_s=0.1, duration_s=1500
    )
    gfp_fits = expand_over_grid(
        gfp_fits.assign(animal="g" + gfp_fits["animal"]), (1, 4), [0], slope=0.01
    )
    ratio_fits = simulate_animal_windows(
        8, correlation_time_s=0.1, duration_s=1500, correction="ratio", prefix="ratio"
    )
    variants = pd.concat([gcamp_fits, build_study_fits(PAPER_EFFECTS, window_s=10.0), ratio_fits])
    outcomes = evaluate_outcomes(
        pd.concat([expand_over_grid(gcamp_fits, (1, 4), [0]), gfp_fits]), variants
    )
    assert outcomes == dict.fromkeys(outcomes, "reproduced")


def test_worm_claims_report_reversed_order_and_missing_data():
    outcomes = evaluate_outcomes(build_study_fits({"forward": 4.0, "immobilised": 20.0}))
    assert {outcomes[claim] for claim in (MOVING_CLAIM, REVERSE_CLAIM, ORDER_CLAIM)} == {
        "not_reproduced"
    }
    assert outcomes["GFP controls have a low loss"] == outcomes[LENGTH_CLAIM] == "no_data"


def test_length_claim_is_refuted_when_order_reverses_with_window_length():
    fits = simulate_animal_windows(6, {"pause": 4.0})
    short_window_fits = simulate_animal_windows(6, {"forward": 4.0}, window_s=10.0)
    assert (
        evaluate_outcomes(fits, pd.concat([fits, short_window_fits]))[LENGTH_CLAIM]
        == "not_reproduced"
    )


def test_worm_claims_are_inconclusive_for_simulated_worms():
    assert {*evaluate_outcomes(build_study_fits(PAPER_EFFECTS, simulated=True)).values()} == {
        "inconclusive",
        "no_data",
    }


def test_worm_claims_are_inconclusive_for_confounded_comparison():
    outcomes = evaluate_outcomes(
        build_study_fits(PAPER_EFFECTS, immobilised_overrides={"rate_hz": 6.0})
    )
    assert (outcomes[MOVING_CLAIM], outcomes[ORDER_CLAIM]) == ("inconclusive", "inconclusive")
    assert outcomes[REVERSE_CLAIM] == "reproduced"


@pytest.mark.parametrize("animal_count", [1, 3])
def test_equivalence_claim_is_inconclusive_when_underpowered(animal_count):
    outcomes = evaluate_outcomes(simulate_animal_windows(animal_count, indicator="gfp"))
    assert outcomes["In GFP controls, locomotion states do not differ"] == "inconclusive"


def test_worm_claims_do_not_depend_on_fictive_states():
    fits = build_study_fits(PAPER_EFFECTS).reset_index(drop=True)
    fictive_states = pd.Series(["fictive forward", "fictive reverse", ""]).take(fits.index % 3)
    labelled_fits = fits.assign(
        state=fits["state"].mask(fits["condition"] == "immobilised", fictive_states.to_numpy())
    )
    expected = evaluate_worm_claims(fits, fits, 15.0, 4)
    assert evaluate_worm_claims(labelled_fits, labelled_fits, 15.0, 4) == expected
    # Unequal frame rates keep the pairs across conditions out of the correction.
    rates_hz = fits["condition"].map({"moving": 2.0, "immobilised": 6.0})
    p_values = [
        compare_states(table).query("state_a == 'forward' and state_b == 'pause'")["p_holm"]
        for table in (fits[fits["condition"] == "moving"], labelled_fits.assign(rate_hz=rates_hz))
    ]
    assert p_values[1].tolist() == pytest.approx(p_values[0].tolist(), nan_ok=True)
