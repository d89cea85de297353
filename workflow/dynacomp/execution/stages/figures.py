"""Draw the figures of a study's analysis."""

from pathlib import Path

from dynacomp.io.analysis_tables import read_analysis
from dynacomp.io.netcdf import write_frame
from dynacomp.plotting.registry import save_study_figures


def draw_figures(
    captions: dict[str, str], analysis: list[Path], figures: list[Path], index: Path
) -> None:
    """Draw the figures named in `captions`, and write their titles and captions to `index`."""
    write_frame(save_study_figures(read_analysis(analysis), captions, figures[0].parent), index)
