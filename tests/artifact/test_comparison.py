import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynacomp import InputError
from dynacomp.study.artifact.comparison import compare_results

TABLE_TEXT = """\
recording\tmeasure\trank\tmean\tobserved
worm-101\tmse\t200\t0.008\tp = 0.012
007\tmse\t2\t1e-07\t
NA\trate\t1\t7.5\thigher in 6 of 7
NA\trate\t1\t\t
"""


def compare_table_texts(directory, rerun_text, tolerance=0.01, deposited_text=TABLE_TEXT):
    for name, content in {"deposited": deposited_text, "rerun": rerun_text}.items():
        (directory / name / "tables").mkdir(parents=True, exist_ok=True)
        (directory / name / "tables/t.tsv").write_text(content)
    (comparison,) = compare_results(directory / "deposited", directory / "rerun", tolerance)
    return comparison


@pytest.mark.parametrize(
    ("old_value", "new_value", "expected_status"),
    [
        ("\n", "\r\n", "identical"),
        ("0.008", "0.00801", "close"),
        ("1e-07", "-1e-07", "close"),
        ("0.012", "0.013", "close"),
        ("0.008", "0.009", "differs"),  # The larger rates are another measure, so set no scale.
        ("0.012", "0.021", "differs"),
        ("200", "201", "differs"),
        ("worm-101", "worm-102", "differs"),
        ("007", "7", "differs"),
        ("6 of 7", "5 of 7", "differs"),
        ("7.5", "", "differs"),
        ("7.5", "inf", "differs"),
        ("1\t\t", "1\t0.0\t", "differs"),
        ("NA\trate\t1\t\t\n", "", "differs"),
        ("observed", "seen", "differs"),
    ],
)
def test_compare_results_classifies_cell_changes(tmp_path, old_value, new_value, expected_status):
    assert (
        compare_table_texts(tmp_path, TABLE_TEXT.replace(old_value, new_value)).status
        == expected_status
    )
    strict_status = compare_table_texts(
        tmp_path, TABLE_TEXT.replace(old_value, new_value), tolerance=0
    ).status
    assert strict_status == ("identical" if expected_status == "identical" else "differs")


@given(
    st.floats(-0.5, 0.5).filter(
        lambda relative_change: (
            abs(relative_change) > 1e-9 and abs(abs(relative_change) - 0.01) > 1e-9
        )
    )
)
def test_compare_results_applies_relative_tolerance(tmp_path_factory, relative_change):
    comparison = compare_table_texts(
        tmp_path_factory.mktemp("t"), TABLE_TEXT.replace("7.5", repr(7.5 * (1 + relative_change)))
    )
    assert comparison.status == ("close" if abs(relative_change) < 0.01 else "differs")
    assert comparison.status == "close" or "line 4, mean" in comparison.detail


@pytest.mark.parametrize(
    ("cells", "expected_status"),
    [("1.0\t2.1", "close"), ("1.0\t2.3", "differs"), ("1.05\t2.0", "differs")],
)
def test_compare_results_widens_tolerance_only_for_single_fit_rate(
    tmp_path, cells, expected_status
):
    prefix = "seed\tmse\trate_bits_per_s\n0\t"
    assert (
        compare_table_texts(tmp_path, prefix + cells, deposited_text=f"{prefix}1.0\t2.0").status
        == expected_status
    )


@pytest.mark.parametrize(
    ("old_value", "new_value", "expected_status"),
    [("0.00043", "2e-05", "differs"), ("0.00043", "0.00044", "close"), ("1e-30", "0.0", "differs")],
)
def test_compare_results_compares_p_values_on_log_scale(
    tmp_path, old_value, new_value, expected_status
):
    prefix = "p_holm\n0.9\n0.8\n"
    assert (
        compare_table_texts(tmp_path, prefix + new_value, deposited_text=prefix + old_value).status
        == expected_status
    )


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_status"),
    [
        ("reverse &gt; pause", "pause &gt; reverse", "differs"),
        ("0.012", "0.013", "close"),
        ("0.012", "0.0012", "differs"),
        ("/home/a", "data", "identical"),
        ("Holm", "Sidak", "differs"),
    ],
)
def test_compare_results_ignores_report_provenance(tmp_path, old_text, new_text, expected_status):
    report_html = """<p>reverse &gt; pause (p = 0.012)</p>
        <h2 id="provenance">Provenance</h2><p>/home/a</p><h2 id="methods">Holm</h2>"""
    compare_table_texts(tmp_path, TABLE_TEXT)
    (tmp_path / "deposited/report.html").write_text(report_html)
    (tmp_path / "rerun/report.html").write_text(report_html.replace(old_text, new_text))
    assert (
        compare_results(tmp_path / "deposited", tmp_path / "rerun", 0.01)[-1].status
        == expected_status
    )


def test_compare_results_reports_missing_figure_and_rejects_same_directory(tmp_path):
    compare_table_texts(tmp_path, TABLE_TEXT)
    (tmp_path / "deposited/figures").mkdir()
    (tmp_path / "deposited/figures/f.tsv").write_text(TABLE_TEXT)
    comparisons = compare_results(tmp_path / "deposited", tmp_path / "rerun", 1)
    assert [comparison.status for comparison in comparisons] == ["differs", "identical"]
    with pytest.raises(InputError, match="same directory"):
        compare_results(tmp_path / "rerun", tmp_path / "rerun", 1)
