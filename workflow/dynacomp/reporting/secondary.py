"""Report sentences on the secondary analyses, for the main scores only."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from dynacomp.analysis.highlights import select_leading_contributions
from dynacomp.core.labels import format_contrast, format_event, select_main_scores
from dynacomp.core.scores import ALL_SCORES, STATE_SCORES
from dynacomp.core.systems import get_profile
from dynacomp.core.tables import Analysis
from dynacomp.core.text_formatting import format_count, format_list, format_p_value
from dynacomp.statistics.results import ALPHA

MAX_FINDINGS = 5  # per sentence
_EPOCH_READINGS = {
    "step": "as a step, which slow drift does not explain",
    "drift": "but as slow drift, not a step",
    "cannot_tell": "but this design cannot tell a step from slow drift",
}


def describe_interactions(analysis: Analysis) -> Iterator[str]:
    def format_interaction(row: Any) -> str:
        return (
            f"{_format_measure(row)} of {row.state_a} less {row.state_b} is {row.effect_a:.3g} at "
            f"{row.level_a} and {row.effect_b:.3g} at {row.level_b} ({format_p_value(row.p_holm)})"
        )

    def format_level_difference(row: Any) -> str:
        return f"in {row.state}, {_format_higher_level(row)} ({_format_evidence(row)})"

    interaction_tests = _select_main_rows(analysis["interactions"])
    for factor, rows in _select_main_rows(analysis["factor_tests"]).groupby("factor"):
        factor_interactions = interaction_tests[interaction_tests["factor"] == factor]
        if findings := _format_findings(factor_interactions, format_interaction):
            yield f"The difference between states depends on {factor}: {findings}."
        elif factor_interactions["p"].notna().any():
            yield (
                f"No difference between states was shown to depend on {factor}. So a difference "
                "that is significant at one level and not at another is no evidence that it does."
            )
        if findings := _format_findings(rows, format_level_difference):
            yield f"The levels of {factor} differ within a state: {findings}."
        elif rows["p"].notna().any():
            yield f"The levels of {factor} were not shown to differ within any state."
        else:
            yield f"The levels of {factor} could not be compared ({rows['note'].iloc[0]})."


def describe_epochs(analysis: Analysis) -> Iterator[str]:
    def format_change(row: Any) -> str:
        return (
            f"{_format_higher_level(row)}{_format_group_suffix(row)} ({_format_evidence(row)}), "
            f"{_EPOCH_READINGS[row.reading]}"
        )

    for factor, rows in _select_main_rows(analysis["epochs"]).groupby("factor"):
        yield _summarize_tests(
            rows, format_change, f"With {factor},", f"No measure was shown to change with {factor}"
        )


def describe_events(analysis: Analysis) -> Iterator[str]:
    def format_change(row: Any) -> str:
        lag = f"{abs(row.lag_s):.3g} s {'before' if row.lag_s < 0 else 'after'} it"
        direction, timing = (
            "rises" if row.difference > 0 else "falls",
            lag if row.lag_s else "as it happens",
        )
        return (
            f"{_format_measure(row)} {direction}, most clearly {timing} "
            f"({format_p_value(row.p_holm)})"
        )

    table, nonsignificant_events, untested_events = _select_main_rows(analysis["events"]), [], []
    if table.empty:
        return
    most_significant = table.sort_values("p_holm").drop_duplicates(
        ["group", "kind", "event", "measure"]
    )
    for name, rows in most_significant.groupby(
        [*map(format_event, most_significant.itertuples())], sort=False
    ):
        if findings := _format_findings(rows, format_change):
            yield f"Around {name}, {findings}."
        elif rows["p"].notna().any():
            nonsignificant_events.append(name)
        else:
            untested_events.append(name)
    if nonsignificant_events:
        yield f"No measure was shown to change around {format_list(nonsignificant_events)}."
    if untested_events:
        yield (
            f"Fewer than three animals have {format_list(untested_events)}, so that is drawn but "
            "not tested."
        )
    half_window_s = analysis.primary_analysis["window_s"] / 2
    yield f"A window blurs each of these times by {half_window_s:.3g} s either way."


def describe_covariates(analysis: Analysis) -> Iterator[str]:
    def format_slope(row: Any) -> str:
        agreeing_count = row.n_rising if row.slope > 0 else row.n_animals - row.n_rising
        survives_detrending = (
            row.p_time_adjusted < ALPHA and row.slope_time_adjusted * row.slope > 0
        )
        caveat = "" if survives_detrending else "; not shown once slow drift is taken out"
        return (
            f"{_format_measure(row)} {'rises' if row.slope > 0 else 'falls'} in "
            f"{agreeing_count:.0f} of "
            f"{format_count(int(row.n_animals), 'animal')}{_format_group_suffix(row)} (slope "
            f"{row.slope:.3g}, "
            f"{format_p_value(row.p_holm)}{caveat})"
        )

    for name, rows in _select_main_rows(analysis["covariates"]).groupby("covariate", sort=False):
        yield _summarize_tests(
            rows, format_slope, f"As {name} rises,", f"No measure was shown to follow {name}"
        )


def describe_contributions(analysis: Analysis) -> Iterator[str]:
    channel_noun = get_profile(analysis.primary_analysis["system"]).channel_noun
    leading = select_leading_contributions(analysis)
    if len(analysis["contributions"]) and not leading:
        yield (
            f"No difference between states was shown, so the {channel_noun}s' shares of it mean "
            "little."
        )
    for test, rows in leading:
        top_rows = rows[rows["level"] == channel_noun].head(3)
        top_channels = format_list(f"{row.name} ({row.share:.0%})" for row in top_rows.itertuples())
        if (top_rows["n_animals"] > 1).any():
            significant = rows[
                (rows["level"] == channel_noun)
                & (rows["p_holm"] < ALPHA)
                & (rows["excess"] * test.difference > 0)
            ]
            names = format_list(significant["name"]) or f"no {channel_noun}"
            conclusion = f"Over animals, more than an even share was shown for {names}."
        else:
            conclusion = (
                f"The {channel_noun}s have no shared names, so each share is of one animal's "
                "difference."
            )
        yield (
            f"The largest parts of the difference in {_format_measure(test)} for "
            f"{format_contrast(test)} fall on {top_channels}. {conclusion}"
        )


def describe_latent_paths(analysis: Analysis) -> Iterator[str]:
    if len(paths := analysis["latent_paths"]):
        yield (
            "The fitted model's path through its latent dimensions is saved for "
            f"{format_count(paths['recording'].nunique(), 'recording')}. It is a picture of the "
            "dynamics, and is not tested."
        )


def describe_power(analysis: Analysis) -> Iterator[str]:
    def format_sample_size(row: Any) -> str:
        count = (
            f"{row.n_animals_needed:,.0f}" if np.isfinite(row.n_animals_needed) else "over 10,000"
        )
        return f"{count} for {_format_measure(row)}"

    table = _select_main_rows(analysis["power"])
    if table.empty:
        return
    rows_by_contrast = table.groupby([*map(format_contrast, table.itertuples())], sort=False)
    for name, rows in sorted(rows_by_contrast, key=lambda pair: pair[1]["n_animals_needed"].min())[
        :MAX_FINDINGS
    ]:
        per_side_suffix = " on each side" if (rows["test"] == "Welch t").all() else ""
        yield (
            f"To find the observed difference for {name} in 80% of studies, the animals needed"
            f"{per_side_suffix} are {format_list(map(format_sample_size, rows.itertuples()))}."
        )
    if table["measure"].isin(STATE_SCORES).any():
        yield (
            "These numbers are for the plain difference. A verdict must also exceed a margin and "
            "hold without any single source, so it needs more."
        )
    yield "A difference seen in few animals is often smaller when repeated, so plan for more."


# The heading and sentence generator of each section, by the name of its table and figure.
SECONDARY_SECTIONS: dict[str, tuple[str, Callable[[Analysis], Iterator[str]]]] = {
    "interactions": ("Does the answer depend on a group or another factor?", describe_interactions),
    "epochs": ("Does it change between parts of a recording?", describe_epochs),
    "events": ("What happens around an event, or the start of a state?", describe_events),
    "covariates": ("Do the measures follow something else that was recorded?", describe_covariates),
    "contributions": ("Where does a difference lie?", describe_contributions),
    "latent_paths": ("What path does the fitted model take?", describe_latent_paths),
    "power": ("How many animals would another study need?", describe_power),
}


def _select_main_rows(table: pd.DataFrame) -> pd.DataFrame:
    names = [score.name for score in select_main_scores(table["measure"])]
    rows = table[table["measure"].isin(names)]
    return rows.sort_values(
        "measure", key=lambda measures: measures.map(names.index), kind="stable"
    )


def _format_findings(rows: pd.DataFrame, format_row: Callable[[Any], str]) -> str:
    """Join `format_row` of the significant `rows`, in order of increasing p-value."""
    findings = [*map(format_row, rows[rows["p_holm"] < ALPHA].sort_values("p_holm").itertuples())]
    overflow_note = (
        [f"the table has {len(findings) - MAX_FINDINGS} more"]
        if len(findings) > MAX_FINDINGS
        else []
    )
    return "; ".join([*findings[:MAX_FINDINGS], *overflow_note])


def _summarize_tests(
    rows: pd.DataFrame, format_row: Callable[[Any], str], prefix: str, null_result: str
) -> str:
    if findings := _format_findings(rows, format_row):
        return f"{prefix} {findings}."
    animals = format_count(int(rows["n_animals"].max()), "animal")
    return f"{null_result} ({animals}{'' if rows['p'].notna().any() else ', too few to test'})."


def _format_measure(row: Any) -> str:
    return ALL_SCORES[row.measure].label.lower()


def _format_evidence(row: Any) -> str:
    return f"{format_count(int(row.n_animals), 'animal')}, {format_p_value(row.p_holm)}"


def _format_higher_level(row: Any) -> str:
    higher_level, lower_level = (
        (row.level_a, row.level_b) if row.difference > 0 else (row.level_b, row.level_a)
    )
    return f"{_format_measure(row)} is higher at {higher_level} than at {lower_level}"


def _format_group_suffix(row: Any) -> str:
    return f" of group {row.group}" if row.group else ""
