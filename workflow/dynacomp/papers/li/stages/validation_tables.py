"""Stage that combines the fits to simulated runs, and writes their summaries and claims."""

import logging
from pathlib import Path

from dynacomp.io.netcdf import read_frame, write_frame, write_table
from dynacomp.papers.claims import build_claims_table
from dynacomp.papers.li.validation_claims import build_table_s1, evaluate_validation_claims
from dynacomp.papers.li.validation_fits import (
    build_pareto_tables,
    combine_shards,
    compute_group_means,
)

logger = logging.getLogger(__name__)


def write_validation_tables(
    shards: list[Path],
    target_mse: dict[str, list[float]],
    combined: Path,
    fits: Path,
    means: Path,
    pareto: list[Path],
    claims: Path,
    methods: Path,
) -> None:
    """Write the tables of the fits in `shards`. `target_mse` is keyed by simulated system."""
    fit_table = combine_shards(map(read_frame, shards))
    is_flagged = ~fit_table["sweep"] & (fit_table["status"] != "ok")
    flagged_counts = fit_table[is_flagged].value_counts(["system", "method", "status"])
    for (system, method, status), fit_count in flagged_counts.items():
        logger.warning(
            "excluded %d %s fits to %s with status %s", fit_count, method, system, status
        )
    write_frame(fit_table, combined)
    write_table(fit_table, fits)
    write_table(compute_group_means(fit_table), means)
    for table, path in zip(build_pareto_tables(fit_table, target_mse), pareto, strict=True):
        write_table(table, path)
    write_table(build_claims_table(evaluate_validation_claims(fit_table)), claims)
    write_table(build_table_s1(fit_table), methods)
