"""The claims of Li, Leifer and Wolpert about worms, evaluated on a study's Latent SDE fits.

The measure is the mean squared error, so that differences can be given as fractions. The paper's
loss is an increasing linear function of it, and gives the same p-values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from dynacomp.analysis.contrasts import compare_samples, list_tests
from dynacomp.analysis.ranking_samples import RankingSamples, build_ranking_samples
from dynacomp.analysis.samples import (
    MIN_WINDOWS,
    Sample,
    compute_window_means,
    pool_fictive_states,
    select_group_with_controls,
)
from dynacomp.core.labels import format_indicator
from dynacomp.core.scores import ScoreName
from dynacomp.papers.claims import Claim, ClaimOutcome, ClaimResult, combine_results, decide_outcome
from dynacomp.papers.li.criteria import (
    EQUIVALENCE_CRITERION,
    SUPERIORITY_CRITERION,
    RelativeEffect,
    evaluate_equivalence,
    evaluate_superiority,
)
from dynacomp.papers.li.variants import group_by_window_length
from dynacomp.statistics.results import ALPHA

type StatePair = tuple[str, str]

LOCOMOTION_STATES = ("forward", "reverse", "turn")
# The first state of each pair is expected to have the higher loss.
EXPECTED_STATE_PAIRS = [("reverse", "forward"), ("turn", "forward"), ("forward", "immobilised")]
# GFP's decrease in loss over the latent dimensions, as a fraction of GCaMP's.
MAX_GFP_DECREASE_FRACTION = 0.5


@dataclass(frozen=True)
class GroupLosses:
    """The mean loss per window in one experimental group."""

    rankings: list[RankingSamples]  # at every latent dimension, including the GFP controls
    ratio_rankings: list[RankingSamples]  # with the ratio correction instead of TMAC
    rankings_by_length: dict[float, list[RankingSamples]]
    latent_dim: int
    is_zscored: bool

    @property
    def fitted_dims(self) -> list[int]:
        return sorted({ranking.key["latent_dim"] for ranking in self.rankings})

    def select_rankings(self, indicator: str) -> list[RankingSamples]:
        """Return the ranking of `indicator` at `self.latent_dim`, if there is one."""
        key = {"indicator": indicator, "latent_dim": self.latent_dim}
        return [ranking for ranking in self.rankings if key.items() <= ranking.key.items()]

    def get_sample(self, indicator: str, condition: str) -> Sample | None:
        """Return the animals with `indicator` and `condition`, or None if there are none."""
        samples = (ranking.samples["condition"] for ranking in self.select_rankings(indicator))
        return next(samples, {}).get(condition)


class WormClaimSpec(NamedTuple):
    """A claim's text, and the function that evaluates it for one group."""

    statement: str
    source: str
    criterion: str
    evaluate_group: Callable[[GroupLosses], ClaimResult]


def evaluate_worm_claims(
    fits: pd.DataFrame, variants: pd.DataFrame, window_s: float, ranking_dim: int
) -> list[Claim]:
    """Evaluate `WORM_CLAIMS` for each group that has GCaMP animals.

    Simulated animals are used only if `fits` has no real ones, and cannot decide a claim.
    """
    is_simulated = bool(fits["simulated"].all())
    fits, variants = (
        table[(table["method"] == "latent_sde") & (table["simulated"] == is_simulated)]
        for table in map(pool_fictive_states, (fits, variants))
    )
    ratio_fits = variants[(variants["correction"] == "ratio") & (variants["window_s"] == window_s)]
    windows = compute_window_means(fits[fits["window_s"] == window_s], ScoreName.MSE)
    ratio_windows = compute_window_means(ratio_fits, ScoreName.MSE)
    windows_by_length = {
        length_s: compute_window_means(rows, ScoreName.MSE)
        for length_s, rows in group_by_window_length(variants, fits).items()
    }
    groups = sorted(windows.loc[windows["indicator"] == "gcamp", "group"].unique()) or [""]
    claims = []
    for group in groups:
        group_windows = select_group_with_controls(windows, group)
        losses = GroupLosses(
            build_ranking_samples(group_windows),
            _rank_gcamp(ratio_windows, group),
            {length_s: _rank_gcamp(rows, group) for length_s, rows in windows_by_length.items()},
            ranking_dim,
            is_zscored=bool((group_windows["units"] == "zscore").any()),
        )
        suffix = f" (group {group or 'with no name'})" if len(groups) > 1 else ""
        for spec in WORM_CLAIMS:
            if len(windows):
                observed, outcome = spec.evaluate_group(losses)
            else:
                observed, outcome = _report_missing_data("Latent SDE fits")
            if is_simulated and outcome is not ClaimOutcome.NO_DATA:
                observed = f"simulated worms cannot test this; {observed}"
                outcome = ClaimOutcome.INCONCLUSIVE
            statement = spec.statement + suffix
            claims.append(Claim(statement, spec.source, spec.criterion, observed, outcome))
    return claims


def _rank_gcamp(windows: pd.DataFrame, group: str) -> list[RankingSamples]:
    is_selected = (windows["indicator"] == "gcamp") & (windows["group"] == group)
    return build_ranking_samples(windows[is_selected])


def _report_missing_data(description: str) -> ClaimResult:
    return ClaimResult(f"the study has no {description}", ClaimOutcome.NO_DATA)


def _evaluate_higher_loss(label: str, sample_a: Sample, sample_b: Sample) -> ClaimResult:
    """Evaluate whether `sample_a` exceeds `sample_b`, relative to the average of their means."""
    scale = (sample_a.value.mean() + sample_b.value.mean()) / 2
    effect = RelativeEffect.from_test(label, compare_samples(sample_a, sample_b).to_row(), scale)
    return evaluate_superiority(effect)


def _compute_state_effects(rankings: list[RankingSamples]) -> dict[StatePair, RelativeEffect]:
    """Return the effect for each ordered pair of the states in one ranking, or none."""
    state_means = {
        state: sample.value.mean()
        for ranking in rankings
        for state, sample in ranking.samples["state"].items()
    }
    effects = {}
    for test in (test for test in list_tests(rankings) if test["comparison"] == "states"):
        pair = test["state_a"], test["state_b"]
        for (state_a, state_b), sign in ((pair, 1), (pair[::-1], -1)):
            scale = (state_means[state_a] + state_means[state_b]) / 2
            label = f"{state_a} against {state_b}"
            effects[state_a, state_b] = RelativeEffect.from_test(label, test, scale, sign)
    return effects


def _evaluate_condition_order(losses: GroupLosses, indicator: str = "gcamp") -> ClaimResult:
    """Evaluate whether moving animals with `indicator` have a higher loss than immobilised ones."""
    moving_sample = losses.get_sample(indicator, "moving")
    immobilised = losses.get_sample(indicator, "immobilised")
    if moving_sample is None or immobilised is None:
        condition = "moving" if moving_sample is None else "immobilised"
        return _report_missing_data(
            f"{condition} {format_indicator(indicator)} animal with {MIN_WINDOWS} usable windows"
        )
    label = f"moving against immobilised at dimension {losses.latent_dim}"
    return _evaluate_higher_loss(label, moving_sample, immobilised)


def _evaluate_front_order(losses: GroupLosses) -> ClaimResult:
    """Evaluate the order of the two conditions at every fitted latent dimension."""
    if len(losses.fitted_dims) < 2:
        return _report_missing_data("second latent dimension")
    moving_sample = losses.get_sample("gcamp", "moving")
    immobilised = losses.get_sample("gcamp", "immobilised")
    if (
        moving_sample is None
        or immobilised is None
        or compare_samples(moving_sample, immobilised).is_confounded
    ):
        return _evaluate_condition_order(losses)
    return combine_results(
        _evaluate_condition_order(replace(losses, latent_dim=latent_dim))
        for latent_dim in losses.fitted_dims
    )


def _evaluate_against_gfp(
    losses: GroupLosses,
    evaluate_condition: Callable[[GroupLosses, str, Sample, Sample], ClaimResult],
) -> ClaimResult:
    """Apply `evaluate_condition` to each condition that has both GCaMP and GFP animals."""
    results = [
        evaluate_condition(losses, condition, gcamp_sample, gfp_sample)
        for condition in ("moving", "immobilised")
        if (gcamp_sample := losses.get_sample("gcamp", condition))
        and (gfp_sample := losses.get_sample("gfp", condition))
    ]
    if not results:
        return _report_missing_data("GCaMP and GFP animals in the same condition")
    result = combine_results(results)
    if losses.is_zscored and result.outcome is not ClaimOutcome.NO_DATA:
        observed = f"z-scoring hides GFP's true size; {result.observed}"
        return ClaimResult(observed, ClaimOutcome.INCONCLUSIVE)
    return result


def _evaluate_gfp_loss(
    _: GroupLosses, condition: str, gcamp_sample: Sample, gfp_sample: Sample
) -> ClaimResult:
    return _evaluate_higher_loss(f"{condition} GCaMP against GFP", gcamp_sample, gfp_sample)


def _evaluate_gfp_decrease(losses: GroupLosses, condition: str, *_: Sample) -> ClaimResult:
    """Compare GFP's and GCaMP's decrease in loss from the lowest to the highest dimension."""
    fitted_dims = losses.fitted_dims
    decrease_samples = []
    for indicator, weight in (("gcamp", MAX_GFP_DECREASE_FRACTION), ("gfp", 1.0)):
        min_dim_sample = replace(losses, latent_dim=fitted_dims[0]).get_sample(indicator, condition)
        max_dim_sample = replace(losses, latent_dim=fitted_dims[-1]).get_sample(
            indicator, condition
        )
        if min_dim_sample is None or max_dim_sample is None or len(fitted_dims) < 2:
            return _report_missing_data("second latent dimension")
        decrease = (
            pd.Series(min_dim_sample.value, min_dim_sample.animal)
            - pd.Series(max_dim_sample.value, max_dim_sample.animal)
        ).dropna()
        sample = min_dim_sample.select_animals(pd.Index(min_dim_sample.animal).isin(decrease.index))
        decrease_samples.append(sample._replace(value=weight * decrease[sample.animal].to_numpy()))
    label = f"{condition}, {MAX_GFP_DECREASE_FRACTION:.0%} of GCaMP's fall against GFP's"
    return _evaluate_higher_loss(label, *decrease_samples)


def _evaluate_state_order(losses: GroupLosses, expected_pairs: list[StatePair]) -> ClaimResult:
    """Evaluate whether the first state of each of `expected_pairs` has the higher loss."""
    effects = _compute_state_effects(losses.select_rankings("gcamp"))
    return combine_results(
        evaluate_superiority(effects[state_a, state_b])
        if (state_a, state_b) in effects
        else _report_missing_data(f"GCaMP ranking with both {state_a} and {state_b}")
        for state_a, state_b in expected_pairs
    )


def _evaluate_locomotion_equivalence(
    rankings: list[RankingSamples], description: str
) -> ClaimResult:
    """Evaluate whether `LOCOMOTION_STATES` have equal losses. `description` names `rankings`."""
    effects = _compute_state_effects(rankings)
    pairs = [pair for pair in combinations(LOCOMOTION_STATES, 2) if pair in effects]
    if not pairs:
        return _report_missing_data(f"{description} with two of {', '.join(LOCOMOTION_STATES)}")
    return combine_results(evaluate_equivalence(effects[pair]) for pair in pairs)


def _evaluate_length_robustness(losses: GroupLosses) -> ClaimResult:
    """Evaluate whether each significant state difference has the same sign at every length."""
    effects_by_length = {
        length_s: effects
        for length_s, rankings in losses.rankings_by_length.items()
        if (effects := _compute_state_effects(rankings))
    }
    if len(effects_by_length) < 2:
        return _report_missing_data("GCaMP ranking at two window lengths")
    significant_pairs = {
        pair
        for effects in effects_by_length.values()
        for pair, effect in effects.items()
        if effect.is_significant_increase
    }
    if not significant_pairs:
        observed = "no two states differ over animals at any length"
        return ClaimResult(observed, ClaimOutcome.INCONCLUSIVE)
    results = []
    for pair in sorted(significant_pairs):
        pair_effects = {
            length_s: effects[pair]
            for length_s, effects in effects_by_length.items()
            if pair in effects
        }
        positive_count = sum(effect.ci_low > 0 for effect in pair_effects.values())
        outcome = decide_outcome(
            is_supported=positive_count == len(effects_by_length),
            is_refuted=pair[::-1] in significant_pairs,
        )
        results.append(ClaimResult(_format_effects_by_length(pair, pair_effects), outcome))
    return combine_results(results)


def _format_effects_by_length(pair: StatePair, effects: dict[float, RelativeEffect]) -> str:
    descriptions = []
    for length_s, effect in effects.items():
        suffix = "" if effect.ci_low > 0 else " (not shown)"
        descriptions.append(f"{effect.difference:+.0%} at {length_s:g} s{suffix}")
    return f"{pair[0]} against {pair[1]}: {', '.join(descriptions)}"


WORM_CLAIMS = [
    WormClaimSpec(
        "Moving worms have a higher loss than immobilised worms",
        "Fig. 5c",
        SUPERIORITY_CRITERION,
        _evaluate_condition_order,
    ),
    WormClaimSpec(
        "The front of moving worms lies above that of immobilised worms",
        "Fig. 5c",
        f"at every dimension, {SUPERIORITY_CRITERION}",
        _evaluate_front_order,
    ),
    WormClaimSpec(
        "GFP controls have a low loss",
        "Fig. 5c, inset",
        f"GCaMP against GFP in each condition, {SUPERIORITY_CRITERION}",
        partial(_evaluate_against_gfp, evaluate_condition=_evaluate_gfp_loss),
    ),
    WormClaimSpec(
        "The loss of GFP controls is flat across dimensions",
        "Fig. 5c, inset",
        f"{MAX_GFP_DECREASE_FRACTION:.0%} of GCaMP's fall from the least dimension to the most "
        f"against GFP's, {SUPERIORITY_CRITERION}",
        partial(_evaluate_against_gfp, evaluate_condition=_evaluate_gfp_decrease),
    ),
    *(
        WormClaimSpec(
            f"{higher_state.capitalize()} is above {lower_state}",
            "Fig. 6d",
            SUPERIORITY_CRITERION,
            partial(_evaluate_state_order, expected_pairs=[(higher_state, lower_state)]),
        )
        for higher_state, lower_state in EXPECTED_STATE_PAIRS
    ),
    WormClaimSpec(
        "Reverse and turn are above forward, which is above immobilised",
        "Fig. 6d",
        f"for each of the three pairs, {SUPERIORITY_CRITERION}",
        partial(_evaluate_state_order, expected_pairs=EXPECTED_STATE_PAIRS),
    ),
    WormClaimSpec(
        "Without TMAC, locomotion states do not differ",
        "Fig. S7",
        EQUIVALENCE_CRITERION,
        lambda losses: _evaluate_locomotion_equivalence(
            losses.ratio_rankings, "plain ratio of two channels"
        ),
    ),
    WormClaimSpec(
        "In GFP controls, locomotion states do not differ",
        "Fig. S8",
        EQUIVALENCE_CRITERION,
        lambda losses: _evaluate_locomotion_equivalence(
            losses.select_rankings("gfp"), "GFP ranking"
        ),
    ),
    WormClaimSpec(
        "In GFP controls, moving is above immobilised",
        "Fig. S8",
        SUPERIORITY_CRITERION,
        partial(_evaluate_condition_order, indicator="gfp"),
    ),
    WormClaimSpec(
        "The ranking is robust to window length",
        "Fig. S9",
        f"reproduced if some pair differs (Holm p < {ALPHA}), and each that does at any length has "
        "its 95% interval on the same side of zero at all; not reproduced if one differs both ways",
        _evaluate_length_robustness,
    ),
]
