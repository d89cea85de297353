# The study's settings and sheet, and what every stage rule shares.
import sys
from functools import cache
from pathlib import Path

WORKFLOW_DIRECTORY = Path(workflow.current_basedir).parent
sys.path.insert(0, str(WORKFLOW_DIRECTORY))

from dynacomp.core.settings import load_settings
from dynacomp.core.sheet import BehaviourColumns, IdentityColumns, TraceColumns
from dynacomp.errors import InputError, prefix_errors
from dynacomp.execution.config_strings import (
    find_study_name,
    read_config_strings,
    restore_config_strings,
)
from dynacomp.execution.planner import UsageError
from dynacomp.execution.run_monitor import RunMonitor, abort_on_invalid_config
from dynacomp.execution.snakemake_adapter import SnakemakeAdapter
from dynacomp.io.sheet import read_sheet
from dynacomp.papers.config import StudyConfig
from dynacomp.study.config import read_yaml
from dynacomp.study.locations import DEMO_DIRECTORY, DOWNLOAD_DIRECTORY, UNPACK_DIRECTORY, Locations
from dynacomp.io.slugs import make_slug
from dynacomp.study.preflight import check_rows
from dynacomp.study.site import Site
from dynacomp_slurm.registration import register_executor
from snakemake_logger_plugin_dynacomp import replace_console_handler

ADAPTER = SnakemakeAdapter(workflow)
DEFAULT_CONFIG_PATH = Path("config/config.yaml")

config_paths = [Path(path) for path in ADAPTER.command_line_config_paths or [DEFAULT_CONFIG_PATH]]
yaml_paths = [path for path in config_paths if path.suffix != ".json" and path.exists()]
try:
    # Snakemake's own reader reports no line number, and ignores the first of two equal keys.
    yaml_values = [read_yaml(path) for path in yaml_paths]
except InputError as error:
    study_names = [str(config.get("study", "")), *map(find_study_name, reversed(yaml_paths))]
    abort_on_invalid_config(ADAPTER, next(filter(None, study_names), StudyConfig().study), error)

if not ADAPTER.command_line_config_paths and any(yaml_values):

    configfile: str(DEFAULT_CONFIG_PATH)


config_values = restore_config_strings(config, yaml_values, ADAPTER.config_arguments)
try:
    CONFIG = load_settings(
        StudyConfig, config_values, ", ".join(ADAPTER.config_paths) or "--config"
    )
    LOCATIONS = Locations(CONFIG, WORKFLOW_DIRECTORY.parent)
    site_path = LOCATIONS.find_file(Path("config/site.yaml"))
    SITE = load_settings(Site, read_yaml(site_path), site_path)
except InputError as error:
    abort_on_invalid_config(ADAPTER, str(config_values.get("study", StudyConfig().study)), error)

RESULTS = f"results/{CONFIG.study}"
LOGS = f"{RESULTS}/logs"
BENCHMARKS = f"{RESULTS}/benchmarks"
CPU_ENVIRONMENT = str(WORKFLOW_DIRECTORY.parent / "envs/cpu.yaml")
TORCH_ENVIRONMENT = str(WORKFLOW_DIRECTORY.parent / "envs/cuda.yaml")
# For the jobs up to `analyse`, which uses one core. The remaining jobs then fill the other cores:
# the longest figures first, and the explorer last, beside the report.
EARLY_PRIORITY, LONG_FIGURE_PRIORITY, FIGURE_PRIORITY = 3, 2, 1
RECORDING_RESULTS = []  # files, or input functions that return them

if ADAPTER.is_main_process:
    register_executor()
    replace_console_handler(logger, ADAPTER.output_settings)

MONITOR = RunMonitor(ADAPTER, Path(RESULTS), LOCATIONS)
RERUN_TRIGGER = MONITOR.planner
run_stage = MONITOR.dispatcher.run_stage
for config_path in {*config_paths, *map(Path, ADAPTER.config_paths)}:
    MONITOR.verifier.watch_file(config_path, read_config_strings)


onsuccess:
    MONITOR.verify_results()


wildcard_constraints:
    recording=r"[\w.-]+",


def find_sheet():
    return LOCATIONS.find_file(CONFIG.recordings)


def read_sorted_rows(sheet_path):
    rows = read_sheet(sheet_path, LOCATIONS.locate, CONFIG.system, CONFIG.factors)
    return sorted(rows, key=lambda row: row.recording)


@cache
def get_rows():
    """Return the sheet's rows by slug. Call this only in functions: `validation` needs no sheet."""
    with MONITOR.abort_on_input_error():
        rows = MONITOR.verifier.watch_file(find_sheet(), read_sorted_rows)
        if ADAPTER.is_main_process:
            lengths_s = CONFIG.windows.lengths_s
            check_rows(find_sheet(), rows, CONFIG.units, LOCATIONS.rule_outputs, lengths_s)
    rows_by_slug = {make_slug(row.recording): row for row in rows}
    MONITOR.verifier.recording_slugs = set(rows_by_slug)
    return rows_by_slug


def get_row(wildcards):
    if wildcards.recording not in get_rows():
        raise UsageError(
            f"{find_sheet()} has no recording {wildcards.recording!r}; check the target"
        )
    return get_rows()[wildcards.recording]


def expand_recordings(pattern):
    """Return an input function that expands `pattern` over all recordings."""
    return lambda wildcards: expand(pattern, recording=list(get_rows()))


def list_figure_files(*names):
    pattern = f"{RESULTS}/figures/{{name}}.{{extension}}"
    return expand(pattern, name=names, extension=["pdf", "png", "tsv"])
