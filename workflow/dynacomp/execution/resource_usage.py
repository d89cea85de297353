"""A worker's memory, and benchmark files.

Snakemake's `benchmark:` would measure its own process and every worker.
"""

import ctypes
import gc
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import psutil

from dynacomp.io.atomic_write import write_text

_BYTES_PER_MB = 2**20
_BYTES_PER_BLOCK = 512
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def release_memory() -> None:
    """Return freed memory to the system, so that it does not add to the peak of later work."""
    gc.collect()
    with suppress(AttributeError):  # only glibc has this function, and needs it
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def record_resource_usage(path: Path) -> Iterator[None]:
    """Write the time and memory that the block uses to `path`, in Snakemake's benchmark format.

    `max_rss` is the peak of the whole process. The other memory columns are sampled at the end.
    """
    start_s, start_cpu_s = time.monotonic(), time.process_time()
    start_usage = resource.getrusage(resource.RUSAGE_SELF)
    yield
    elapsed_s, cpu_s = time.monotonic() - start_s, time.process_time() - start_cpu_s
    usage = resource.getrusage(resource.RUSAGE_SELF)
    try:
        memory = psutil.Process().memory_full_info()._asdict()
    except psutil.Error:
        memory = {}
    byte_counts = {
        "max_rss": usage.ru_maxrss * _MAXRSS_UNIT_BYTES,
        **{
            f"max_{memory_metric}": memory.get(memory_metric)
            for memory_metric in ("vms", "uss", "pss")
        },
        "io_in": (usage.ru_inblock - start_usage.ru_inblock) * _BYTES_PER_BLOCK,
        "io_out": (usage.ru_oublock - start_usage.ru_oublock) * _BYTES_PER_BLOCK,
    }
    row = {"s": f"{elapsed_s:.4f}", "h:m:s": str(timedelta(seconds=int(elapsed_s)))}
    for column, byte_count in byte_counts.items():
        row[column] = "NA" if byte_count is None else f"{byte_count / _BYTES_PER_MB:.2f}"
    row |= {"mean_load": f"{100 * cpu_s / elapsed_s:.2f}", "cpu_time": f"{cpu_s:.2f}"}
    write_text(path, "\t".join(row) + "\n" + "\t".join(row.values()) + "\n")
