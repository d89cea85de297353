import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from dynacomp import InputError, compare_states, rank_states
from dynacomp.analysis.confounding import select_comparable_animals
from dynacomp.analysis.contrasts import compare_by_circular_shift, compare_samples
from dynacomp.analysis.samples import build_samples, compute_window_means
from dynacomp.statistics.multiple_testing import adjust_holm
from window_tables import expand_over_grid, simulate_animal_windows, simulate_recording_windows

EFFECTS = {"pause": 3.0, "turn": 0.4}
IMMOBILE = {"prefix": "still", "condition": "immobilised"}


def get_test_row(tests, a, b):
    return tests.set_index(["state_a", "state_b"]).loc[a, b]


def compute_animal_means(table, group_column="state"):
    cells = table.groupby(["animal", group_column])["nll"].agg(["mean", "size"])
    return cells["mean"].where(cells["size"] >= 3).unstack()


def test_compare_states_uses_paired_t_test_over_animals():
    table = simulate_animal_windows(6, EFFECTS)
    means = compute_animal_means(table)
    expected = stats.ttest_rel(means["forward"], means["pause"], nan_policy="omit")
    row = get_test_row(compare_states(table), "forward", "pause")
    assert (row["test"], row["n_animals"]) == ("paired t", expected.df + 1)
    assert row["p"] == pytest.approx(expected.pvalue)
    assert [row["ci_low"], row["ci_high"]] == pytest.approx(expected.confidence_interval())
    windows = [table.loc[table["state"] == state, "nll"] for state in ("forward", "pause")]
    assert row["p_windows"] == pytest.approx(stats.ttest_ind(*windows, equal_var=False).pvalue)
    assert "overstates" in row["p_windows_note"]


def test_compare_states_uses_welch_test_between_conditions():
    table = pd.concat(
        [simulate_animal_windows(5), simulate_animal_windows(3, {"immobilised": 0.5}, **IMMOBILE)]
    )
    means = compute_animal_means(table, "condition")
    expected = stats.ttest_ind(
        means["moving"], means["immobilised"], equal_var=False, nan_policy="omit"
    )
    row = get_test_row(compare_states(table), "moving", "immobilised")
    assert (row["test"], row["n_animals"]) == ("Welch t", 8)
    assert row["p"] == pytest.approx(expected.pvalue)


def test_compare_states_explains_too_few_animals():
    table = pd.concat([simulate_animal_windows(5), simulate_animal_windows(2, **IMMOBILE)])
    row = get_test_row(compare_states(table), "forward", "immobilised")
    assert np.isnan([row["p"], row["p_holm"]]).all()
    assert "too few animals" in row["note"]


def test_compare_states_applies_holm_within_each_ranking():
    table = pd.concat(
        [
            simulate_animal_windows(9, EFFECTS),
            simulate_animal_windows(4, prefix="gfp", indicator="gfp"),
        ]
    )
    tests = compare_states(expand_over_grid(table, dims=(2, 4)))
    for _, family in tests.groupby(["indicator", "latent_dim"]):
        assert family["p_holm"].tolist() == pytest.approx(multipletests(family["p"], method="h")[1])
    levels = np.searchsorted([-0.05, -0.005, -0.0005, -0.00005], -tests["p_holm"])
    assert tests["stars"].str.len().tolist() == levels.tolist()
    assert levels.min() == 0 and levels.max() >= 3


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12), st.integers(0, 3))
def test_adjust_holm_matches_statsmodels_and_ignores_nan(p, missing_count):
    adjusted = adjust_holm(np.array([np.nan] * missing_count + p))
    assert np.isnan(adjusted[:missing_count]).all()
    assert adjusted[missing_count:] == pytest.approx(multipletests(p, method="holm")[1])


def simulate_null_runs(animal_count, runs, correlation_time_s):
    """Simulate runs with autocorrelated values and no effect of state, grouped by run."""
    table = simulate_animal_windows(
        animal_count * runs,
        seed=animal_count,
        duration_s=400,
        correlation_time_s=correlation_time_s,
    )
    windows = compute_window_means(table, "nll")
    return windows.groupby(windows["animal"].str.removeprefix("worm").astype(int) // animal_count)


@pytest.mark.parametrize("correlation_time_s", [10, 100])
def test_circular_shift_limits_false_positive_rate(correlation_time_s):
    p = [
        compare_by_circular_shift(rows, "forward", "pause").p
        for _, rows in simulate_null_runs(1, 500, correlation_time_s)
        if (rows["state"].value_counts().reindex(["forward", "pause"]) >= 3).all()
    ]
    assert len(p) > 350
    assert 0 < np.mean(np.array(p) < 0.05) <= 0.07


def test_animal_level_test_limits_false_positives_unlike_window_level():
    # Each run draws five of a pool of animals, since simulating them is the slow part.
    pool = simulate_animal_windows(400, duration_s=400)
    samples = build_samples(compute_window_means(pool, "nll"))
    a, b = select_comparable_animals(samples["forward"], samples["pause"])
    rng = np.random.default_rng(0)
    draws = [np.sort(rng.choice(len(a.animal), 5, replace=False)) for _ in range(2000)]
    p = np.array(
        [compare_samples(a.select_animals(draw), b.select_animals(draw)).p for draw in draws]
    )
    assert 0.02 < np.mean(p < 0.05) <= 0.07
    runs = pool.assign(group=pool["animal"].str.removeprefix("worm").astype(int) // 5)
    tests = compare_states(runs[runs["group"] < 12]).query("comparison == 'states'")
    assert (tests["p_windows"] < 0.05).mean() > 0.2 > (tests["p"] < 0.05).mean()


@pytest.mark.parametrize("animal_count", [1, 2])
def test_circular_shift_detects_effect_and_notes_scope(animal_count):
    row = get_test_row(
        compare_states(simulate_animal_windows(animal_count, {"pause": 4.0}, duration_s=1500)),
        "forward",
        "pause",
    )
    assert (row["test"], row["n_animals"]) == ("rotation", animal_count)
    assert row["difference"] < 0 and row["p"] < 0.02
    assert "to speak for others" in row["note"]


def test_recordings_of_one_animal_count_once():
    table = simulate_animal_windows(4, EFFECTS).assign(animal="only")
    assert {*compare_states(table)["test"]} == {"rotation"}
    assert (rank_states(table)["n_animals"] == 1).all()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"rate_hz": 2.5}, ""),
        ({"rate_hz": 2.6}, "frame rates differ"),
        ({"trace_kind": "dff"}, "kinds of trace differ"),
        ({"simulated": True}, "kinds of trace differ"),
    ],
)
def test_compare_states_skips_confounded_samples(overrides, cause):
    table = pd.concat(
        [simulate_animal_windows(4), simulate_animal_windows(4, **IMMOBILE, **overrides)]
    )
    tests = compare_states(table)
    row = get_test_row(tests, "forward", "immobilised")
    assert row["confounded"] == bool(cause) and cause in row["confounded_by"]
    assert np.isnan([row["p"], row["p_windows"]]).tolist() == [bool(cause)] * 2
    assert not get_test_row(tests, "forward", "pause")["confounded"]
    ranking = rank_states(table).set_index("state")
    assert ranking.loc["forward", "confounded_with"] == ("immobilised" if cause else "")


def test_groups_are_ranked_separately_and_compared_by_state():
    wild_type = simulate_animal_windows(4, {"pause": 4.0}, prefix="wild", group="wild")
    mutant = simulate_animal_windows(4, {"forward": 4.0}, prefix="mutant", group="mutant")
    table = pd.concat([wild_type, mutant])
    top_states = rank_states(table).query("rank == 1").set_index("group")["state"]
    assert top_states.to_dict() == {"mutant": "forward", "wild": "pause"}
    group_tests = compare_states(table).query("comparison == 'groups'").set_index("state_a")
    assert group_tests.loc["forward", "difference"] > 0 > group_tests.loc["pause", "difference"]


def test_groups_are_compared_if_latent_dim_is_blank():
    table = pd.concat(simulate_animal_windows(4, EFFECTS, prefix=x, group=x) for x in "ab")
    blank_tests = compare_states(table.assign(latent_dim=np.nan))
    pd.testing.assert_series_equal(blank_tests["p"], compare_states(table)["p"])


def test_circular_shift_rejects_blank_window_length():
    with pytest.raises(InputError, match="`window_s` is blank"):
        compare_states(simulate_animal_windows(1, EFFECTS).assign(window_s=np.nan))


def test_flagged_fits_and_rare_states_are_ignored():
    table = simulate_animal_windows(4, EFFECTS, duration_s=1800)
    ignored_rows = [table.assign(seed=1, nll=1e6, status="diverged")]
    ignored_rows += [table.groupby("animal").head(2).assign(state="rare", start_s=[1900, 1905] * 4)]
    for function in (compare_states, rank_states):
        pd.testing.assert_frame_equal(function(pd.concat([table, *ignored_rows])), function(table))


@given(st.sampled_from([1, 4]), st.integers(0, 99), st.floats(0.01, 100), st.floats(-5, 5))
def test_p_is_invariant_to_row_order_and_units(animal_count, seed, scale, shift):
    table = simulate_animal_windows(animal_count, EFFECTS, seed=seed, duration_s=300)
    transformed_table = table.sample(frac=1, random_state=seed).assign(
        nll=scale * table["nll"] + shift
    )
    original_result, transformed_result = compare_states(table), compare_states(transformed_table)
    np.testing.assert_allclose(
        transformed_result["p"].astype(float), original_result["p"].astype(float), rtol=1e-6
    )


def test_identical_values_are_not_significant():
    tests = compare_states(simulate_animal_windows(4).assign(nll=0.1))
    assert (tests["p"] > 0.9).all()


def test_compare_states_requires_only_documented_columns():
    table = simulate_recording_windows(np.random.default_rng(0), "007")
    minimal_table = table.drop(
        columns=["group", "simulated", "rate_hz", "trace_kind", "units", "centre_s"]
    )
    pd.testing.assert_frame_equal(compare_states(minimal_table), compare_states(table))
    with pytest.raises(InputError, match="no column 'state'"):
        compare_states(table.drop(columns="state"))
