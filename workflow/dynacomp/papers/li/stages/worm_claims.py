"""Stage that evaluates the claims about worms, and tests the robustness variants."""

from pathlib import Path

from dynacomp.io.analysis_tables import read_analysis
from dynacomp.io.netcdf import write_frame, write_table
from dynacomp.papers.claims import build_claims_table
from dynacomp.papers.li.variants import run_arm_tests
from dynacomp.papers.li.worm_claims import evaluate_worm_claims


def write_worm_claims(analysis: list[Path], claims: Path, claims_tsv: Path, tests: Path) -> None:
    """Write the claims to `claims` (NetCDF) and `claims_tsv`, and the arms' tests to `tests`."""
    study_analysis = read_analysis(analysis)
    claims_table = build_claims_table(
        evaluate_worm_claims(
            study_analysis["windows"],
            study_analysis["variants"],
            study_analysis.primary_analysis["window_s"],
            study_analysis.primary_analysis["latent_dim"],
        )
    )
    write_frame(claims_table, claims)
    write_table(claims_table, claims_tsv)
    write_frame(run_arm_tests(study_analysis), tests)
