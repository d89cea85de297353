"""The registry of analysis tables. Each table is computed once, on first access."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from dynacomp.analysis import state_rankings, window_table
from dynacomp.analysis.contrast_windows import ContrastId, ContrastMeans, build_scored_windows
from dynacomp.analysis.contrasts import compare_rankings, compare_windows
from dynacomp.analysis.control_summary import summarize_controls
from dynacomp.analysis.controls import run_control_tests
from dynacomp.analysis.fit_checks import summarize_fit_checks
from dynacomp.analysis.loss_causes import (
    REQUIRED_COLUMNS,
    attribute_loss_differences,
    compute_cause_means,
)
from dynacomp.analysis.ranking import tabulate_animal_means, tabulate_ranks
from dynacomp.analysis.ranking_samples import RankingIndex, RankingSamples
from dynacomp.analysis.recording_summary import RecordingSummary, summarize_recording
from dynacomp.analysis.samples import WindowIndex, select_main_indicator
from dynacomp.analysis.secondary.tables import SecondaryAnalyses
from dynacomp.analysis.state_fronts import FrontTables, compute_state_fronts, tabulate_front_points
from dynacomp.analysis.state_samples import (
    EstimatedRecording,
    Side,
    SideKey,
    collect_sides,
    tabulate_state_estimates,
)
from dynacomp.analysis.verdict import run_verdict_tests, tabulate_verdicts
from dynacomp.analysis.window_table import FittedRecording, StudyFits
from dynacomp.core.scores import LOSS, TESTED_SCORES, ScoreName
from dynacomp.core.systems import System, get_profile
from dynacomp.core.tables import ANALYSIS_KEYS, TABLE_COLUMNS, Analysis
from dynacomp.core.text_columns import decode_text_columns
from dynacomp.fitting.settings import FitGrid
from dynacomp.measures.shared_variance import SHARED_COLUMNS

_TABLES_FROM_FITS = ("variants", "control_fits", "left_out")  # besides `windows`


def analyse_study(recordings: Iterable[FittedRecording], system: System) -> Analysis:
    """Return the analysis of `recordings`, whose tables are computed on first access."""
    return StudyTables([*map(summarize_recording, recordings)], system).analysis


@dataclass
class StudyTables:
    """The cache of one study's tables, and of the intermediate results that they share."""

    recordings: Sequence[RecordingSummary]
    system: System
    _cache: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._cache:
            self._cache[name] = decode_text_columns(self.build_table(name))
        return self._cache[name]

    def build_table(self, name: str) -> pd.DataFrame:
        """Return table `name` without adding it to the cache. Its text may be categorical."""
        if name in self._cache:
            return self._cache[name]
        spec = TABLE_SPECS[name]
        table = spec.compute(self)
        extra_columns = table.columns.drop(spec.columns) if spec.has_factor_columns else []
        return table.reindex(columns=[*spec.columns, *extra_columns])

    def discard_fits(self) -> None:
        """Compute all that needs the recordings' `fits`, and then drop them to save memory."""
        _ = self.windows, self.primary_windows, *(self[name] for name in _TABLES_FROM_FITS)
        self.recordings = [recording._replace(fits={}) for recording in self.recordings]
        del self.fits

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self)

    @cached_property
    def windows(self) -> pd.DataFrame:
        """The table of that name, with categorical text."""
        fits = self.fits.select_fitted(self.fits["role"] == "main")
        return window_table.add_factor_columns(fits, [item.row for item in self.recordings])

    def select_windows(self, *free_columns: str) -> pd.DataFrame:
        """Return the primary analysis's `windows`, with any value in `free_columns`."""
        tables = {"headline": self["headline"], "windows": self.windows}
        return Analysis(tables).select_primary("windows", *free_columns)

    @cached_property
    def secondary(self) -> SecondaryAnalyses:
        fits = decode_text_columns(self.select_windows())
        return SecondaryAnalyses(self.analysis, fits, self.recordings, self.sides, self.rankings)

    @cached_property
    def sides(self) -> dict[SideKey, Side]:
        return collect_sides(
            [
                EstimatedRecording(item.row, item.trace_metadata, item.estimates)
                for item in self.recordings
            ]
        )

    @cached_property
    def estimate_means(self) -> pd.DataFrame:
        return state_rankings.list_estimate_means(
            self["state_estimates"], self.analysis.primary_analysis
        )

    @cached_property
    def estimate_tests(self) -> pd.DataFrame:
        return state_rankings.list_estimate_tests(
            self["answer_tests"], self.analysis.primary_analysis
        )

    @cached_property
    def grid(self) -> FitGrid:
        return FitGrid.model_validate(self.recordings[0].metadata["grid"])

    @cached_property
    def fits(self) -> StudyFits:
        descriptions = self["recordings"].assign(system=self.system)
        return StudyFits([recording.fits for recording in self.recordings], descriptions)

    @cached_property
    def rankings(self) -> dict[str, list[RankingSamples]]:
        """The samples by score. A score that does not depend on the fit is tested only once."""
        fits, primary_fits = self.windows, self.select_windows("indicator", "window_s")
        window_index, rankings = WindowIndex(fits), {}
        ranking_index = RankingIndex(window_index.windows)
        for name, score in TESTED_SCORES.items():
            values = fits[name] if score.depends_on_fit else primary_fits[name].reindex(fits.index)
            rankings[name] = ranking_index.build_rankings(window_index.average_scores(values))
        return rankings

    @cached_property
    def tests_by_score(self) -> dict[str, pd.DataFrame]:
        return {name: compare_rankings(items, name) for name, items in self.rankings.items()}

    @cached_property
    def primary_windows(self) -> pd.DataFrame:
        """The windows of the primary analysis, with every column that the loss's causes need."""
        is_primary = self.fits["role"] == "main"
        for name in ANALYSIS_KEYS:
            is_primary &= self.fits[name] == self.analysis.primary_analysis[name]
        fits = self.fits.select_fitted(is_primary, *SHARED_COLUMNS)
        return build_scored_windows(fits, [*map(str, REQUIRED_COLUMNS)])

    @cached_property
    def primary_loss_tests(self) -> pd.DataFrame:
        """The loss tests of the primary analysis, without the cost of `tests_by_score`."""
        return compare_windows(self.primary_windows, LOSS.name)

    @cached_property
    def cause_means(self) -> dict[ContrastId, ContrastMeans]:
        return compute_cause_means(self.primary_windows, self.primary_loss_tests)

    @cached_property
    def loss_fronts(self) -> FrontTables:
        rankings, tests = self.rankings[LOSS.name], self.tests_by_score[LOSS.name]
        return compute_state_fronts(rankings, LOSS.name, self.grid.ranking_dim, tests)


class TableSpec(NamedTuple):
    """How to compute one table. The result of `compute` is reindexed to `columns`."""

    name: str
    columns: list[str]
    compute: Callable[[StudyTables], pd.DataFrame]
    has_factor_columns: bool = False  # the sheet's factors follow `columns`


def _build_primary_analysis(study: StudyTables) -> pd.DataFrame:
    grid, indicator = study.grid, select_main_indicator(study["recordings"])["indicator"].iloc[0]
    row = study.system, indicator, grid.windows.lengths_s[0], grid.methods[0], grid.ranking_dim
    return pd.DataFrame([row], columns=TABLE_COLUMNS["headline"])


def _build_variants(study: StudyTables) -> pd.DataFrame:
    """Select one fit of each window, for every window length and correction."""
    grid, fits = study.grid, study.fits
    return fits.select_fitted(
        fits["role"].isin(["main", "variant"])
        & (fits["method"] == grid.methods[0])
        & (fits["latent_dim"] == grid.ranking_dim)
        & (fits["seed"] == grid.seeds[0])
    )


def _build_control_fits(study: StudyTables) -> pd.DataFrame:
    is_control = study.fits["role"].isin(["shuffled", "doubled"])
    return study.fits.select_fitted(is_control, "role").rename(columns={"role": "control"})


def _build_exclusions(study: StudyTables) -> pd.DataFrame:
    metadata = {recording.name: recording.trace_metadata for recording in study.recordings}
    channel_noun = get_profile(study.system).channel_noun
    return window_table.tabulate_exclusions(study.fits, metadata, channel_noun)


def _build_models(study: StudyTables) -> pd.DataFrame:
    rows = [item.row | row for item in study.recordings for row in item.model_rows]
    return pd.DataFrame(rows, columns=TABLE_COLUMNS["models"])


def _build_forecast_fronts(study: StudyTables) -> pd.DataFrame:
    rows = [item.row | row for item in study.recordings for row in item.forecast_front_rows]
    return pd.DataFrame(rows, columns=TABLE_COLUMNS["forecast_fronts"])


def _build_animal_means(study: StudyTables) -> pd.DataFrame:
    tables = [tabulate_animal_means(items, score) for score, items in study.rankings.items()]
    return _concat_nonempty([*tables, study.estimate_means])


def _build_tests(study: StudyTables) -> pd.DataFrame:
    return _concat_nonempty([*study.tests_by_score.values(), study.estimate_tests])


def _build_ranking(study: StudyTables) -> pd.DataFrame:
    tables = [
        tabulate_ranks(rankings, score, study.tests_by_score[score])
        for score, rankings in study.rankings.items()
    ]
    is_simulated = study["recordings"]["simulated"].any()
    ranks = state_rankings.rank_estimates(study.estimate_means, study.estimate_tests, is_simulated)
    return _concat_nonempty([*tables, ranks])


def _build_signal_fronts(study: StudyTables) -> pd.DataFrame:
    return tabulate_front_points(study.rankings[ScoreName.SIGNAL_FLOOR], ScoreName.SIGNAL_FLOOR)


def _build_control_tests(study: StudyTables) -> pd.DataFrame:
    fits = study.select_windows("indicator", "latent_dim")
    state_fractions = {recording.name: recording.state_fractions for recording in study.recordings}
    tests = run_control_tests(fits, state_fractions, study.grid.ranking_dim)
    return _add_analysis_keys(tests, study)


def _build_control_summary(study: StudyTables) -> pd.DataFrame:
    summary = summarize_controls(study["control_tests"], study["loss_causes"])
    return _add_analysis_keys(summary, study)


def _build_fit_checks(study: StudyTables) -> pd.DataFrame:
    fits = decode_text_columns(study.select_windows("indicator"))
    return summarize_fit_checks(fits, study["control_fits"])


def _build_verdicts(study: StudyTables) -> pd.DataFrame:
    filled_fractions = {
        contrast_id: tuple(means["filled_share"])
        for contrast_id, (means, _) in study.cause_means.items()
    }
    return tabulate_verdicts(
        study["answer_tests"], study.primary_loss_tests, study["loss_causes"], filled_fractions
    )


def _build_verdict_tests(study: StudyTables) -> pd.DataFrame:
    return run_verdict_tests(study.sides, study.analysis.primary_analysis["indicator"])


def _build_loss_causes(study: StudyTables) -> pd.DataFrame:
    return attribute_loss_differences(
        study.cause_means, study.primary_loss_tests, study["control_tests"]
    )


def _add_analysis_keys(table: pd.DataFrame, study: StudyTables) -> pd.DataFrame:
    return table.assign(**{key: study.analysis.primary_analysis[key] for key in ANALYSIS_KEYS})


def _concat_nonempty(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the non-empty `parts`; if there are none, the first supplies the dtypes."""
    tables = list(parts)
    first, *others = [table for table in tables if len(table)] or tables[:1]
    return (
        pd.concat([first, *others], ignore_index=True) if others else first.reset_index(drop=True)
    )


def _define_table(
    name: str, compute: Callable[[StudyTables], pd.DataFrame], has_factor_columns: bool = False
) -> TableSpec:
    return TableSpec(name, [*map(str, TABLE_COLUMNS[name])], compute, has_factor_columns)


def _define_secondary_table(
    name: str, generate_parts: Callable[[SecondaryAnalyses], Iterable[pd.DataFrame]]
) -> TableSpec:
    return _define_table(
        name, lambda study: _concat_nonempty([pd.DataFrame(), *generate_parts(study.secondary)])
    )


TABLE_SPECS = {
    spec.name: spec
    for spec in (
        _define_table(
            "recordings",
            lambda study: pd.DataFrame(item.describe_recording() for item in study.recordings),
        ),
        _define_table("headline", _build_primary_analysis),
        _define_table("windows", lambda study: study.windows, has_factor_columns=True),
        _define_table("variants", _build_variants),
        _define_table("control_fits", _build_control_fits),
        _define_table("left_out", _build_exclusions),
        _define_table("animals", _build_animal_means),
        _define_table("tests", _build_tests),
        _define_table("ranking", _build_ranking),
        _define_table("pareto_fronts", lambda study: study.loss_fronts.points),
        _define_table("pareto_pairs", lambda study: study.loss_fronts.pairs),
        _define_table("pareto_dimensions", lambda study: study.loss_fronts.dimensions),
        _define_table("signal_fronts", _build_signal_fronts),
        _define_table("control_tests", _build_control_tests),
        _define_table("controls", _build_control_summary),
        _define_table("checks", _build_fit_checks),
        _define_table("state_estimates", lambda study: tabulate_state_estimates(study.sides)),
        _define_table("models", _build_models),
        _define_table("forecast_fronts", _build_forecast_fronts),
        _define_table("answer", _build_verdicts),
        _define_table("answer_tests", _build_verdict_tests),
        _define_table("loss_causes", _build_loss_causes),
        _define_secondary_table("states", SecondaryAnalyses.summarize_states),
        _define_secondary_table("interactions", SecondaryAnalyses.compare_interactions),
        _define_secondary_table("factor_tests", SecondaryAnalyses.compare_factor_levels),
        _define_secondary_table("factor_animals", SecondaryAnalyses.tabulate_factor_animals),
        _define_secondary_table("epochs", SecondaryAnalyses.compare_epochs),
        _define_secondary_table("events", SecondaryAnalyses.compute_event_responses),
        _define_secondary_table("covariates", SecondaryAnalyses.regress_on_covariates),
        _define_secondary_table("covariate_bins", SecondaryAnalyses.bin_by_covariates),
        _define_secondary_table("contributions", SecondaryAnalyses.compute_contributions),
        _define_secondary_table("latent_paths", SecondaryAnalyses.tabulate_latent_paths),
        _define_secondary_table("power", SecondaryAnalyses.estimate_sample_sizes),
    )
}
