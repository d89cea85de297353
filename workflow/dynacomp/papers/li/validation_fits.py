"""The table of fits to simulated runs, and its summaries.

Its `system` column holds a `SimulatedSystem`, which is unrelated to the config's `system`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from dynacomp.analysis.pareto import compare_fronts, compute_fronts, find_required_dimensions
from dynacomp.core.scores import ScoreName
from dynacomp.papers.li.settings import SimulatedSystem

RUN_COLUMNS = [
    *("system", "rho", "noise"),
    *("rule", "wolfram_class", "behaviour", "live_cells", "start"),
]
TASK_COLUMNS = ["method", "latent_dim", "seed", "sweep", "steps", "weights_from"]
SCORE_COLUMNS = [
    *(ScoreName.NLL.value, ScoreName.MSE.value, "rate_bits", "kl_bits"),
    *(ScoreName.VARIANCE.value, ScoreName.PCA_FLOOR.value),
]
# For each system: the column whose values are compared, and the unit of replication.
GROUP_AND_UNIT_COLUMNS: dict[SimulatedSystem, tuple[str, str]] = {
    "lorenz": ("rho", "start"),
    "automata": ("wolfram_class", "rule"),
}


class ValidationParetoTables(NamedTuple):
    """Loss against latent dimension. `group` is rho for Lorenz runs, and the class for automata."""

    fronts: pd.DataFrame
    front_pairs: pd.DataFrame  # whether each pair of fronts is ordered or crosses
    required_dims: pd.DataFrame  # the dimension at which each front reaches each target loss


def combine_shards(shards: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `shards`, and set each rule's `behaviour` to its mode over the starts."""
    columns = [*RUN_COLUMNS, *TASK_COLUMNS, *SCORE_COLUMNS, "status"]
    fits = pd.concat(list(shards) or [pd.DataFrame()], ignore_index=True).reindex(columns=columns)
    automata_fits = fits[fits["system"] == "automata"]
    runs = automata_fits.drop_duplicates(["rule", "start"])
    modal_behaviours = runs.groupby("rule")["behaviour"].agg(lambda values: values.mode().iloc[0])
    return fits.assign(
        behaviour=automata_fits["rule"].map(modal_behaviours), sweep=fits["sweep"].astype(bool)
    )


def select_fits(fits: pd.DataFrame, system: SimulatedSystem, **column_values: Any) -> pd.DataFrame:
    """Return the `fits` of `system` that match `column_values`, except flagged and sweep fits."""
    required_values = {"system": system, "status": "ok", "sweep": False} | column_values
    return fits[(fits[list(required_values)] == pd.Series(required_values)).all(axis=1)]


def compute_group_means(fits: pd.DataFrame) -> pd.DataFrame:
    """Average `SCORE_COLUMNS` per regime or class. Flagged fits are counted but not averaged."""
    key_columns = ["system", "rho", "noise", "wolfram_class", "live_cells", "method", "latent_dim"]
    ranked_fits = fits[~fits["sweep"]].assign(is_flagged=lambda rows: rows["status"] != "ok")
    ranked_fits.loc[ranked_fits["is_flagged"], SCORE_COLUMNS] = float("nan")
    summary = ranked_fits.groupby(key_columns, dropna=False).agg(
        n_starts=("start", "nunique"),
        n_fits=(ScoreName.MSE, "count"),
        n_flagged=("is_flagged", "sum"),
        **{column: (column, "mean") for column in SCORE_COLUMNS},
    )
    return summary.reset_index()


def build_pareto_tables(
    fits: pd.DataFrame, target_losses: Mapping[str, Sequence[float]]
) -> ValidationParetoTables:
    """Compute and compare the Pareto fronts of `fits`. `target_losses` is keyed by system."""
    front_tables, pair_tables, dimension_tables = [], [], []
    for key_values, group_fits, unit_column in _iterate_front_groups(fits):
        front_table = compute_fronts(group_fits, "group", unit_column)
        front_tables.append(_prepend_columns(key_values, front_table))
        pair_table = compare_fronts(group_fits, "group", unit_column)
        pair_tables.append(_prepend_columns(key_values, pair_table))
        dimension_tables += [
            _prepend_columns(key_values, find_required_dimensions(front_table, "group", loss))
            for loss in target_losses[key_values["system"]]
        ]
    empty_table = pd.DataFrame(columns=["system", "noise", "method"])
    return ValidationParetoTables._make(
        pd.concat(tables or [empty_table], ignore_index=True)
        for tables in (front_tables, pair_tables, dimension_tables)
    )


def _prepend_columns(column_values: dict[str, Any], table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(column_values, index=table.index).join(table)


def _iterate_front_groups(fits: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame, str]]:
    """Yield the key values, fits and unit column of each system, noise level and method.

    Those that were fitted at only one latent dimension are skipped.
    """
    for system, (group_column, unit_column) in GROUP_AND_UNIT_COLUMNS.items():
        system_fits = select_fits(fits, system).rename(columns={group_column: "group"})
        for (noise, method), group_fits in system_fits.groupby(["noise", "method"], dropna=False):
            if group_fits["latent_dim"].nunique() > 1:
                yield {"system": system, "noise": noise, "method": method}, group_fits, unit_column
