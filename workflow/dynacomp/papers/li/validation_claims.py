"""The claims of Li, Leifer and Wolpert about Lorenz dynamics and cellular automata.

The module `ordering` defines when an ordering is reproduced. The loss is the mean squared error;
the paper's negative log-likelihood is an increasing linear function of it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import pandas as pd

from dynacomp.analysis.pareto import compare_fronts
from dynacomp.core.scores import ScoreName
from dynacomp.papers.claims import Claim, ClaimOutcome, ClaimResult
from dynacomp.papers.li.ordering import (
    OrderComparison,
    OrderedPair,
    compare_over_rules,
    compare_over_starts,
    evaluate_ordering,
)
from dynacomp.papers.li.settings import (
    AUTOMATA_BEHAVIOURS,
    AUTOMATA_DIMS,
    LORENZ_DIMS,
    NOISE_LEVELS,
    PRIMARY_NOISE,
    RHOS,
    WOLFRAM_CLASSES,
)
from dynacomp.papers.li.validation_fits import select_fits
from dynacomp.reconstruction.methods.registry import METHODS
from dynacomp.reconstruction.settings import Method

RHO_PAIRS = list(pairwise(RHOS))
STABLE_CHAOTIC_PAIRS = [(rho, RHOS[-1]) for rho in RHOS[:-1]]
CLASS_PAIRS = list(pairwise(WOLFRAM_CLASSES))
CROSSING_DIM = 8
_RHO_ORDER_TEXT = "rho 0.5 < 6 < 20 < 28"
_CHAOS_ORDER_TEXT = "rho 28 above each other regime"
_START_CRITERION = "each step at p < 0.05, paired over starts"
_RULE_CRITERION = "each step at p < 0.05 over rules, and none reversed over starts"
_LORENZ_FIGURES = {"pca": "Fig. S1", "vae": "Fig. 3c", "var": "Fig. 3d", "latent_sde": "Fig. 3e"}
_AUTOMATA_FIGURES = {"pca": "Fig. 4b", "vae": "Fig. 4c", "var": "Fig. 4d", "latent_sde": "Fig. 4e"}
_NEGATED_OUTCOMES = {
    ClaimOutcome.REPRODUCED: ClaimOutcome.NOT_REPRODUCED,
    ClaimOutcome.NOT_REPRODUCED: ClaimOutcome.REPRODUCED,
}
_TABLE_S1_VALUES = {ClaimOutcome.REPRODUCED: "yes", ClaimOutcome.NOT_REPRODUCED: "no"}


def evaluate_validation_claims(fits: pd.DataFrame) -> list[Claim]:
    """Evaluate every claim on `fits`, the table of fits to simulated runs."""
    return [
        *(_evaluate_regime_ranking(fits, method) for method in LORENZ_DIMS),
        *_evaluate_lorenz_claims(fits),
        *(_evaluate_class_ranking(fits, method) for method in AUTOMATA_DIMS),
        *_evaluate_automata_claims(fits),
    ]


def build_table_s1(fits: pd.DataFrame) -> pd.DataFrame:
    """Tabulate whether each method ranks each system as expected, in the paper and in `fits`."""
    rows = []
    for method in LORENZ_DIMS:
        outcome = _evaluate_regime_ranking(fits, method).outcome
        rows.append(("lorenz", method, "yes", _TABLE_S1_VALUES.get(outcome, outcome.value)))
    for method in AUTOMATA_DIMS:
        outcome = evaluate_ordering(_compare_classes(fits, method)).outcome
        paper_value = "yes" if method == "latent_sde" else "no"
        rows.append(("automata", method, paper_value, _TABLE_S1_VALUES.get(outcome, outcome.value)))
    return pd.DataFrame(rows, columns=["system", "method", "paper", "this_run"])


def _evaluate_regime_ranking(fits: pd.DataFrame, method: Method) -> Claim:
    """Evaluate whether `method` ranks the Lorenz regimes.

    The paper claims the full ordering for PCA at one component, and only a partial one for VAR.
    """
    latent_dim = 1 if method == "pca" else LORENZ_DIMS[method]
    if method == "var":
        pairs, order_text = STABLE_CHAOTIC_PAIRS, _CHAOS_ORDER_TEXT
    else:
        pairs, order_text = RHO_PAIRS, _RHO_ORDER_TEXT
    return _build_claim(
        f"{METHODS[method].label} ranks the Lorenz regimes",
        _LORENZ_FIGURES[method],
        f"{order_text} at dimension {latent_dim} and noise {PRIMARY_NOISE}; {_START_CRITERION}",
        _compare_regimes(fits, method, latent_dim, pairs),
    )


def _evaluate_class_ranking(fits: pd.DataFrame, method: Method) -> Claim:
    """Evaluate the claim that `method` ranks the classes only if it is the Latent SDE."""
    method_label, source = METHODS[method].label, _AUTOMATA_FIGURES[method]
    order_text = f"class 1 < 2 < 3 < 4 at dimension {AUTOMATA_DIMS[method]}"
    observed, outcome = evaluate_ordering(_compare_classes(fits, method))
    if method == "latent_sde":
        statement = f"{method_label} ranks the four classes"
        return Claim(statement, source, f"{order_text}; {_RULE_CRITERION}", observed, outcome)
    statement = f"{method_label} fails to rank the four classes"
    criterion = f"some step of {order_text} is reversed"
    return Claim(statement, source, criterion, observed, _NEGATED_OUTCOMES.get(outcome, outcome))


def _evaluate_lorenz_claims(fits: pd.DataFrame) -> Iterator[Claim]:
    yield _build_claim(
        "Two principal components set the chaotic regime apart",
        "Fig. 3b",
        f"{_CHAOS_ORDER_TEXT} at noise {PRIMARY_NOISE}; {_START_CRITERION}",
        _compare_regimes(fits, "pca", 2, STABLE_CHAOTIC_PAIRS),
    )

    comparisons = []
    for latent_dim in (1, 2):
        comparisons += _compare_regimes(
            fits, "latent_sde", latent_dim, RHO_PAIRS, name_suffix=f" at dimension {latent_dim}"
        )
    yield _build_claim(
        "The Lorenz order holds at 1 and 2 latent dimensions",
        "Fig. S1c",
        f"Latent SDE: {_RHO_ORDER_TEXT} at both; {_START_CRITERION}",
        comparisons,
    )

    comparisons = []
    for noise in NOISE_LEVELS[1:]:
        name_suffix = f" at noise {noise:g}"
        comparisons += _compare_regimes(fits, "latent_sde", 2, RHO_PAIRS, noise, name_suffix)
    yield _build_claim(
        "The Lorenz order holds as noise grows",
        "Fig. S2d",
        f"Latent SDE at dimension 2: {_RHO_ORDER_TEXT} at noise 0.1, 0.5 and 5; {_START_CRITERION}",
        comparisons,
    )

    comparisons = []
    for rho in RHOS[:-1]:
        regime_fits = select_fits(fits, "lorenz", method="latent_sde", latent_dim=2, rho=rho)
        name_suffix = f" at rho {rho:g}"
        comparisons += compare_over_starts(
            regime_fits, "noise", pairwise(NOISE_LEVELS), name_suffix
        )
    yield _build_claim(
        "Noise raises the loss of the stable regimes",
        "Fig. S2",
        "Latent SDE at dimension 2: noise 0 < 0.1 < 0.5 < 5 at rho 0.5, 6 and 20; "
        f"{_START_CRITERION}",
        comparisons,
    )

    primary_noise_fits = select_fits(fits, "lorenz", noise=PRIMARY_NOISE)
    yield _evaluate_vae_loss(primary_noise_fits, "Lorenz runs", "III", 2)
    yield Claim(
        "The fronts of rho 20 and 28 cross",
        "Fig. 3f",
        f"Latent SDE: rho 20 < 28 at dimension 2, and 28 < 20 at {CROSSING_DIM}; "
        f"{_START_CRITERION}",
        *_evaluate_front_crossing(fits),
    )


def _evaluate_automata_claims(fits: pd.DataFrame) -> Iterator[Claim]:
    latent_dim = AUTOMATA_DIMS["latent_sde"]
    sde_fits = select_fits(fits, "automata", method="latent_sde", latent_dim=latent_dim)
    yield _build_claim(
        "The Latent SDE puts class 4 above class 3",
        "Fig. 4e",
        "class 3 < 4 at dimension 4, at p < 0.05 over rules",
        compare_over_rules(sde_fits, "wolfram_class", CLASS_PAIRS[-1:]),
    )
    yield _build_claim(
        "The order of the classes holds at every latent dimension",
        "Fig. S3",
        f"Latent SDE: class 1 < 2 < 3 < 4 at each of two or more dimensions; {_RULE_CRITERION}",
        _compare_classes_per_dimension(fits, "latent_sde", CLASS_PAIRS),
    )
    yield _build_claim(
        "PCA's trend holds at every number of components",
        "Fig. S3",
        f"class 1 < 2, 2 < 3 and 2 < 4 at each of two or more dimensions; {_RULE_CRITERION}",
        _compare_classes_per_dimension(fits, "pca", [(1, 2), (2, 3), (2, 4)]),
    )
    yield _evaluate_vae_loss(select_fits(fits, "automata"), "automata", "IV", 4)
    behaviour_pairs = [
        (behaviour, "alternating")
        for behaviour in AUTOMATA_BEHAVIOURS
        if behaviour != "alternating"
    ]
    yield _build_claim(
        "Within class 2, alternating patterns have the highest loss",
        "Fig. S4",
        f"Latent SDE at dimension 4: alternating above each other behaviour; {_RULE_CRITERION}",
        compare_over_rules(sde_fits[sde_fits["wolfram_class"] == 2], "behaviour", behaviour_pairs),
    )
    rule54_fits = select_fits(fits, "rule54")
    cell_counts = sorted({int(cell_count) for cell_count in rule54_fits["live_cells"]})
    cell_count_pairs = [(cell_counts[0], cell_counts[-1])] if len(cell_counts) > 1 else []
    yield _build_claim(
        "Rule 54 has a higher loss from more live cells",
        "Fig. S5",
        "Latent SDE at dimension 4: the most live cells above the fewest; p < 0.05 over starts",
        compare_over_starts(rule54_fits, "live_cells", cell_count_pairs, " cells"),
    )


def _evaluate_front_crossing(fits: pd.DataFrame) -> ClaimResult:
    """Test whether rho 20 and 28 swap order between dimension 2 and `CROSSING_DIM`."""
    stable_rho, chaotic_rho = RHOS[2:]
    sde_fits = select_fits(fits, "lorenz", method="latent_sde", noise=PRIMARY_NOISE)
    front_fits = sde_fits[sde_fits["rho"].isin(RHOS[2:]) & (sde_fits["latent_dim"] <= CROSSING_DIM)]
    endpoint_fits = front_fits[front_fits["latent_dim"] == CROSSING_DIM]
    if endpoint_fits["rho"].nunique() < 2:
        observed = f"this grid lacks the Latent SDE at {CROSSING_DIM} dimensions"
        return ClaimResult(observed, ClaimOutcome.NO_DATA)
    front_pair = compare_fronts(front_fits, "rho", "start").iloc[0]
    if front_pair["relation"] == "cross":
        observed = f"they cross at dimension {front_pair['crossing_dim']:.2g}"
    else:
        observed = "no crossing"
    stable_mean, chaotic_mean = endpoint_fits.groupby("rho")[ScoreName.MSE].mean()
    observed += f"; mse {stable_mean:.3g} and {chaotic_mean:.3g} at {CROSSING_DIM}"
    comparisons = [
        *_compare_regimes(fits, "latent_sde", 2, [(stable_rho, chaotic_rho)]),
        *_compare_regimes(fits, "latent_sde", CROSSING_DIM, [(chaotic_rho, stable_rho)]),
    ]
    return ClaimResult(observed, evaluate_ordering(comparisons).outcome)


def _evaluate_vae_loss(
    fits: pd.DataFrame, system_label: str, section: str, latent_dim: int
) -> Claim:
    """Evaluate the claim that the VAE has the lowest loss at `latent_dim`."""
    pairs = [("vae", "pca"), ("vae", "latent_sde")]
    return _build_claim(
        f"The VAE reconstructs {system_label} best",
        f"Section {section}",
        f"mean loss below PCA's and the Latent SDE's at dimension {latent_dim}; {_START_CRITERION}",
        compare_over_starts(fits[fits["latent_dim"] == latent_dim], "method", pairs),
    )


def _compare_regimes(
    fits: pd.DataFrame,
    method: Method,
    latent_dim: int,
    pairs: Iterable[OrderedPair],
    noise: float = PRIMARY_NOISE,
    name_suffix: str = "",
) -> list[OrderComparison]:
    method_fits = select_fits(fits, "lorenz", method=method, latent_dim=latent_dim, noise=noise)
    return compare_over_starts(method_fits, "rho", pairs, name_suffix)


def _compare_classes(fits: pd.DataFrame, method: Method) -> list[OrderComparison]:
    method_fits = select_fits(fits, "automata", method=method, latent_dim=AUTOMATA_DIMS[method])
    return compare_over_rules(method_fits, "wolfram_class", CLASS_PAIRS)


def _compare_classes_per_dimension(
    fits: pd.DataFrame, method: Method, pairs: Sequence[OrderedPair]
) -> list[OrderComparison]:
    """Compare `pairs` at every latent dimension. Return nothing if fewer than two were fitted."""
    method_fits = select_fits(fits, "automata", method=method)
    if method_fits["latent_dim"].nunique() < 2:
        return []
    comparisons = []
    for latent_dim, dimension_fits in method_fits.groupby("latent_dim"):
        name_suffix = f" at dimension {latent_dim}"
        comparisons += compare_over_rules(dimension_fits, "wolfram_class", pairs, name_suffix)
    return comparisons


def _build_claim(
    statement: str, source: str, criterion: str, comparisons: Sequence[OrderComparison]
) -> Claim:
    return Claim(statement, source, criterion, *evaluate_ordering(comparisons))
