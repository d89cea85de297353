"""Stages that simulate the cellular automata."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from dynacomp.io import provenance
from dynacomp.io.netcdf import write_dataset
from dynacomp.papers.li.automata import classify_behaviour, sample_initial_row, simulate_automaton
from dynacomp.papers.li.settings import SimulatedSystem


def simulate_rules(rule_classes: Path, classes: list[int], start: int, runs: Path) -> None:
    """Simulate each rule in the Wolfram `classes`, from the initial row with seed `start`."""
    rules = pd.read_csv(rule_classes, sep="\t")
    rules = rules[rules["wolfram_class"].isin(classes)]
    write_dataset(_simulate_runs(rules.assign(start=start, live_cells=0), "automata"), runs)


def simulate_rule54(live_cells: list[int], starts: int, runs: Path) -> None:
    """Simulate rule 54 from `starts` initial rows for each count in `live_cells`."""
    run_table = pd.DataFrame(product(range(starts), live_cells), columns=["start", "live_cells"])
    write_dataset(_simulate_runs(run_table.assign(rule=54, wolfram_class=4), "rule54"), runs)


def _simulate_runs(run_table: pd.DataFrame, system: SimulatedSystem) -> xr.Dataset:
    """Simulate one run per row of `run_table`, whose columns become the coordinates."""
    parameters = run_table[["rule", "start", "live_cells"]].to_numpy().tolist()
    states = np.stack(
        [
            simulate_automaton(rule, sample_initial_row(seed, live_cell_count))
            for rule, seed, live_cell_count in parameters
        ]
    )
    coordinates = {name: column.to_numpy() for name, column in run_table.items()}
    coordinates["behaviour"] = np.array([classify_behaviour(run) for run in states])
    provenance.get_provenance().seeds.update(run_table["start"].tolist())
    return xr.Dataset(
        {"state": (("run", "time", "channel"), states)},
        coords={name: ("run", values) for name, values in coordinates.items()},
        attrs={"system": system, "units": "1 for a live cell", "simulated": True},
    )
