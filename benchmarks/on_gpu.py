"""Run the GPU tests and then the benchmark, from a checkout that need not be installed.

Neither imports Snakemake or netCDF4. docs/gpu.md lists the packages that they do need.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMMANDS = (
    ("-m", "pytest", "tests/gpu", "--confcutdir=tests/gpu"),
    ("benchmarks/grid.py", "--device", "cuda"),
    ("benchmarks/speed.py", "--device", "cuda"),
)


def main() -> None:
    sys.path.insert(0, library_path := str(ROOT / "workflow"))
    from dynacomp.reconstruction.engine.cuda.availability import find_unavailability_reason

    if reason := find_unavailability_reason():
        sys.exit(f"This needs a GPU, but {reason}. `pytest tests/gpu` runs without one.")
    python_path = os.pathsep.join(filter(None, [library_path, os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": python_path, "TRITON_INTERPRET": "0"}
    for command in COMMANDS:
        if exit_code := subprocess.call([sys.executable, *command], cwd=ROOT, env=environment):
            sys.exit(exit_code)


if __name__ == "__main__":
    main()
