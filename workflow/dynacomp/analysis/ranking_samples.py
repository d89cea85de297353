"""The samples of each ranking, which its tests, means and fronts all share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dynacomp.analysis.samples import (
    Sample,
    SampleBuilder,
    extract_sample_columns,
    tabulate_unit_means,
)
from dynacomp.core.tables import ANALYSIS_KEYS, RANKING_KEYS
from dynacomp.statistics.grouping import combine_codes
from dynacomp.statistics.marginal_means import compute_marginal_means

LEVELS = ("state", "condition")


@dataclass(frozen=True)
class RankingSamples:
    """The samples of one score, for one combination of `RANKING_KEYS`."""

    analysis_key: dict[str, Any]  # the values of `ANALYSIS_KEYS`
    group: str
    samples: dict[str, dict[str, Sample]]  # by each of `LEVELS`, then by label
    states_are_conditions: bool
    is_simulated: bool

    @property
    def key(self) -> dict[str, Any]:
        return self.analysis_key | {"group": self.group}

    def estimate_means(self, level: str) -> dict[str, dict[str, Any]]:
        """Estimate the marginal mean of each label of `level`, which must have a sample."""
        columns = compute_marginal_means(tabulate_unit_means(self.samples[level]))
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return {
            label: dict(zip(columns, row, strict=True))
            for label, row in zip(self.samples[level], rows, strict=True)
        }


class RankingIndex:
    """Splits `windows`, as in `WindowIndex`, into rankings, once for any number of scores."""

    def __init__(self, windows: Mapping[str, np.ndarray]) -> None:
        self._windows = windows
        codes = combine_codes(
            (
                pd.factorize(windows[name], sort=True, use_na_sentinel=False)[0]
                for name in RANKING_KEYS
            ),
            len(windows["state"]),
        )
        order = np.argsort(codes, kind="stable")
        self._rows_by_ranking = np.split(order, 1 + np.flatnonzero(np.diff(codes[order])))
        # By the rows that have a value, which are the same for most scores.
        self._builders: dict[bytes, _RankingBuilder] = {}

    def build_rankings(self, values: np.ndarray) -> list[RankingSamples]:
        """Return the rankings, sorted by key. `values` has a score per window, or NaN."""
        rankings = []
        for all_rows in self._rows_by_ranking:
            if len(rows := all_rows[~np.isnan(values[all_rows])]):
                if (key := rows.tobytes()) not in self._builders:
                    windows = {name: column[rows] for name, column in self._windows.items()}
                    self._builders[key] = _RankingBuilder(windows)
                rankings.append(self._builders[key].build_ranking(values[rows]))
        return rankings


class _RankingBuilder:
    """All of a `RankingSamples` that does not depend on the score."""

    def __init__(self, windows: Mapping[str, np.ndarray]) -> None:
        self._builders = {level: SampleBuilder(windows, level) for level in LEVELS}
        key = {name: windows[name].item(0) for name in ANALYSIS_KEYS}
        self._template = RankingSamples(
            # Keys with a blank value compare equal only if it is the same object.
            {name: math.nan if pd.isna(value) else value for name, value in key.items()},
            str(windows["group"][0]),
            samples={},
            states_are_conditions=np.array_equal(windows["state"], windows["condition"]),
            is_simulated=bool(windows["simulated"].any()),
        )

    def build_ranking(self, values: np.ndarray) -> RankingSamples:
        samples = {level: item.build_samples(values) for level, item in self._builders.items()}
        return replace(self._template, samples=samples)


def build_ranking_samples(windows: pd.DataFrame) -> list[RankingSamples]:
    """Split the result of `compute_window_means` into rankings, sorted by key."""
    index = RankingIndex(extract_sample_columns(windows, *RANKING_KEYS, *LEVELS))
    return index.build_rankings(windows["value"].to_numpy(float))
