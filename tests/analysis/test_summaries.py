"""Recording summaries, and the array helpers behind the analysis and its figures."""

import csv

import numpy as np
import pandas as pd
import pytest

from analyses import fit_recording_array
from dynacomp.analysis.recording_summary import summarize_recording
from dynacomp.analysis.study_analysis import StudyTables, analyse_study
from dynacomp.analysis.summary_datasets import convert_to_dataset, convert_to_summary
from dynacomp.core.tables import TABLE_NAMES
from dynacomp.io.netcdf import read_dataset, write_dataset, write_table
from dynacomp.plotting.polylines import join_segments, map_colours
from dynacomp.statistics.grouping import combine_codes, sum_by_code
from dynacomp.statistics.power import TARGET_POWER, compute_power, find_sample_size


def test_stored_summary_gives_the_same_tables(tmp_path):
    values = np.random.default_rng(0).normal(size=(400, 8)).cumsum(axis=0)
    states = np.repeat(["007", "", "NA", "007"], 100)
    recording = fit_recording_array("a", values, states, methods=["pca"], latent_dims=[2])
    summary = summarize_recording(recording._replace(row={}))
    write_dataset(convert_to_dataset(summary), tmp_path / "a.nc")
    stored = convert_to_summary(read_dataset(tmp_path / "a.nc"), recording.row)
    actual, expected = StudyTables([stored], "any"), analyse_study([recording], "any")
    actual.discard_fits()
    assert {*actual["ranking"]["state"]} == {"007", "NA"}
    for name in TABLE_NAMES:
        pd.testing.assert_frame_equal(actual[name], expected[name])


@pytest.mark.parametrize(("suffix", "separator"), [(".tsv", "\t"), (".csv", ",")])
@pytest.mark.parametrize("column_count", [1, 2])
def test_write_table_quotes_text_as_the_csv_module_reads_it(
    tmp_path, suffix, separator, column_count
):
    cells = ['a "b"', "c,d", "e\tf", "g\nh", "i\rj", ""]
    table = pd.DataFrame({"k,\tl": cells, "m": pd.Categorical(cells)}).iloc[:, :column_count]
    write_table(table, path := tmp_path / f"table{suffix}")
    with path.open(newline="") as file:
        assert [*csv.reader(file, delimiter=separator)] == [[*table], *table.to_numpy().tolist()]


def test_combine_codes_orders_rows_beyond_the_range_of_an_integer():
    columns = np.random.default_rng(0).choice([0, 2**20], size=(8, 300))
    order = np.argsort(combine_codes(columns, 300), kind="stable")
    np.testing.assert_equal(order, np.lexsort(columns[::-1]))


def test_sum_by_code_skips_nan():
    values = np.array([[1, np.nan], [2, 5], [4, np.nan]])
    sums, counts = sum_by_code(values, np.array([0, 2, 0]), 3)
    np.testing.assert_equal(sums, [[5, np.nan], [np.nan, np.nan], [2, 5]])
    assert counts.tolist() == [[2, 0], [0, 0], [1, 1]]


@pytest.mark.parametrize("is_paired", [True, False])
def test_sample_size_is_the_smallest_with_the_target_power(is_paired):
    for effect_size in np.geomspace(0.06, 2, 20):
        for alpha in (0.05, 1e-4):
            size = find_sample_size(effect_size, is_paired, alpha)
            powers = [
                compute_power(effect_size, count, is_paired, alpha)
                for count in ([size - 1, size] if np.isfinite(size) else [10_000, 10**6])
            ]
            assert powers[0] < TARGET_POWER <= powers[1]


def test_segments_break_at_gaps_and_colour_changes():
    points = np.arange(6)[:, None] * [1, 1]
    colours = map_colours([*"aaabb"], {"a": "red", "b": "blue"})
    lines, line_colours = join_segments(points, np.array([1, 0, 1, 1, 1], bool), colours)
    assert [line[:, 0].tolist() for line in lines] == [[0, 1], [2, 3], [3, 4, 5]]
    assert line_colours[:, 0].tolist() == [1, 1, 0]
