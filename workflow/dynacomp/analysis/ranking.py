"""The ranking of states by their marginal means over animals."""

import pandas as pd

from dynacomp.analysis.contrasts import compare_rankings
from dynacomp.analysis.ranking_samples import RankingSamples, build_ranking_samples
from dynacomp.analysis.samples import compute_window_means
from dynacomp.core.scores import LOSS
from dynacomp.core.tables import RANKING_KEYS, TABLE_COLUMNS


def rank_states(table: pd.DataFrame, measure: str = LOSS.name) -> pd.DataFrame:
    """Rank the states by their mean score, adjusted for animals that lack some states.

    Each indicator, window length, method, latent dimension and group is ranked separately.

    Parameters
    ----------
    table : pandas.DataFrame
        One row per fit, as in `windows.tsv`. `compare_states` lists the required columns.
    measure : str, default "nll"
        The column of `table` to rank by.

    Returns
    -------
    pandas.DataFrame
        One row per state and ranking, as in `ranking.tsv`. `rank` is 1 for the highest `mean`.
        `mean`, `ci_low` and `ci_high` (95% interval) are in the units of `measure`.
        `confounded_with` names the states whose acquisition differs too much for a comparison.

    Raises
    ------
    InputError
        If a required column is missing, or a numeric column holds text.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame(
    ...     {"recording": name, "animal": name, "state": state, "start_s": start_s, "nll": loss}
    ...     for name, run_loss in {"a": 1.9, "b": 2.0, "c": 2.1}.items()
    ...     for start_s, (state, loss) in enumerate([("rest", 1.0), ("run", run_loss)] * 3)
    ... ).assign(condition="", indicator="", method="pca", status="ok", window_s=1, latent_dim=2)
    >>> rank_states(table)[["rank", "state", "mean", "n_animals"]]
       rank state  mean  n_animals
    0     1   run   2.0          3
    1     2  rest   1.0          3
    """
    rankings = build_ranking_samples(compute_window_means(table, measure))
    return tabulate_ranks(rankings, measure, compare_rankings(rankings, measure))


def tabulate_ranks(
    rankings: list[RankingSamples], measure: str, tests: pd.DataFrame
) -> pd.DataFrame:
    """Rank as `rank_states` does, given `rankings` and their `tests` from `compare_rankings`."""
    confounded = tests[tests["confounded"] & (tests["comparison"] == "states")]
    confounded_pairs = {
        (*key, frozenset([a, b]))
        for *key, a, b in confounded[[*RANKING_KEYS, "state_a", "state_b"]].to_numpy().tolist()
    }
    rows = []
    for ranking in rankings:
        if not (samples := ranking.samples["state"]):
            continue
        key, means = ranking.key, ranking.estimate_means("state")
        for state, row in sorted(means.items(), key=lambda item: -item[1]["mean"]):
            row["rank"] = 1 + sum(other["mean"] > row["mean"] for other in means.values())
            confounded_states = [
                other_state
                for other_state in samples
                if (*key.values(), frozenset([state, other_state])) in confounded_pairs
            ]
            row |= {"n_animals": row["n_units"], "n_windows": len(samples[state].window_values)}
            row |= {
                "confounded_with": ", ".join(confounded_states),
                "simulated": ranking.is_simulated,
            }
            rows.append(key | row | {"measure": str(measure), "state": state})
    return pd.DataFrame(rows, columns=TABLE_COLUMNS["ranking"])


def tabulate_animal_means(rankings: list[RankingSamples], measure: str) -> pd.DataFrame:
    """Return each animal's mean in each state and condition: the values that are tested."""
    rows = [
        (*ranking.analysis_key.values(), ranking.group, str(measure), level, label, *animal_record)
        for ranking in rankings
        for level, samples in ranking.samples.items()
        for label, sample in samples.items()
        for animal_record in zip(
            sample.animal.tolist(), sample.value, sample.n_windows, strict=True
        )
    ]
    return pd.DataFrame(rows, columns=TABLE_COLUMNS["animals"])
