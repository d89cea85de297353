"""The stage that writes every analysis table."""

import logging
from pathlib import Path
from typing import Any

from dynacomp.analysis.samples import MIN_WINDOWS
from dynacomp.analysis.study_analysis import StudyTables
from dynacomp.analysis.summary_datasets import convert_to_summary
from dynacomp.core.systems import System
from dynacomp.execution.resource_usage import release_memory
from dynacomp.io import provenance
from dynacomp.io.analysis_tables import write_analysis_table
from dynacomp.io.netcdf import read_dataset, write_table
from dynacomp.statistics.circular_shift import SHIFT_SEED

logger = logging.getLogger(__name__)


def run_analysis(
    system: System,
    rows: list[dict[str, Any]],
    summaries: list[Path],
    analysis: list[Path],
    tables: list[Path],
) -> None:
    """Write the NetCDF files `analysis` and the TSV files `tables`.

    `rows` and `summaries` have one entry per recording, in the same order.
    """
    provenance.get_provenance().seeds.add(SHIFT_SEED)
    recordings = map(convert_to_summary, map(read_dataset, summaries), rows, strict=True)
    study, tsv_paths = StudyTables([*recordings], system), {path.stem: path for path in tables}
    study.discard_fits()
    release_memory()
    _log_warnings(study)
    for path in analysis:
        table = study.build_table(path.stem)
        write_analysis_table(table, path)
        if path.stem in tsv_paths:
            write_table(table, tsv_paths[path.stem])


def _log_warnings(study: StudyTables) -> None:
    windows = study.windows
    if flagged_count := (windows["status"] != "ok").sum():
        logger.warning("%d of %d fits are flagged; see left_out.tsv", flagged_count, len(windows))
    if unranked := sorted({*windows["state"].unique()} - {*study["ranking"]["state"], ""}):
        logger.warning("not ranked, as no animal has %d usable windows: %s", MIN_WINDOWS, unranked)
    for confounds in study["tests"].query("confounded")["confounded_by"][:1]:
        logger.warning("some comparisons in tests.tsv are confounded: %s", confounds)
