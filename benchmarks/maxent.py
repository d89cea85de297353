"""Time pairwise models of the salamander retina on one core, including pattern counting.

    python benchmarks/maxent.py bint_fishmovie32_100.mat [--coniii PYTHON]

PYTHON is an interpreter that has `coniii==2.4.3` and `scipy<1.12`. First generate ConIII's
ten-cell equations with `python enumerate.py 10 1` in its package directory. ConIII starts from
independent cells with SciPy's `hybr`, since its default solver does not converge on these cells.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dynacomp import fit_ising
from dynacomp.papers.stephens.spike_files import read_spikes

CELL_RANGES = [(0, 10), (10, 20), (0, 20), (100, 120), (0, 40), (40, 80), (120, 160)]
CONIII_SCRIPT = """
import json, sys, time
import numpy as np
from coniii import Enumerate
from threadpoolctl import threadpool_limits

spins = 2 * np.load(sys.argv[1]).astype(int) - 1
Enumerate(spins[:2000, :3], iprint=False)  # trigger JIT compilation
with threadpool_limits(1):
    start = time.process_time()
    solver = Enumerate(spins, iprint=False)
    independent = np.r_[np.arctanh(spins.mean(axis=0)), np.zeros(45)]
    solver.solve(independent, scipy_solver_kwargs={"method": "hybr"})
    seconds = time.process_time() - start
p = solver.model.calc_p(solver.multipliers)
print(json.dumps({"coniii_s": seconds, "coniii_bits": -p @ np.log2(p)}))
"""


def benchmark_dynacomp(spikes: np.ndarray) -> dict[str, float]:
    """Fit `spikes` with three seeds, and return the median CPU time and the largest misfit."""
    durations_s, models = [], []
    for seed in range(3):
        start_time = time.process_time()
        models.append(fit_ising(spikes, seed=seed))
        durations_s.append(time.process_time() - start_time)
    misfit = max(model.misfit for model in models)
    return {"seconds": np.median(durations_s), "bits": models[0].entropy_bits, "misfit": misfit}


def benchmark_coniii(interpreter: Path, spikes: np.ndarray) -> dict[str, float]:
    """Fit `spikes` with ConIII in `interpreter`, and return its CPU time and entropy."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        np.save(spikes_path := Path(temporary_directory, "spikes.npy"), spikes)
        output = subprocess.check_output([interpreter, "-c", CONIII_SCRIPT, spikes_path], text=True)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("retina", type=Path)
    parser.add_argument("--coniii", type=Path)
    arguments = parser.parse_args()
    spikes = read_spikes(arguments.retina, axes=["repeat", "cell", "bin"])
    spikes = spikes.reshape(-1, spikes.shape[2])
    fit_ising(spikes[:5000, :5], method="sampled")  # trigger JIT compilation
    rows = {}
    with threadpool_limits(1):
        for first_cell, stop_cell in CELL_RANGES:
            rows[f"{first_cell}-{stop_cell - 1}"] = row = benchmark_dynacomp(
                spikes[:, first_cell:stop_cell]
            )
            if arguments.coniii and stop_cell - first_cell == 10:
                row |= benchmark_coniii(arguments.coniii, spikes[:, first_cell:stop_cell])
    print(pd.DataFrame(rows).T.rename_axis("cells").to_string(float_format="%.6f", na_rep=""))


if __name__ == "__main__":
    main()
