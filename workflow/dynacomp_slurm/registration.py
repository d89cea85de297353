"""Register the executor under the name `slurm`: the only change to Snakemake's own behaviour.

Snakemake derives a plugin's options from its name. Under a name of its own, the executor would
silently ignore the `slurm-*` options of users' profiles, and `executor: slurm` would bypass it.
Snakemake has no documented way to replace a plugin, so `pyproject.toml` allows only the versions
that this was tested with: Snakemake 9.27 and snakemake-executor-plugin-slurm 2.8.
"""

import warnings

from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

import dynacomp_slurm


def register_executor() -> None:
    """Make `--executor slurm` use `dynacomp_slurm.Executor` in this process."""
    registry = ExecutorPluginRegistry()
    registry.register_plugin("snakemake_executor_plugin_slurm", dynacomp_slurm)
    if registry.get_plugin("slurm").executor is not dynacomp_slurm.Executor:
        warnings.warn(
            "this Snakemake version keeps its own Slurm executor, which waits indefinitely for "
            "preempted jobs; install the version that dynacomp requires",
            stacklevel=1,
        )
