"""The robustness checks of Figs. S7 to S9, which compare corrections, indicators and windows.

An arm is one of the alternatives in such a comparison.
"""

import pandas as pd

from dynacomp.analysis.contrasts import compare_samples, compare_windows
from dynacomp.analysis.samples import build_samples, compute_window_means, pool_fictive_states
from dynacomp.core.labels import CORRECTION_LABELS, format_indicator
from dynacomp.core.scores import LOSS
from dynacomp.core.systems import WORM
from dynacomp.core.tables import TEST_COLUMNS, Analysis

type FitsByArm = dict[str, pd.DataFrame]  # keyed by the title of the arm's panel


def group_by_window_length(variants: pd.DataFrame, fits: pd.DataFrame) -> dict[float, pd.DataFrame]:
    """Group the `variants` that have the same correction as the main `fits` by `window_s`."""
    matching_variants = variants.merge(fits[["recording", "correction"]].drop_duplicates())
    return {float(length_s): rows for length_s, rows in matching_variants.groupby("window_s")}


def build_arms(analysis: Analysis) -> dict[str, FitsByArm]:
    """Return the arms of each figure, keyed by the figure's name."""
    fits = pool_fictive_states(analysis.select_primary("windows", "indicator"))
    variants = pool_fictive_states(analysis.select_primary("variants", "window_s"))
    fits_by_length = group_by_window_length(variants, fits)
    return {
        "figS7": _build_correction_arms(pool_fictive_states(analysis.select_primary("variants"))),
        "figS8": _build_indicator_arms(fits),
        "figS9": {f"{length_s:g} s windows": rows for length_s, rows in fits_by_length.items()},
    }


def run_arm_tests(analysis: Analysis) -> pd.DataFrame:
    """Test the states against each other in each `figure` and `arm`, and GFP against GCaMP."""
    tables = [
        compare_windows(compute_window_means(fits, LOSS.name), LOSS.name).assign(
            figure=figure_name, arm=arm_title
        )
        for figure_name, arms in build_arms(analysis).items()
        for arm_title, fits in arms.items()
    ]
    windows = compute_window_means(analysis.select_primary("windows", "indicator"), LOSS.name)
    indicator_samples = build_samples(windows, "indicator")
    if len(indicator_samples) == 2:
        label_a, label_b = map(format_indicator, indicator_samples)
        keys = {
            "comparison": "indicators",
            "figure": "figS8",
            "state_a": label_a,
            "state_b": label_b,
        }
        tables.append(pd.DataFrame([keys | compare_samples(*indicator_samples.values()).to_row()]))
    return pd.concat(tables or [pd.DataFrame()]).reindex(columns=[*TEST_COLUMNS, "figure", "arm"])


def _build_correction_arms(variants: pd.DataFrame) -> FitsByArm:
    """Return the ratio and TMAC arms, restricted to recordings that have both corrections."""
    ratio_fits = variants[variants["correction"] == "ratio"]
    tmac_fits = variants[variants["correction"] == "tmac"]
    common_recordings = set(ratio_fits["recording"]) & set(tmac_fits["recording"])
    if not common_recordings:
        return {}
    return {
        CORRECTION_LABELS[correction]: fits[fits["recording"].isin(common_recordings)]
        for correction, fits in (("ratio", ratio_fits), ("tmac", tmac_fits))
    }


def _build_indicator_arms(fits: pd.DataFrame) -> FitsByArm:
    """Return one arm per indicator, GFP first, or no arms if `fits` has no GFP control."""
    if WORM.control_indicator not in set(fits["indicator"]):
        return {}
    arms = {format_indicator(indicator): rows for indicator, rows in fits.groupby("indicator")}
    return dict(reversed(arms.items()))
