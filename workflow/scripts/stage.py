"""Run one job in a conda environment or container. `argv[1]` is the file of its JSON request."""

import gc
import sys
from pathlib import Path

if __name__ == "__main__":
    gc.disable()  # until a stage is imported
    sys.path.insert(0, str(Path(__file__).parents[1]))  # the library beside these rules

    from dynacomp.execution.runner import JobRequest, run_job

    failure_cause = run_job(JobRequest.from_json(Path(sys.argv[1]).read_bytes()))
    gc.freeze()  # skips the garbage collection at exit
    sys.exit(failure_cause)
