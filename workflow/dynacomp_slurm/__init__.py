"""A subclass of Snakemake's Slurm executor plugin, for what real clusters need beyond it."""

from snakemake_executor_plugin_slurm import ExecutorSettings, common_settings

from dynacomp_slurm.executor import Executor

__all__ = ["Executor", "ExecutorSettings", "common_settings"]
