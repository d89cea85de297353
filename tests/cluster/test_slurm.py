"""A small study through the shipped profile, on a real Slurm with mock GPUs."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

from rendered_movies import correlate_with_truth, write_sharded_movie
from studies import SMALL_WORM, Study, copy_project

WITH_SLURM = Path(__file__).with_name("with-slurm")
RANKING = "results/small/tables/ranking.tsv"
FAILING_FLOCK_SOURCE = (
    "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }\n"
)
pytestmark = pytest.mark.skipif(
    "SLURM_PREFIX" not in os.environ,
    reason="needs root, and SLURM_PREFIX set to where tests/cluster/install-slurm put Slurm",
)


def run_on_slurm(study, accounting="no-accounting", background_script="true", target="", **env):
    """Run in the clone's directory. Return Slurm's record of each job, and Snakemake's stderr."""
    script = f"""({background_script}) &
        snakemake {target} --profile slurm --configfile config.yaml &&
        scontrol -o show job >jobs.txt"""
    result = subprocess.run(
        [WITH_SLURM, os.environ["SLURM_PREFIX"], accounting, "bash", "-c", script],
        cwd=study.directory,
        env=os.environ | env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    lines = (study.directory / "jobs.txt").read_text().splitlines()
    return [dict(re.findall(r"(\w+)=(\S+)", line)) for line in lines if line], result.stderr


def list_job_names(jobs):
    return sorted(job["Comment"].removeprefix("rule_") for job in jobs)


def select_rule_jobs(jobs, rule):
    return [job for job in jobs if job["Comment"].startswith(f"rule_{rule}_wildcards")]


def requests_gpu(job):
    return "TresPerJob" in job or "TresPerNode" in job


def create_study_in_clone(tmp_path, site=None, **options):
    clone = copy_project(tmp_path / "clone")
    if site:
        (clone / "config/site.yaml").write_text(yaml.safe_dump(site))
    return Study.create(clone, project=clone, **options)


@pytest.mark.parametrize(
    ("accounting", "site", "expected"),
    [
        (
            "no-accounting",
            {"cpu_partition": "cores", "gpu_partition": "cards"},
            {"Partition": "cards", "TresPerJob": "gres:gpu:1", "TimeLimit": "00:11:00"},
        ),
        (
            "accounting",
            {"gres": "gpu:1", "constraint": "fast", "qos": "quick", "max_minutes": 5},
            {"TresPerNode": "gres:gpu:1", "TresPerJob": None, "Features": "fast", "QOS": "quick"}
            | {"TimeLimit": "00:05:00"},
        ),
        ("no-accounting", {"gres": "gpu:v100-32:1"}, {"TresPerNode": "gres:gpu:v100-32:1"}),
    ],
)
def test_large_fit_job_requests_gpu_from_site_settings(tmp_path, accounting, site, expected):
    site |= {"account": "worms", "fit_cores": 2}
    study = create_study_in_clone(tmp_path, site, worm_count=1, device="auto")
    with (study.project / "workflow/dynacomp/reconstruction/cost.py").open("a") as source:
        source.write("MIN_GPU_CORE_SECONDS = 0  # every job is large\n")

    jobs, output = run_on_slurm(study, accounting, target=RANKING)

    assert list_job_names(jobs) == [
        "estimate_states_wildcards_worm0",
        "fit_recording_wildcards_worm0",
    ]
    [job] = select_rule_jobs(jobs, "estimate_states")  # `auto` fits the dynamics on the CPU
    assert not requests_gpu(job)
    assert job["Partition"] == site.get("cpu_partition", "general")
    assert (job["Account"], job["NumCPUs"], job["JobState"]) == ("worms", "1", "COMPLETED")
    [job] = select_rule_jobs(jobs, "fit_recording")
    assert {key: job.get(key) for key in expected} == expected
    assert (job["Account"], job["NumCPUs"], job["JobState"]) == ("worms", "2", "COMPLETED")
    assert re.search("Warning from fit_recording.*GPU", output)  # the mock GPU cannot compute


def test_small_fit_job_requests_no_gpu(tmp_path):
    site = {"cpu_partition": "cores", "gpu_partition": "cards"}
    study = create_study_in_clone(tmp_path, site, worm_count=1, device="auto")

    jobs, output = run_on_slurm(study, target="results/small/fits/worm0.nc")

    [job] = jobs
    assert (job["Partition"], job["JobState"]) == ("cores", "COMPLETED")
    assert not requests_gpu(job)
    assert "GPU" not in output


def test_default_site_runs_on_file_system_without_locks(tmp_path):
    """No GPU is asked for, and only the large recording is corrected on a node."""
    study = create_study_in_clone(tmp_path, worm_count=1, device="auto", methods=["pca"])
    worm = replace(SMALL_WORM, duration_s=1200, neuron_count=600)
    study.write_sheet([*study.read_sheet(), study.write_worm("large", worm)])
    (tmp_path / "nfs.c").write_text(FAILING_FLOCK_SOURCE)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "nfs.so", "nfs.c"], cwd=tmp_path, check=True)

    jobs, _ = run_on_slurm(study, LD_PRELOAD=str(tmp_path / "nfs.so"))

    assert list_job_names(jobs) == [
        "correct_wildcards_large",
        "estimate_states_wildcards_large",
        "fit_recording_wildcards_large",
        "fit_recording_wildcards_worm0",
    ]
    assert not any(map(requests_gpu, jobs))
    assert (study.results / "report.html").is_file()


def test_login_node_runs_at_most_local_cores_jobs(tmp_path):
    """Light corrections belong to a cluster rule, which Snakemake does not count as local."""
    study = create_study_in_clone(tmp_path, worm_count=4)
    monitor_script = "while sleep 0.1; do pgrep -fc 'scripts/[w]orker.py' >>workers.txt; done"
    targets = " ".join(f"results/small/traces/worm{index}.nc" for index in range(4))

    run_on_slurm(study, background_script=monitor_script, target=f"{targets} --local-cores 1")

    assert np.loadtxt(study.directory / "workers.txt").max() == 1


def test_preempted_and_forgotten_jobs_are_retried(tmp_path):
    study = create_study_in_clone(tmp_path, worm_count=1, methods=["pca"])
    fault_script = """
        wait_for_job() { until squeue -h -t R -p general | grep -q .; do sleep 0.1; done; }
        wait_for_job; srun -p urgent -c 8 true
        wait_for_job; scancel --signal=KILL --full -p general; scontrol shutdown slurmctld
        while ss -Hltn 'sport = :6817' | grep -q .; do sleep 0.1; done
        slurmctld -c -i -D &>/dev/null"""

    jobs, output = run_on_slurm(study, background_script=fault_script, target=RANKING)

    assert "was preempted" in output and "has forgotten" in output
    assert [job["JobState"] for job in jobs] == ["COMPLETED"]


def test_killed_job_is_retried_with_more_resources_and_resumes(tmp_path):
    slow_config = {
        "seeds": [0, 1, 2],
        "fit": {"steps": 2000},
        "windows": {"lengths_s": [15, 20, 25]},
    }
    study = create_study_in_clone(tmp_path, worm_count=1, **slow_config)
    local = study.copy(tmp_path / "local")
    kill_script = """
        until ls results/small/cache/*/*/latent_sde-*/*.nc &>/dev/null; do sleep 0.05; done
        scancel --signal=KILL --full $(squeue -h -o '%i %k' | awk '/fit_recording/ {print $1}')"""

    jobs, _ = run_on_slurm(study, background_script=kill_script, target=RANKING)

    killed_job, retried_job = select_rule_jobs(jobs, "fit_recording")
    assert killed_job["JobState"] != "COMPLETED" == retried_job["JobState"]
    minutes = [int(job["TimeLimit"].split(":")[1]) for job in (killed_job, retried_job)]
    memory = [int(job["MinMemoryNode"].removesuffix("M")) for job in (killed_job, retried_job)]
    assert (minutes[1], memory[1]) == (2 * minutes[0], 2 * memory[0])
    local.run_ranking()
    assert 0 < study.count_computed_fits()["worm0"] < local.count_computed_fits()["worm0"]
    assert study.read_tables() == local.read_tables()


def test_movie_is_read_in_shards_on_nodes(tmp_path):
    study = create_study_in_clone(tmp_path, worm_count=0)
    _, worm = write_sharded_movie(study)

    jobs, _ = run_on_slurm(study, target="movies")

    assert list_job_names(jobs) == [
        "find_nuclei_wildcards_a_1",
        "find_nuclei_wildcards_a_2",
        "survey_movie_wildcards_a",
        "track_nuclei_wildcards_a",
    ]
    assert {job["JobState"] for job in jobs} == {"COMPLETED"}
    assert {job["NumCPUs"] for job in select_rule_jobs(jobs, "find_nuclei")} == {"4"}
    assert (study.results / "figures/contact_sheets/a.png").is_file()
    traces = xr.load_dataset(study.results / "movies/a/traces.nc")
    assert np.median(correlate_with_truth(traces, worm.activity)) > 0.9
