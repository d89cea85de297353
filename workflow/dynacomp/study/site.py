"""Settings of the machines that a study runs on. None of them changes a result."""

import shutil

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt

from dynacomp.core.settings import Settings


class Site(Settings):
    """A Slurm cluster."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    account: str | None = Field(None, description="The account that jobs are charged to.")
    qos: str | None = Field(None, description="The quality of service of every job.")
    max_minutes: PositiveInt | None = Field(None, description="The longest time a job may ask for.")
    cpu_partition: str | None = Field(None, description="Where jobs without a GPU go.")
    gpu_partition: str | None = Field(None, description="Where jobs with a GPU go.")
    gres: str | None = Field(
        None, description="How to ask for a GPU, such as `gpu:a100:1`, in place of `--gpus=1`."
    )
    constraint: str | None = Field(None, description="Features that a GPU job's node must have.")
    gpu_qos: str | None = Field(None, description="The quality of service of jobs with a GPU.")
    fit_cores: PositiveInt = Field(4, description="The cores that a fit job asks for.")
    movie_job_gb: PositiveFloat = Field(
        50, description="The gigabytes of a movie that one job reads."
    )

    @property
    def has_gpus(self) -> bool:
        """Whether any setting says how to request a GPU."""
        return any([self.gpu_partition, self.gres, self.constraint, self.gpu_qos])

    def get_slurm_resources(self, gpu_count: int) -> dict[str, str]:
        """Return the resources that select the nodes of a job with `gpu_count` GPUs."""
        resources = {
            "slurm_account": self.account,
            "slurm_partition": self.gpu_partition if gpu_count else self.cpu_partition,
            "qos": (self.gpu_qos or self.qos) if gpu_count else self.qos,
        }
        if gpu_count:
            # Snakemake's Slurm plugin rejects a hyphen in `gres`, as in `gpu:v100-32:1`.
            gres_name = "verbatim_gres" if "-" in (self.gres or "") else "gres"
            resources |= {gres_name: self.gres, "constraint": self.constraint}
        return {name: value for name, value in resources.items() if value}

    def limit_runtime(self, minutes: int) -> int:
        """Cap `minutes` at `max_minutes`: a job over its partition's limit would never start."""
        return min(minutes, self.max_minutes or minutes)


def has_gpu() -> bool:
    """Return whether this machine has an NVIDIA driver."""
    return shutil.which("nvidia-smi") is not None


def compute_local_fit_threads(core_count: int, job_count: int, uses_gpu: bool) -> int:
    """Return the threads of each of `job_count` local fit jobs.

    A GPU job takes all cores, so that it runs alone. CPU jobs run in at least two rounds, which
    keeps all cores busy when the recordings differ in size.
    """
    if uses_gpu:
        return core_count
    return core_count // max(1, min(core_count, job_count // 2))
