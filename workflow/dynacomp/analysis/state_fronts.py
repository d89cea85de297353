"""Pareto fronts of a study's states and conditions, with the animal as the unit."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import pandas as pd

from dynacomp.analysis.pareto import FrontTests, classify_front_pair, find_required_dimensions
from dynacomp.analysis.ranking_samples import LEVELS, RankingSamples
from dynacomp.core.tables import FRONT_KEYS, FRONT_PAIR_COLUMNS, TABLE_COLUMNS


class FrontTables(NamedTuple):
    """The tables `pareto_fronts`, `pareto_pairs` and `pareto_dimensions`."""

    points: pd.DataFrame
    pairs: pd.DataFrame
    dimensions: pd.DataFrame


def tabulate_front_points(rankings: list[RankingSamples], measure: str) -> pd.DataFrame:
    """Return the `points` of `compute_state_fronts` alone."""
    rows = [
        labels | row for labels, points in _generate_fronts(rankings, measure) for row in points
    ]
    return pd.DataFrame(rows, columns=TABLE_COLUMNS["pareto_fronts"])


def compute_state_fronts(
    rankings: list[RankingSamples], measure: str, reference_dim: int, tests: pd.DataFrame
) -> FrontTables:
    """Compute fronts, their relations, and the dimensions that match losses at `reference_dim`.

    `tests` is the result of `compare_rankings`.
    """
    records: list[list[dict[str, Any]]] = [[] for _ in FrontTables._fields]
    for labels, points in _generate_fronts(rankings, measure):
        group_tests = tests[(tests[FRONT_KEYS] == [labels[key] for key in FRONT_KEYS]).all(axis=1)]
        # Conditions that are also the states were tested only once, as states.
        comparison = "states"
        if labels["level"] == "condition" and (group_tests["comparison"] == "conditions").any():
            comparison = "conditions"
        level_tests = group_tests[group_tests["comparison"] == comparison]
        fronts = _relate_fronts(pd.DataFrame(points), reference_dim, level_tests)
        for table_records, table in zip(records, fronts, strict=True):
            table_records += [labels | row for row in table.to_dict("records")]
    names = "pareto_fronts", "pareto_pairs", "pareto_dimensions"
    return FrontTables._make(
        pd.DataFrame(table_records, columns=TABLE_COLUMNS[name])
        for table_records, name in zip(records, names, strict=True)
    )


def _generate_fronts(
    rankings: list[RankingSamples], measure: str
) -> Iterator[tuple[dict[Any, Any], list[dict[str, Any]]]]:
    """Yield the labels and points of each combination of `FRONT_KEYS` and level with a sample."""
    rankings_by_key: dict[tuple[Any, ...], list[RankingSamples]] = {}
    for ranking in rankings:
        key = tuple(ranking.key[name] for name in FRONT_KEYS)
        rankings_by_key.setdefault(key, []).append(ranking)
    for key, front_rankings in sorted(rankings_by_key.items()):
        labels = dict(zip(FRONT_KEYS, key, strict=True)) | {"measure": str(measure)}
        for level in LEVELS:
            points = [
                {"latent_dim": ranking.key["latent_dim"], "system": label} | row
                for ranking in front_rankings
                if ranking.samples[level]
                for label, row in ranking.estimate_means(level).items()
            ]
            if points:
                points.sort(key=itemgetter("system", "latent_dim"))
                yield labels | {"level": level}, points


def _relate_fronts(points: pd.DataFrame, reference_dim: int, tests: pd.DataFrame) -> FrontTables:
    pairs, confounded_pairs = [], set()
    systems, scale = {*points["system"]}, points["mean"].abs().max()
    dims, differences, p_values = tests[["latent_dim", "difference", "p"]].to_numpy(float).T
    descriptions = tests["confounded_by"].to_numpy()
    for (a, b), rows in sorted(tests.groupby(["state_a", "state_b"]).indices.items()):
        if {a, b} <= systems:
            a, b, sign = (b, a, -1) if a > b else (a, b, 1)
            if confounds := max(descriptions[rows]):
                confounded_pairs |= {(a, b), (b, a)}
            pair_tests = FrontTests(dims[rows], sign * differences[rows], p_values[rows])
            pairs.append(
                (*classify_front_pair(a, b, pair_tests, scale), bool(confounds), confounds)
            )
    references = points[points["latent_dim"] == reference_dim]
    dimensions = find_required_dimensions(points, "system", *references["mean"])
    dimensions["loss_of"] = references["system"].to_numpy().repeat(len(systems))
    dimensions["confounded"] = [
        pair in confounded_pairs
        for pair in zip(dimensions["system"], dimensions["loss_of"], strict=True)
    ]
    pair_table = pd.DataFrame(pairs, columns=[*FRONT_PAIR_COLUMNS, "confounded", "confounded_by"])
    return FrontTables(points, pair_table, dimensions)
