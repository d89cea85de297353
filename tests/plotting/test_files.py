"""Figure files, and labels in any script."""

import warnings
from io import BytesIO
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from analyses import analyse_arrays
from dynacomp.plotting import fonts, marks, style
from dynacomp.plotting.estimates import add_label_column, add_labelled_row
from dynacomp.plotting.files import remove_figures, save_plots
from dynacomp.plotting.page import Page
from dynacomp.plotting.registry import save_study_figures
from dynacomp.reporting import page as report_page

STATE_NAMES = [
    "前进",
    "회전",
    "движение",
    "نوم عميق",
    "नींद",
    "$x^{",
    *(f"syllable {n}" for n in range(24)),
]


def plot_thirty_states():
    page = Page(style.COLUMN_IN, simulated=True)
    [axes] = add_labelled_row(page, [*map(marks.shorten_label, STATE_NAMES)], 1, 0.22)
    page.register_panel(axes, pd.DataFrame({"state": STATE_NAMES}))
    return page.build_plot(["A note."])


def test_add_labelled_row_fits_thirty_labels_in_any_script(tmp_path):
    with warnings.catch_warnings(), style.use_style():
        warnings.simplefilter("error")  # matplotlib warns of each character that it cannot draw
        plot = plot_thirty_states()
        save_plots(tmp_path, {"f": lambda: plot}, {"f": "Title.\nText."}, dpi=72)
    labels = plot.figure.axes[0].get_yticklabels()
    label_positions = pd.Series([label.get_window_extent().y0 for label in labels])
    assert min(label.get_fontsize() for label in labels) >= 6
    assert (
        label_positions.diff().max() < -5
        and min(label.get_window_extent().x0 for label in labels) >= 0
    )
    assert (tmp_path / "f.txt").read_text() == "Title.\nText. A note.\n"


def test_shorten_label_transliterates_missing_glyphs(monkeypatch):
    monkeypatch.setattr(fonts, "_has_glyph", str.isascii)
    assert marks.shorten_label("前进 2") == "QianJin 2"


def test_savefig_draws_glyphs_from_fallback_font(monkeypatch, request, caplog):
    char = "\N{MATHEMATICAL BOLD CAPITAL A}"  # in matplotlib's STIX fonts, but not in DejaVu Sans
    monkeypatch.setattr(fonts, "FALLBACK_FAMILIES", ("No Such Font", "STIXGeneral"))
    for function in (fonts.get_font_families, fonts._has_glyph):
        function.cache_clear()
        request.addfinalizer(function.cache_clear)
    assert fonts.get_font_families()[1:] == ["DejaVu Sans", "STIXGeneral"]
    assert marks.shorten_label(char) == char
    with warnings.catch_warnings(action="error"), style.use_style():
        figure = style.create_figure(1, 1)
        figure.text(0.5, 0.5, char)
        figure.text(0.5, 0.2, "a", weight="light")  # a weight that none of the fonts has
        figure.savefig(BytesIO(), format="pdf")
    assert not [record for record in caplog.records if "findfont" in record.message]


def test_add_label_column_disambiguates_shortened_labels():
    table = pd.DataFrame(
        {"state": ["a" * 20 + middle_character + "z" * 20 for middle_character in "121"]}
    )
    labels = add_label_column(table, ["state"], lambda row: marks.shorten_label(row.state))["label"]
    assert labels[0] == labels[2] != labels[1]


def test_remove_figures_keeps_files_without_provenance(tmp_path):
    def raise_no_data():
        raise style.NoDataError("the study has no such thing")

    index = save_plots(tmp_path, {"old": raise_no_data}, dpi=30)
    assert index["lacking"].tolist() == ["the study has no such thing"]
    (tmp_path / "old.txt").write_text("my notes")
    (tmp_path / "mine.png").write_text("my figure")
    remove_figures(tmp_path, ["old", "mine"])
    assert {path.name for path in tmp_path.glob("*.*")} == {"old.txt", "mine.png"}


def test_save_study_figures_uses_subject_noun_and_keeps_names(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 240, 4)).cumsum(axis=1)
    states = np.repeat(["animal seen", "rest"], 120)
    analysis = analyse_arrays([(x, states) for x in values], methods=["pca"], latent_dims=[2])
    save_study_figures(analysis, {"measures": "Title.\nA dot is an animal."}, tmp_path)
    caption = (tmp_path / "measures.txt").read_text()
    assert caption.startswith("Title.\nA dot is a subject. Subjects in each state")
    notes = " ".join(pd.read_csv(tmp_path / "measures.tsv", sep="\t")["note"].dropna())
    assert "subject" in notes
    assert "subject seen" not in caption + notes
    assert "animal" not in (caption + notes).replace("animal seen", "")


def test_embed_recording_figures_links_those_over_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "MAX_EMBEDDED_RECORDINGS", 1)
    directory = tmp_path / "figures/quality"
    directory.mkdir(parents=True)
    Image.new("RGB", (300, 9)).save(path := directory / "é.png", dpi=(150, 150))
    path.with_suffix(".txt").write_text("Title.\nText.")
    embedded, linked = report_page.embed_recording_figures([(path, "a"), (path, "b")])
    assert embedded.data_url.startswith("data:image/png")
    assert linked == ("b", "Text.", "figures/quality/%C3%A9.png", embedded.width)


def test_long_contrast_labels_keep_the_words_that_differ():
    row = SimpleNamespace(
        state_a="fictive dorsal turn", state_b="fictive ventral turn", group="", group_b=""
    )
    assert marks.format_contrast_label(row) == f"dorsal turn {marks.MINUS} ventral turn\n(fictive)"


@pytest.mark.parametrize("limit", [0.0025, 0.3, 25, 30_000])
def test_tick_labels_of_narrow_panel_do_not_overlap(limit):
    with style.use_style():
        page = Page(style.PAGE_IN, simulated=False)
        axes = page.add_row(7, 1, left=1.8, gap=0.22)[0]
        axes.set_xlim(-limit, limit)
        page.figure.draw_without_rendering()
        labels = [x for x in axes.get_xticklabels() if abs(x.get_position()[0]) <= limit]
        boxes = [label.get_window_extent() for label in labels]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
