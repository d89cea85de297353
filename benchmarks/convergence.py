"""Measure convergence, the stability of scores, and whether more dimensions ever raise the loss.

python benchmarks/convergence.py DIRECTORY    # which holds the Flavell files of config/public.tsv
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from problem import print_header, print_row
from scipy.stats import spearmanr

import dynacomp
from dynacomp.papers.li import automata, lorenz
from dynacomp.papers.li.settings import NOISE_LEVELS, RHOS, AutomataGrid, LorenzGrid
from dynacomp.preprocessing.settings import WindowSettings
from dynacomp.preprocessing.traces import prepare_traces
from dynacomp.preprocessing.windows import cut_windows

STEP_COUNTS = (5, 10, 20, 50, 100, 200, 400)
LATENT_DIMS = (1, 2, 4, 8, 16)
RULES = (8, 40, 1, 4, 15, 29, 51, 108, 18, 30, 90, 146, 41, 54, 106, 110)
INITIALIZATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "noise_std 0.07": {"noise_std": 0.07},
    "and random weights": {
        "noise_std": 0.07,
        "start": "random",
        "solver_step": 0.1,
    },
}


def load_worm_windows(directory: Path, stride: int) -> list[np.ndarray]:
    """Return every `stride`-th 15 s window of each worm in `directory`, centred on its mean."""
    worms = []
    for path in sorted(directory.glob("*.h5")):
        window_set = cut_windows(prepare_traces(dynacomp.read(path)), 15, WindowSettings())
        windows = np.stack([window_set[i] for i in range(0, len(window_set), stride)])
        worms.append(windows - windows.mean(axis=1, keepdims=True))
    return worms


def fit_window_sets(window_sets: list[np.ndarray], **settings: Any) -> xr.Dataset:
    return xr.concat([dynacomp.fit(x, progress=False, **settings) for x in window_sets], "window")


def compute_captured_fraction(fits: xr.Dataset) -> float:
    return float(((fits.variance - fits.mse) / (fits.variance - fits.pca_floor)).median())


def report_convergence(worms: list[np.ndarray]) -> None:
    print_header("median captured, by steps", *map(str, STEP_COUNTS))
    for name, settings in INITIALIZATIONS.items():
        fractions = [
            compute_captured_fraction(fit_window_sets(worms, steps=step_count, **settings))
            for step_count in STEP_COUNTS
        ]
        print_row(name, *(f"{fraction:.3f}" for fraction in fractions))


def report_stability(worms: list[np.ndarray]) -> None:
    baseline = fit_window_sets(worms)
    shuffled = [np.random.default_rng(0).permutation(windows, axis=1) for windows in worms]
    variants = {
        "another seed": fit_window_sets(worms, seed=1),
        "twice the steps": fit_window_sets(worms, steps=2 * baseline.steps),
        "time shuffled": fit_window_sets(shuffled),
    }
    print_header("change", "score", "median change", "higher in", "rank correlation")
    for (name, variant), score in product(variants.items(), ("mse", "rate_bits", "kl_bits")):
        baseline_scores, variant_scores = baseline[score].values, variant[score].values
        median_change = np.median(abs(variant_scores / baseline_scores - 1))
        increased_fraction = np.mean(variant_scores > baseline_scores)
        print_row(
            name,
            score,
            f"{median_change:.1%}",
            f"{increased_fraction:.0%}",
            f"{spearmanr(baseline_scores, variant_scores)[0]:.3f}",
        )


def report_dimension_sweep(worms: list[np.ndarray]) -> None:
    conditions = list(product(RHOS, NOISE_LEVELS))
    runs = [
        lorenz.simulate_trajectories(conditions, start)[:, -lorenz.ANALYSED_FRAME_COUNT :]
        for start in range(2)
    ]
    cells = np.stack(
        [automata.simulate_automaton(rule, automata.sample_initial_row(0)) for rule in RULES]
    )
    systems = {
        "worms": partial(fit_window_sets, worms),
        "Lorenz": partial(fit_window_sets, runs, noise_std=LorenzGrid().noise_std),
        "automata": partial(fit_window_sets, [cells], noise_std=AutomataGrid().noise_std),
    }
    print_header("by dimension", *map(str, LATENT_DIMS), "flagged", "rises over 5%", "largest rise")
    for name, fit_system in systems.items():
        fits = xr.concat([fit_system(latent_dim=dim) for dim in LATENT_DIMS], "dim")
        # Relative to at least the noise variance, since a fit has no incentive to go far below it.
        mse = fits.mse.values
        relative_increase = np.diff(mse, axis=0) / np.maximum(mse[:-1], fits.noise_std**2)
        failure_cells = (
            int((fits.status != "ok").sum()),
            f"{(relative_increase > 0.05).sum()} of {relative_increase.size}",
        )
        print_row(
            f"{name}, mean mse",
            *(f"{x:.3g}" for x in mse.mean(1)),
            *failure_cells,
            f"{relative_increase.max():.0%}",
        )
        print_row(
            "mean PCA floor", *(f"{x:.3g}" for x in fits.pca_floor.mean("window")), "", "", ""
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--every", type=int, default=7, help="keep one window in this many")
    arguments = parser.parse_args()
    worms = load_worm_windows(arguments.directory, arguments.every)
    print(f"{sum(map(len, worms))} windows of {len(worms)} worms.")
    for report in (report_convergence, report_stability, report_dimension_sweep):
        report(worms)


if __name__ == "__main__":
    main()
