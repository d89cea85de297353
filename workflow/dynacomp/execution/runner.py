"""Run a job: call its stage function, then write its provenance sidecars and its manifest."""

import errno
import gc
import inspect
import json
import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from pydantic import validate_call
from threadpoolctl import threadpool_limits

from dynacomp.core.settings import collect_leaves
from dynacomp.errors import InputError
from dynacomp.execution.manifest import build_manifest, compute_checksums, write_manifest
from dynacomp.execution.resource_usage import record_resource_usage
from dynacomp.execution.stage_job import StageJob, resolve_stage_module
from dynacomp.io import provenance
from dynacomp.io.atomic_write import write_text
from dynacomp.io.code_digest import compute_code_digest

logger = logging.getLogger("dynacomp")

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_EXTRA_BY_MODULE = {"torch": "torch", "torchsde": "torch", "triton": "cuda"}
_REMEDY_BY_ERRNO = {
    errno.ENOSPC: "the disk is full, so free some space and run again",
    errno.EDQUOT: "free some space and run again",
    errno.EFBIG: "raise the file size limit (`ulimit -f`) and run again",
    errno.EROFS: "copy the study to a writable directory",
    errno.EACCES: "check the read and write permissions",
}


@dataclass(frozen=True)
class JobRequest:
    """What a worker process needs to run `job`."""

    job: StageJob
    threads: int
    log_path: str
    benchmark_path: str | None

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        fields = json.loads(content)
        return cls(job=StageJob(**fields.pop("job")), **fields)


def run_job(request: JobRequest) -> str | None:
    """Run `request.job` in this process. If it fails, return the cause and the remedy."""
    _limit_future_threads(request.threads)
    logging.raiseExceptions = False  # the log may be on a full disk
    logger.setLevel(logging.INFO)
    benchmark_path = request.benchmark_path
    try:
        logging.basicConfig(
            filename=request.log_path,
            encoding="utf-8",
            format="%(levelname)s: %(message)s",
            force=True,
        )
        start_cpu_s = time.process_time()
        with (
            threadpool_limits(request.threads),
            record_resource_usage(Path(benchmark_path)) if benchmark_path else nullcontext(),
        ):
            _call_stage(request.job, request.threads)
        logger.info("the job took %.3f CPU s", time.process_time() - start_cpu_s)
    except Exception as error:
        known_cause = _describe_known_error(error)
        cause = known_cause or (
            f"{error!r}; this is a fault in dynacomp, so please report it, with {request.log_path}"
        )
        logger.error("%s", cause, exc_info=not known_cause)
        return cause
    return None


def preload_stage(stage: str) -> None:
    """Import `stage` before any job needs it. If that fails, the job will report it."""
    _limit_future_threads(1)
    with suppress(Exception):
        _import_stage(stage)


def _limit_future_threads(thread_count: int) -> None:
    """Limit the libraries that are not loaded yet. `threadpool_limits` limits the others."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(thread_count)))


def _describe_known_error(error: Exception) -> str | None:
    """Return the cause and remedy of an `error` that the user can correct, and otherwise None."""
    if isinstance(error, OSError) and error.errno in _REMEDY_BY_ERRNO:
        return f"{error.filename}: {error.strerror}; {_REMEDY_BY_ERRNO[error.errno]}"
    if isinstance(error, ModuleNotFoundError) and error.name in _EXTRA_BY_MODULE:
        return (
            f"this needs {error.name}: run `make install` in a checkout, or else "
            f"`pip install 'dynacomp[{_EXTRA_BY_MODULE[error.name]}]'`"
        )
    if isinstance(error, MemoryError):
        return "there was not enough memory; run with fewer --cores, or on a larger machine"
    return str(error) if isinstance(error, InputError) else None


def _call_stage(job: StageJob, thread_count: int) -> None:
    """Call the stage function, whose annotations convert JSON values to paths and settings."""
    stage_function = _import_stage(job.stage)
    parameters = inspect.signature(stage_function).parameters
    arguments = dict(job.settings)
    if "threads" in parameters:
        arguments["threads"] = thread_count
    for name, paths in (job.inputs | job.outputs).items():
        is_list = str(parameters[name].annotation).startswith("list[")
        arguments[name] = paths if is_list else next(iter(paths), None)

    # Snakemake has deleted the previous outputs, but does not know of these files.
    for path in filter(None, [job.manifest_path, *job.sidecar_paths]):
        Path(path).unlink(missing_ok=True)

    @wraps(stage_function)
    def call_and_record(**typed_arguments: Any) -> None:
        data_paths = collect_leaves([typed_arguments[name] for name in job.settings], Path)
        # Checksum before the call, so that a file edited during it invalidates the manifest.
        manifest = build_manifest(job, sorted({str(path) for path in data_paths}))
        record = provenance.Provenance(
            settings={job.stage: job.settings},
            code={job.stage: job.code_digest},
            inputs=manifest.input_checksums,
            sources=dict(manifest.sources),
        )
        with provenance.track_provenance(record):
            stage_function(**typed_arguments)
        for sidecar_path in map(Path, job.sidecar_paths):
            if not sidecar_path.exists():
                write_text(sidecar_path, record.to_json())
        if job.manifest_path:
            manifest = replace(manifest, outputs=compute_checksums(job.written_paths))
            write_manifest(manifest, Path(job.manifest_path))

    validate_call(call_and_record)(**arguments)


def _import_stage(stage: str) -> Callable[..., None]:
    module_name = resolve_stage_module(stage)
    if module_name not in sys.modules:
        compute_code_digest(module_name)  # caches the digests of the code as it is imported
        gc.disable()  # imports allocate many objects and produce no garbage
        import_module(module_name)
        gc.freeze()
    gc.enable()
    return getattr(sys.modules[module_name], stage.rpartition(".")[2])
