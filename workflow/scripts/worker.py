"""Run local jobs one after another, so that the libraries are imported only once.

Each request is a line of JSON on the standard input. The reply, written to the file descriptor
`argv[1]`, is a line of JSON too: the cause of the failure, or null. The other arguments are stages
to import while the first request has not arrived.
"""

import gc
import json
import os
import select
import sys
import time
from contextlib import suppress
from pathlib import Path

MIN_RELEASE_CPU_S = 1  # a shorter job has used little memory, and a collection would slow it down

if __name__ == "__main__":
    gc.disable()  # until a stage is imported
    sys.path.insert(0, str(Path(__file__).parents[1]))  # the library beside these rules
    with suppress(KeyboardInterrupt, BrokenPipeError):
        from dynacomp.execution.resource_usage import release_memory
        from dynacomp.execution.runner import JobRequest, preload_stage, run_job

        for stage in sys.argv[2:]:
            if not select.select([sys.stdin], [], [], 0)[0]:
                preload_stage(stage)
        for line in sys.stdin.buffer:
            start_cpu_s = time.process_time()
            failure_cause = run_job(JobRequest.from_json(line))
            if time.process_time() - start_cpu_s > MIN_RELEASE_CPU_S:
                release_memory()
            os.write(int(sys.argv[1]), f"{json.dumps(failure_cause)}\n".encode())
    gc.freeze()  # skips the garbage collection at exit
