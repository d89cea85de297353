import shutil
import subprocess

import pytest

from studies import PROJECT, Study

IMPORT_ALL_SCRIPT = """
import importlib, pkgutil, sys
sys.path.insert(0, sys.argv[1])
import dynacomp
for module in pkgutil.walk_packages(dynacomp.__path__, "dynacomp."):
    try:
        importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        is_snakemake = error.name.startswith("snakemake")  # only its main process needs these
        assert is_snakemake or error.name in ("torch", "triton"), error
"""


@pytest.mark.skipif(not shutil.which("conda"), reason="needs conda on the PATH")
def test_study_runs_in_conda_environment(tmp_path):
    study = Study.create(tmp_path / "conda")
    local = study.copy(tmp_path / "local")
    assert "Activating conda environment" in study.run_snakemake("--sdm", "conda", "-p")
    local.run_ranking()
    expected = local.read_table("windows")["mse"].to_numpy()
    assert study.read_table("windows")["mse"].to_numpy() == pytest.approx(expected, rel=1e-3)

    # The study imports only some modules, so check that the environment can import them all.
    (python,) = study.directory.glob(".snakemake/conda/*/bin/python")
    subprocess.run([python, "-I", "-c", IMPORT_ALL_SCRIPT, PROJECT / "workflow"], check=True)
