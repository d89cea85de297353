"""Report sentences on reliability: excluded differences, the controls, and fit diagnostics."""

from collections.abc import Iterator

import pandas as pd

from dynacomp.analysis.highlights import select_excluded_tests
from dynacomp.core.labels import format_contrast, format_contrasts
from dynacomp.core.scores import ALL_SCORES, SCORES, ScoreName
from dynacomp.core.tables import Analysis
from dynacomp.core.text_formatting import format_list

# A recording whose fits are outside these limits is named in a warning.
MIN_CAPTURED_FRACTION = 0.9
MIN_SEED_AGREEMENT = 0.9
MAX_MSE_CHANGE = 0.1
MAX_RATE_CHANGE = 0.2
ROBUSTNESS_DESCRIPTIONS = {
    "time_adjusted": "after allowing for slow drift through each recording",
    "state_share": "after allowing for windows that hold more than one state",
    "dimensions": "with every number of latent dimensions",
    "seeds": "from every random start of the fit",
}
# By column of the `controls` table; each question refers to the side with the higher loss.
CONTROL_QUESTIONS = {
    "variance": "Does its activity vary more?",
    "pca_floor": "Is it also harder to rebuild with principal components, which ignore time?",
    "variance_adjusted": "Does the model leave a larger share of its variance?",
    "time_adjusted": "Is it higher once slow drift is allowed for?",
    "state_share": "Is it higher once mixed windows are allowed for?",
    "above_floor": "Does the model fall further short of principal components?",
    "rate": "Does the model need more information to follow it?",
    "gfp": "Is it also higher in GFP controls, which carry no neural signal?",
    "dimensions": "Is it higher with every number of latent dimensions?",
    "seeds": "Is it higher from every random start of the fit?",
}


def describe_exclusions(analysis: Analysis) -> Iterator[str]:
    """Yield sentences on the differences that are not shown although their interval excludes 0."""
    for (measure, reason), rows in select_excluded_tests(analysis).groupby(["measure", "reason"]):
        yield (
            f"The difference in {ALL_SCORES[measure].label.lower()} for "
            f"{_format_contrast_rows(rows)} is not shown, since {reason}."
        )


def describe_controls(contrasts: pd.DataFrame, includes_gfp: bool) -> Iterator[str]:
    """Yield sentences on which controls each significant difference in loss passes."""
    significant = contrasts[contrasts["loss"] == "holds"]
    if significant.empty:
        yield "No difference in loss was shown, so the controls have none to explain."
        return
    if passed := [
        description
        for name, description in ROBUSTNESS_DESCRIPTIONS.items()
        if _holds_wherever_tested(significant[name])
    ]:
        yield f"Each difference in loss is still found {format_list(passed)}."
    for name, description in ROBUSTNESS_DESCRIPTIONS.items():
        if len(failed := significant[significant[name].isin(["not_shown", "reversed"])]):
            yield (
                f"The difference in loss for {_format_contrast_rows(failed)} is not found "
                f"{description}."
            )
    if len(reversed_rows := significant[significant["variance_adjusted"] == "reversed"]):
        yield (
            "As a share of the variance, the loss goes the other way for "
            f"{_format_contrast_rows(reversed_rows)}. Noise can do that, since it is a larger "
            "share of a quiet window."
        )
    rate_subject = f"The rate ({SCORES[ScoreName.RATE].meaning})"
    if len(agreeing := significant[significant["rate"] == "holds"]):
        yield f"{rate_subject} differs in the same way for {_format_contrast_rows(agreeing)}."
        rate_subject = "The rate"
    if len(disagreeing := significant[significant["rate"].isin(["not_shown", "reversed"])]):
        yield (
            f"{rate_subject} does not bear out the difference for "
            f"{_format_contrast_rows(disagreeing)}."
        )
    if includes_gfp:
        yield from _describe_gfp_control(significant)


def _describe_gfp_control(significant: pd.DataFrame) -> Iterator[str]:
    subject = "GFP controls (animals whose indicator does not respond to activity)"
    if len(reproduced := significant[significant["gfp"] == "holds"]):
        sizes = (
            f"{format_contrast(row)} (at {row.gfp_share:.1%} of the size)"
            for row in reproduced.itertuples()
        )
        yield f"{subject} also show the difference for {format_list(sizes)}."
    if len(not_reproduced := significant[significant["gfp"].isin(["not_shown", "reversed"])]):
        yield f"{subject} do not show the difference for {_format_contrast_rows(not_reproduced)}."
    if len(untested := significant[significant["gfp"] == "untested"]):
        yield (
            f"Artefacts are not ruled out for {_format_contrast_rows(untested)}: that needs "
            f"{subject}."
        )


def describe_fit_checks(checks: pd.DataFrame) -> Iterator[str]:
    """Yield the median of each of `checks` over recordings, naming those outside the limits."""
    medians = checks.select_dtypes("number").dropna(axis=1, how="all").median()

    def format_warning(is_flagged: pd.Series, message: str) -> str:
        recording_list = (
            "every recording"
            if is_flagged.all()
            else format_list(checks.loc[is_flagged, "recording"])
        )
        return f" In {recording_list}, {message}." if is_flagged.any() else ""

    if "captured" in medians:
        yield (
            f"A typical fit rebuilds {medians['captured']:.0%} of the most that its number of "
            "dimensions allows."
        ) + format_warning(
            checks["captured"] < MIN_CAPTURED_FRACTION,
            "that is low: the fits may need more training, or the windows hold only noise",
        )
    if "doubled_mse_change" in medians:
        change = medians["doubled_mse_change"]
        yield f"Training for twice as long changes its error by {change:+.1%}." + format_warning(
            checks["doubled_mse_change"] < -MAX_MSE_CHANGE,
            "the fits are still improving: raise fit.steps",
        )
    if "seed_agreement" in medians:
        yield (
            "Fits from different random starts (seeds) put the windows in an order that agrees at "
            f"{medians['seed_agreement']:.3f}, where 1 is the same order."
        ) + format_warning(checks["seed_agreement"] < MIN_SEED_AGREEMENT, "they agree poorly")
    if "shuffled_mse_change" in medians:
        yield (
            f"Shuffling the frames changes the error by {medians['shuffled_mse_change']:+.1%}. The "
            "more it rises, the more the model uses the order of time."
        )
    if "shuffled_rate_bits_per_s" in medians:
        yield (
            f"The model needs {medians[ScoreName.RATE]:.3g} bits per second to follow the data "
            f"(its rate), and {medians['shuffled_rate_bits_per_s']:.3g} with the frames shuffled."
        )
    if "doubled_rate_change" in medians:
        change = medians["doubled_rate_change"]
        yield f"Training for twice as long changes the rate by {change:+.1%}." + format_warning(
            checks["doubled_rate_change"].abs() > MAX_RATE_CHANGE,
            f"it changes by over {MAX_RATE_CHANGE:.0%}, so draw no conclusion from the rate alone",
        )


def _format_contrast_rows(contrasts: pd.DataFrame) -> str:
    return format_contrasts(contrasts.itertuples())


def _holds_wherever_tested(outcomes: pd.Series) -> bool:
    return {*outcomes} - {"untested"} == {"holds"}
