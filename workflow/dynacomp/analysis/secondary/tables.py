"""The tables of the secondary analyses. Each is empty if the study lacks its data.

All use the fits of the primary analysis and every tested score, and none refits anything.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dynacomp.analysis.contrasts import add_holm_correction
from dynacomp.analysis.ranking_samples import RankingSamples
from dynacomp.analysis.recording_summary import RecordingSummary
from dynacomp.analysis.samples import Sample, average_over_seeds
from dynacomp.analysis.secondary import covariates, epochs, events, factors
from dynacomp.analysis.secondary.contributions import compute_neuron_contributions
from dynacomp.analysis.secondary.sample_sizes import estimate_required_animals
from dynacomp.analysis.state_rankings import convert_to_tested_scale
from dynacomp.analysis.state_samples import Side, SideKey, build_sample
from dynacomp.analysis.verdict import get_side_keys
from dynacomp.core.neuron_classes import get_neuron_class
from dynacomp.core.scores import SCORES, TESTED_SCORES
from dynacomp.core.systems import get_profile
from dynacomp.core.tables import ANALYSIS_KEYS, WINDOW_KEYS, Analysis
from dynacomp.core.text_columns import encode_text
from dynacomp.statistics.results import T_TEST_KINDS

logger = logging.getLogger(__name__)

type RowGenerator = Callable[[factors.LevelSamples], Iterable[dict[str, Any]]]


@dataclass
class SecondaryAnalyses:
    """Each public method yields the parts of one of `core.tables.SECONDARY_TABLES`."""

    analysis: Analysis
    fits: pd.DataFrame  # the rows of `windows` in the primary analysis
    recordings: Sequence[RecordingSummary]
    sides: Mapping[SideKey, Side]
    rankings: Mapping[str, Sequence[RankingSamples]]  # by score

    def summarize_states(self) -> Iterator[pd.DataFrame]:
        """Summarise the purity and the interpolated fraction of each state's windows."""
        windows = self._windows.assign(mostly_other=lambda rows: rows["state_share"] < 0.5)
        states = windows[windows["state"] != ""].groupby(["group", "state"])
        means = states[["state_share", "mostly_other", "filled_share"]].mean()
        yield means.assign(n_windows=states.size()).reset_index()

    def compare_interactions(self) -> Iterator[pd.DataFrame]:
        return self._run_factor_tests(factors.generate_interaction_tests)

    def compare_factor_levels(self) -> Iterator[pd.DataFrame]:
        return self._run_factor_tests(factors.generate_level_tests)

    def tabulate_factor_animals(self) -> Iterator[pd.DataFrame]:
        return self._tabulate_by_factor(factors.generate_animal_means)

    def compare_epochs(self) -> Iterator[pd.DataFrame]:
        if not self._epoch_levels:
            return
        state_fractions = self._align_with_windows(self._state_fractions).fillna(0)
        tests = [
            test | {"factor": factor, "measure": measure, "group": group}
            for factor, levels in self._epoch_levels.items()
            for measure, windows in self._iterate_scores(self._windows.assign(level=levels))
            for group, rows in windows.groupby("group")
            for test in epochs.generate_epoch_tests(rows, state_fractions)
        ]
        if tests:
            yield epochs.correct_epoch_tests(pd.DataFrame(tests))

    def compute_event_responses(self) -> Iterator[pd.DataFrame]:
        window_s = self.analysis.primary_analysis["window_s"]
        if len(self._events) and self.analysis["recordings"]["stride_s"].max() > window_s:
            logger.warning(
                "windows lie too far apart to follow every event; set `windows.stride_s` to %.3g",
                window_s / 3,
            )
        onsets = pd.concat(
            item.state_onsets.assign(recording=item.name) for item in self.recordings
        )
        for group, windows in self._windows.groupby("group"):
            for kind, times in (("event", self._events), ("onset", onsets)):
                time_courses = events.compute_time_courses(windows, times, self._scores)
                yield time_courses.assign(group=group, kind=kind)

    def regress_on_covariates(self) -> Iterator[pd.DataFrame]:
        for group, rows in self._windows.groupby("group"):
            slopes = covariates.estimate_slopes(rows, self._covariates, self._scores)
            yield slopes.assign(group=group)

    def bin_by_covariates(self) -> Iterator[pd.DataFrame]:
        for group, rows in self._windows.groupby("group"):
            means = covariates.compute_bin_means(rows, self._covariates, self._scores)
            yield means.assign(group=group)

    def compute_contributions(self) -> Iterator[pd.DataFrame]:
        latents = {recording.name: recording.weights for recording in self.recordings}
        profile = get_profile(self.analysis.primary_analysis["system"])
        get_class = get_neuron_class if profile.has_neuron_names else lambda name: ""
        for group, rows in self._windows[self._windows["state"] != ""].groupby("group"):
            table = compute_neuron_contributions(rows, latents, self._scores, get_class)
            if len(table):
                level = table["level"].replace("neuron", profile.channel_noun)
                yield table.assign(group=group, name=table["neuron"], level=level)

    def tabulate_latent_paths(self) -> Iterator[pd.DataFrame]:
        paths = [recording.latent_path for recording in self.recordings]
        rows = np.arange(len(paths)).repeat([len(path) for path in paths])
        identity = {
            name: encode_text(self.analysis["recordings"][name])[rows]
            for name in ("recording", "animal", "group")
        }
        if nonempty_paths := [path for path in paths if len(path)]:
            yield pd.concat(nonempty_paths, ignore_index=True).assign(**identity)

    def estimate_sample_sizes(self) -> Iterator[pd.DataFrame]:
        tests = self.analysis.select_primary("tests")
        families = defaultdict(list)
        for test in tests[tests["test"].isin(T_TEST_KINDS)].to_dict("records"):
            measure, *contrast = (test[x] for x in ("measure", "comparison", "group", "group_b"))
            position = self._scores.index(measure) if measure in self._scores else -1
            families[position, measure, *contrast].append(test)
        rows = []
        for _, family in sorted(families.items()):
            for test in family:
                keys = get_side_keys(test, test["indicator"])
                tested = convert_to_tested_scale(test, *(self._samples[key] for key in keys))
                rows.append(test | estimate_required_animals(*tested, len(family)))
        yield pd.DataFrame(rows)

    @cached_property
    def _samples(self) -> dict[SideKey, Sample]:
        """The samples of the state estimates, and of the scores in the primary analysis."""
        primary_key = {name: self.analysis.primary_analysis[name] for name in ANALYSIS_KEYS}
        return {key: build_sample(side) for key, side in self.sides.items()} | {
            SideKey(primary_key["indicator"], ranking.group, level, label, measure): sample
            for measure, rankings in self.rankings.items()
            for ranking in rankings
            if ranking.analysis_key == primary_key
            for level, samples in ranking.samples.items()
            for label, sample in samples.items()
        }

    @cached_property
    def _windows(self) -> pd.DataFrame:
        """One row per window, in time order, with its scores averaged over the usable fits."""
        fits = self.fits[self.fits["status"] == "ok"]
        scores = [*map(str, SCORES)]
        windows = fits.drop(columns=scores).drop_duplicates(WINDOW_KEYS)
        windows = windows.join(average_over_seeds(fits, WINDOW_KEYS, scores), on=WINDOW_KEYS)
        return windows.sort_values(WINDOW_KEYS, ignore_index=True)

    @cached_property
    def _scores(self) -> list[str]:
        return [str(name) for name in TESTED_SCORES if self._windows[name].notna().any()]

    def _iterate_scores(self, windows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        for name in self._scores:
            values = windows[name]
            rows = windows.assign(value=values)
            yield name, rows[values.notna()] if values.hasnans else rows

    @cached_property
    def _events(self) -> pd.DataFrame:
        rows = [
            {**event, "recording": recording.name}
            for recording in self.recordings
            for event in recording.label_metadata.events
        ]
        table = pd.DataFrame(rows, columns=["recording", "event", "start_s", "stop_s"])
        return table.astype({"start_s": float, "stop_s": float})

    @cached_property
    def _epoch_levels(self) -> dict[str, np.ndarray]:
        """Each window's level by epoch factor. A name that a sheet column has gets a suffix."""
        return {
            f"{name} (event)" if name in self._sheet_levels else name: levels
            for name, levels in epochs.assign_epoch_levels(self._windows, self._events).items()
        }

    @cached_property
    def _sheet_levels(self) -> dict[str, np.ndarray]:
        names = ["group", *self.recordings[0].row["factors"]]
        return {name: self._windows[name].to_numpy() for name in names}

    @cached_property
    def _windows_by_factor(self) -> dict[str, pd.DataFrame]:
        """The windows with a column `level`, for the group, each sheet factor and each epoch."""
        windows_by_factor = {}
        for name, levels in (self._sheet_levels | self._epoch_levels).items():
            if (count := len({*levels} - {""})) > factors.MAX_LEVELS:
                logger.warning("%s is not tested as a factor, since it has %d levels", name, count)
            elif count > 1:
                windows_by_factor[name] = self._windows.assign(level=levels)
        return windows_by_factor

    @cached_property
    def _state_fractions(self) -> dict[str, pd.DataFrame]:
        return {recording.name: recording.state_fractions for recording in self.recordings}

    @cached_property
    def _unequal_purity_factors(self) -> list[str]:
        return [
            name
            for name, windows in self._windows_by_factor.items()
            if factors.has_unequal_purity(windows)
        ]

    @cached_property
    def _level_samples(self) -> dict[tuple[str, str], factors.LevelSamples]:
        return {
            (name, measure): factors.build_level_samples(
                rows, self._state_fractions if name in self._unequal_purity_factors else None
            )
            for name, windows in self._windows_by_factor.items()
            for measure, rows in self._iterate_scores(windows)
        }

    def _run_factor_tests(self, generate_tests: RowGenerator) -> Iterator[pd.DataFrame]:
        """Run and correct the tests. Each sheet column is a Holm family; all epochs are one."""
        if parts := [part for part in self._tabulate_by_factor(generate_tests) if len(part)]:
            table = pd.concat(parts, ignore_index=True)
            factor = table["factor"]
            uses_pure_means = factor.isin(self._unequal_purity_factors) & (table["note"] == "")
            table.loc[uses_pure_means, "note"] = factors.PURE_MEANS_NOTE
            family = factor.mask(factor.isin([*self._epoch_levels]), "")
            yield add_holm_correction(table, [family, "measure"])

    def _tabulate_by_factor(self, generate_rows: RowGenerator) -> Iterator[pd.DataFrame]:
        for (factor, measure), levels in self._level_samples.items():
            yield pd.DataFrame(generate_rows(levels)).assign(factor=factor, measure=measure)

    @cached_property
    def _covariates(self) -> pd.DataFrame:
        """The mean of each behavioural covariate, and of the speed, in each window."""
        return self._align_with_windows(
            {item.name: item.covariate_means for item in self.recordings}
        )

    def _align_with_windows(self, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Select the rows of `_windows` from `tables`, which are by recording and `start_s`."""
        used_names = {*self._windows["recording"].unique()}
        used_tables = {name: table for name, table in tables.items() if name in used_names}
        if not used_tables:
            return pd.DataFrame(index=self._windows.index)
        keys = pd.MultiIndex.from_frame(self._windows[WINDOW_KEYS])
        return pd.concat(used_tables).reindex(keys).reset_index(drop=True)
