"""The claims of Stephens, Osborne and Bialek (2011), and their criteria.

Each public function takes one summary per data set, and none if the study omits the analysis.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

from dynacomp.papers.claims import Claim, ClaimOutcome, ClaimResult, combine_results, decide_outcome
from dynacomp.papers.stephens.summaries import (
    AnalysisSummary,
    CellGroupSummary,
    LandscapeSummary,
    PhaseSummary,
    PostureSummary,
    PursuitSummary,
    WordSummary,
)

MIN_POSTURE_VARIANCE_FRACTION = 0.95
MAX_WAIT_RATIO = 2.0
MIN_RETINA_CAPTURED_FRACTION = 0.85
MAX_RETINA_SAMPLING_BIAS = 0.1
MIN_RELIABLE_BASINS = 3
MIN_BASIN_CORRELATION = 0.5
MIN_PURSUIT_TRACE_FRACTION = 0.9
MIN_PURSUIT_OVERLAP = 0.9


class WordClaimSpec(NamedTuple):
    """A value that the paper reports for words, and the absolute tolerance for reproducing it."""

    statement: str
    source: str
    attribute: Literal["S1", "S2", "Sfull", "captured", "minima"]
    paper_value: float
    tolerance: float
    format_spec: str


WORD_CLAIMS = [
    WordClaimSpec("S1 of words, in bits", "Fig. 4A", "S1", 14.083, 0.05, ".3f"),
    WordClaimSpec("S2 of words, in bits", "Fig. 4A", "S2", 7.471, 0.05, ".3f"),
    WordClaimSpec("Sfull of words, in bits", "Fig. 4A", "Sfull", 6.92, 0.05, ".3f"),
    WordClaimSpec(
        "Fraction of the multi-information of words that pairs capture",
        "Fig. 4A",
        "captured",
        0.92,
        0.02,
        ".1%",
    ),
    WordClaimSpec("Local minima among words", "Fig. 5B", "minima", 136, 13, "d"),  # within 10%
]


def evaluate_eigenworm_claims(animals: Sequence[PostureSummary]) -> list[Claim]:
    """Evaluate the claim of Fig. 2 on `animals`."""
    statement = "Four eigenworms capture the variance of posture"
    criterion = f"more than {MIN_POSTURE_VARIANCE_FRACTION:.0%} in every animal"
    return [_evaluate_claim(statement, "Fig. 2D", criterion, animals, _evaluate_posture_variance)]


def evaluate_phase_claims(animals: Sequence[PhaseSummary]) -> list[Claim]:
    """Evaluate the claims about attractors and reversals on `animals`."""
    return [
        _evaluate_claim(
            "The phase dynamics has four attractors",
            "Fig. 3B",
            "one forward cycle, one backward cycle and two pauses in every animal",
            animals,
            _evaluate_attractor_counts,
        ),
        _evaluate_claim(
            "The phase dynamics predicts the mean time to a reversal",
            "Dynamics of Worm Behavior",
            "the 95% interval of predicted over observed holds 1 and stays within a factor of "
            f"{MAX_WAIT_RATIO:g} (paper: 15.7 s and 16.3 s)",
            animals,
            _evaluate_reversal_wait,
        ),
    ]


def evaluate_word_claims(corpora: Sequence[WordSummary]) -> list[Claim]:
    """Evaluate `WORD_CLAIMS` on `corpora`. Only Austen's four-letter words can decide them."""
    return [
        _evaluate_claim(
            spec.statement,
            spec.source,
            f"{spec.paper_value:{spec.format_spec}} ± {spec.tolerance:{spec.format_spec}}",
            corpora,
            partial(_evaluate_word_statistic, spec),
        )
        for spec in WORD_CLAIMS
    ]


def evaluate_retina_claims(
    groups: Sequence[CellGroupSummary], landscapes: Sequence[LandscapeSummary]
) -> list[Claim]:
    """Evaluate the claim of Fig. 4B on `groups`, and that of Fig. 5A on `landscapes`."""
    return [
        _evaluate_claim(
            "Fraction of the multi-information of retinal cells that pairs capture",
            "Fig. 4B",
            f"at least {MIN_RETINA_CAPTURED_FRACTION:.0%} on average in groups of 3 or more, less "
            f"a sampling bias of at most {MAX_RETINA_SAMPLING_BIAS:.0%} (paper: about 90%)",
            groups,
            _evaluate_captured_fraction,
        ),
        _evaluate_claim(
            "The retina returns to metastable states when the movie repeats",
            "Fig. 5A",
            f"at least {MIN_RELIABLE_BASINS} such basins whose probability over time correlates by "
            f"{MIN_BASIN_CORRELATION} or more between odd and even repeats",
            landscapes,
            _evaluate_basin_reliability,
        ),
    ]


def evaluate_pursuit_claims(experiments: Sequence[PursuitSummary]) -> list[Claim]:
    """Evaluate the claims of Fig. 1 on `experiments`."""
    return [
        _evaluate_claim(
            "Pursuit varies in three modes",
            "Fig. 1C",
            f"three significant modes with at least {MIN_PURSUIT_TRACE_FRACTION:.0%} of the trace "
            "of covariance less background (paper: 94%)",
            experiments,
            _evaluate_mode_count,
        ),
        _evaluate_claim(
            "The modes of pursuit are those of sensory errors",
            "Fig. 1D",
            f"mean squared cosine of the principal angles at least {MIN_PURSUIT_OVERLAP:.0%} "
            "(paper: 96%)",
            experiments,
            _evaluate_mode_overlap,
        ),
    ]


def _evaluate_claim[Summary: AnalysisSummary](
    statement: str,
    source: str,
    criterion: str,
    summaries: Sequence[Summary],
    evaluate_summary: Callable[[Summary], ClaimResult],
) -> Claim:
    """Apply `evaluate_summary` to each of `summaries`. Disagreement is inconclusive."""
    if not summaries:
        return Claim(statement, source, criterion, "left out of this study", ClaimOutcome.NO_DATA)
    observed, outcome = combine_results(map(evaluate_summary, summaries), are_replicates=True)
    if any(summary["simulated"] for summary in summaries):
        observed = f"simulated: {observed}"
    return Claim(statement, source, criterion, observed, outcome)


def _build_result(observed: str, is_met: bool, is_decidable: bool = True) -> ClaimResult:
    if not is_decidable:
        return ClaimResult(observed, ClaimOutcome.INCONCLUSIVE)
    return ClaimResult(observed, decide_outcome(is_supported=is_met, is_refuted=not is_met))


def _evaluate_posture_variance(animal: PostureSummary) -> ClaimResult:
    observed = (
        f"{animal['name']}: {animal['four_modes']:.1%} over {animal['frames']} frames "
        f"(four modes of {animal['images']}: {animal['four_image_modes']:.1%})"
    )
    return _build_result(observed, animal["four_modes"] > MIN_POSTURE_VARIANCE_FRACTION)


def _evaluate_attractor_counts(animal: PhaseSummary) -> ClaimResult:
    counts = [animal["attractors"].count(state) for state in ("forward", "reverse", "pause")]
    observed = "{}: {} forward, {} backward, {} pause".format(animal["name"], *counts)
    return _build_result(observed, counts == [1, 1, 2], animal["converged"])


def _evaluate_reversal_wait(animal: PhaseSummary) -> ClaimResult:
    _, ci_low, ci_high = animal["wait_ratio"]
    observed = (
        f"{animal['name']}: predicted {_format_interval(animal['predicted_wait_s'])} s, "
        f"observed {_format_interval(animal['observed_wait_s'])} s, "
        f"ratio {_format_interval(animal['wait_ratio'])}"
    )
    if not animal["converged"]:
        return ClaimResult(observed, ClaimOutcome.INCONCLUSIVE)
    outcome = decide_outcome(
        is_supported=ci_low > 1 / MAX_WAIT_RATIO and ci_high < MAX_WAIT_RATIO,
        is_refuted=ci_low > 1 or ci_high < 1,
    )
    return ClaimResult(observed, outcome)


def _evaluate_word_statistic(spec: WordClaimSpec, corpus: WordSummary) -> ClaimResult:
    value = corpus[spec.attribute]
    observed = format(value, spec.format_spec)
    if spec.attribute in corpus["corrected"]:
        corrected_value = format(corpus["corrected"][spec.attribute], spec.format_spec)
        standard_error = format(corpus["standard_error"][spec.attribute], spec.format_spec)
        observed += f" ({corrected_value} ± {standard_error} less sampling bias)"
    if not corpus["is_austen"]:
        return ClaimResult(f"{observed}, not from the paper's corpus", ClaimOutcome.INCONCLUSIVE)
    return _build_result(observed, abs(value - spec.paper_value) <= spec.tolerance)


def _evaluate_captured_fraction(summary: CellGroupSummary) -> ClaimResult:
    observed = (
        f"{summary['captured']:.1%} ± {summary['captured_sd']:.1%} (s.d. over "
        f"{summary['groups']} groups of {summary['group_size']} cells; "
        f"{summary['captured_plug_in']:.1%} with sampling bias left in)"
    )
    # The fraction is always 1 for two cells, and a ratio of sampling errors for independent cells.
    sampling_bias = abs(summary["captured"] - summary["captured_plug_in"])
    is_decidable = summary["group_size"] > 2 and sampling_bias <= MAX_RETINA_SAMPLING_BIAS
    is_met = summary["captured"] >= MIN_RETINA_CAPTURED_FRACTION
    return _build_result(observed, is_met, is_decidable)


def _evaluate_basin_reliability(summary: LandscapeSummary) -> ClaimResult:
    correlations = summary["reliability"]
    reliable_count = sum(correlation >= MIN_BASIN_CORRELATION for correlation in correlations)
    observed = (
        f"{reliable_count} of the {len(correlations)} minima besides the commonest, in "
        f"{summary['cells']} cells fitted to {summary['misfit']:.2f} sampling errors"
    )
    is_decidable = summary["converged"] and summary["repeats"] > 1
    return _build_result(observed, reliable_count >= MIN_RELIABLE_BASINS, is_decidable)


def _evaluate_mode_count(summary: PursuitSummary) -> ClaimResult:
    mode_count, trace_fraction = summary["significant_modes"], summary["share_of_trace"]
    observed = (
        f"{mode_count} significant in {summary['trials']} trials; the top three hold "
        f"{trace_fraction:.1%} of the trace "
        f"({summary['share_of_positive']:.1%} of the positive eigenvalues)"
    )
    return _build_result(observed, mode_count == 3 and trace_fraction >= MIN_PURSUIT_TRACE_FRACTION)


def _evaluate_mode_overlap(summary: PursuitSummary) -> ClaimResult:
    overlaps_text = ", ".join(f"{overlap:.2f}" for overlap in summary["overlaps"])
    observed = f"{summary['overlap']:.1%} ({overlaps_text})"
    return _build_result(observed, summary["overlap"] >= MIN_PURSUIT_OVERLAP)


def _format_interval(estimate_and_bounds: Sequence[float]) -> str:
    return "{:.3g} ({:.3g} to {:.3g})".format(*estimate_and_bounds)
