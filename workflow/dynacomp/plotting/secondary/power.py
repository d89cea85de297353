"""The figure of the sample size that each observed difference requires."""

import numpy as np

from dynacomp.core.labels import select_main_scores
from dynacomp.core.tables import CONTRAST_KEYS, Analysis
from dynacomp.plotting import estimates, marks, style
from dynacomp.plotting.page import Page
from dynacomp.plotting.ticks import set_ticks

MAX_SAMPLE_SIZE = 1000  # a larger number is an arrow at the edge


def plot_power(analysis: Analysis) -> style.Plot:
    if analysis["power"].empty:
        raise style.NoDataError("no difference was tested over animals")
    table = estimates.add_label_column(
        analysis["power"], CONTRAST_KEYS, marks.format_contrast_label
    )
    scores = select_main_scores(table["measure"])
    table = table[table["measure"].isin([score.name for score in scores])]
    min_sample_sizes = table.groupby("label", sort=False)["n_animals_needed"].min()
    labels = [
        *min_sample_sizes.index[min_sample_sizes.rank(method="first") <= estimates.MAX_CONTRASTS]
    ]
    width = style.PAGE_IN if len(scores) > 1 else style.COLUMN_IN
    page, y = Page(width, analysis["recordings"]["simulated"].any()), np.arange(len(labels))
    panels = estimates.add_labelled_row(page, labels, len(scores), 0.27, above=0.34)
    for axes, score in zip(panels, scores, strict=True):
        rows = table[table["measure"] == score.name].set_index("label").reindex(labels)
        sample_sizes, conservative_sizes = (
            rows[f"n_animals_needed{suffix}"].clip(upper=MAX_SAMPLE_SIZE)
            for suffix in ("", "_cautious")
        )
        axes.hlines(y, sample_sizes, conservative_sizes, color=style.GREY, lw=0.8)
        axes.plot(sample_sizes.where(sample_sizes < MAX_SAMPLE_SIZE), y, "o", color=style.BLACK)
        axes.plot(
            conservative_sizes.where(conservative_sizes == MAX_SAMPLE_SIZE),
            y,
            ">",
            color=style.GREY,
        )
        style.set_log_scale(axes, "x")
        axes.set(xlim=(2, 1.4 * MAX_SAMPLE_SIZE), xlabel="Sample size needed")
        set_ticks(axes.xaxis, [3, 10, 100, 1000])
        axes.minorticks_off()
        page.register_panel(axes, rows.dropna(subset="measure").reset_index(), score.label)
    truncation_note = (
        f"Of {len(min_sample_sizes)} comparisons, the {len(labels)} that need the fewest are shown."
    )
    return page.build_plot([truncation_note] if len(min_sample_sizes) > len(labels) else [])
