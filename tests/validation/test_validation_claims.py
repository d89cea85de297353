import numpy as np
import pandas as pd
import pytest

from dynacomp.papers.claims import build_claims_table
from dynacomp.papers.li.ordering import compare_over_starts, evaluate_ordering
from dynacomp.papers.li.validation_claims import build_table_s1, evaluate_validation_claims
from dynacomp.papers.li.validation_fits import build_pareto_tables, compute_group_means
from synthetic_validation_fits import build_synthetic_fits, compute_paper_loss


def tabulate_claims(fits):
    return build_claims_table(evaluate_validation_claims(fits)).set_index("claim")


@pytest.fixture(scope="module")
def fits():
    return build_synthetic_fits()


def test_validation_claims_are_reproduced_by_paper_losses(fits):
    table = tabulate_claims(fits)
    assert set(table["verdict"]) == {"reproduced"}
    assert "cross at dimension" in table.loc["The fronts of rho 20 and 28 cross", "observed"]
    table_s1 = build_table_s1(fits)
    assert table_s1["this_run"].tolist() == table_s1["paper"].tolist()


def test_validation_claims_are_refuted_by_inverted_losses():
    table = tabulate_claims(build_synthetic_fits(lambda fit: 1 / compute_paper_loss(fit)))
    is_failure_claim = table.index.str.contains("fails to rank")
    assert set(table.loc[~is_failure_claim, "verdict"]) == {"not_reproduced"}
    assert set(table.loc[is_failure_claim, "verdict"]) == {"reproduced"}


def test_ranking_failure_claim_is_refuted_when_method_ranks_classes(fits):
    ordered_losses = fits["mse"].mask(
        fits["system"] == "automata", fits["wolfram_class"] + fits["mse"] / 9
    )
    outcomes = tabulate_claims(fits.assign(mse=ordered_losses))["verdict"]
    assert outcomes["PCA fails to rank the four classes"] == "not_reproduced"


def test_lorenz_claims_are_inconclusive_with_two_starts(fits):
    table = tabulate_claims(fits[(fits["start"] < 2) & (fits["system"] == "lorenz")])
    assert set(table["verdict"]) == {"inconclusive", "no_data"}
    claim_row = table.loc["Latent SDE ranks the four classes"]
    assert claim_row["verdict"] == "no_data"
    assert "no usable fits for 1 < 2" in claim_row["observed"]


@pytest.mark.parametrize("overrides", [{"status": "diverged"}, {"sweep": True}])
def test_validation_claims_exclude_flagged_and_sweep_fits(fits, overrides):
    assert set(tabulate_claims(fits.assign(**overrides))["verdict"]) == {"no_data"}


def test_evaluate_ordering_controls_error_rate_for_equal_groups():
    rng = np.random.default_rng(0)
    grid = pd.DataFrame({"start": np.repeat(range(10), 3), "system": list("abc") * 10})
    outcomes = [
        evaluate_ordering(
            compare_over_starts(grid.assign(mse=mse), "system", [("a", "b"), ("b", "c")])
        ).outcome
        for mse in rng.lognormal(size=(200, 30))
    ]
    assert outcomes.count("inconclusive") >= 188


def test_compare_over_starts_ignores_repeated_seeds(fits):
    rows = fits.query("system == 'rule54'")
    single_seed_p, repeated_seed_p = (
        compare_over_starts(pd.concat([rows] * repeat_count), "live_cells", [(1, 64)])[0].p_expected
        for repeat_count in (1, 3)
    )
    assert repeated_seed_p == pytest.approx(single_seed_p, abs=0, rel=1e-6)


def test_compute_group_means_excludes_and_counts_flagged_fits(fits):
    rows = fits.query("live_cells == 64").copy()
    rows.loc[rows["start"] == 0, ["status", "mse"]] = "worse_than_mean", 1e6
    (means,) = compute_group_means(rows).itertuples()
    assert (means.n_fits, means.n_flagged) == (4, 1)
    assert means.mse == pytest.approx(64, rel=0.05)


def test_build_pareto_tables_finds_true_crossing(fits):
    sde_fits = fits.query("noise == 0 and method == 'latent_sde'")
    _, pairs, required_dims = build_pareto_tables(sde_fits, {"lorenz": [10]})
    (crossing,) = pairs.query("relation == 'cross'").itertuples()
    assert (crossing.system_a, crossing.system_b) == (20, 28)
    assert 2 < crossing.crossing_dim < 8
    assert required_dims.dropna(subset="fitted_dim")["group"].tolist() == [0.5, 6]
