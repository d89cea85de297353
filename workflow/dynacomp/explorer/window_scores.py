"""Each recording's scores and exclusions, as the analysis tabulated them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dynacomp.analysis.samples import average_over_seeds
from dynacomp.core.scores import SCORES
from dynacomp.core.subject_noun import SubjectWording
from dynacomp.core.systems import get_profile
from dynacomp.core.tables import WINDOW_KEYS, Analysis

_WINDOW_COLUMNS = [
    *("recording", "start_s", "centre_s", "state", "state_share", "filled_share"),
    *("latent_dim", "seed", "status"),
]
_WINDOW_ITEM_PATTERN = r"^(?P<length>\S+) s from (?P<start>\S+) s$"  # `item` in `left_out`


def iterate_recording_scores(
    analysis: Analysis, wording: SubjectWording
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each recording's name and its `windows`, `scores`, `dims` and `leftOutChannels`.

    Each of `scores` is a (dimension, window) array of means over the usable seeds.
    """
    primary, left_out = analysis.primary_analysis, analysis["left_out"]
    fits = analysis.select_primary("windows", "indicator", "latent_dim")
    names, dims = [*map(str, SCORES)], sorted(fits["latent_dim"].unique().tolist())
    channel_noun = get_profile(primary["system"]).channel_noun
    windows = _list_windows(fits[_WINDOW_COLUMNS], left_out[left_out["kind"] == "window"], primary)
    reasons = {reason: wording.apply(reason) for reason in windows["reason"].unique()}
    records = windows.assign(reason=windows["reason"].map(reasons)).drop(columns="recording")
    means = average_over_seeds(fits, ["latent_dim", *WINDOW_KEYS], names)
    keys = [np.tile(windows[name].to_numpy(), len(dims)) for name in ("recording", "start")]
    means = means.reindex(pd.MultiIndex.from_arrays([np.repeat(dims, len(windows)), *keys]))
    scores = means.to_numpy(np.float32).T.reshape(len(names), len(dims), len(windows))
    channels = defaultdict(list)
    excluded = left_out.loc[left_out["kind"] == channel_noun, ["recording", "item", "reason"]]
    for recording, *channel in excluded.to_numpy().tolist():
        channels[recording].append(channel)
    cells, columns = records.to_numpy(object), [*records]
    for recording, rows in windows.groupby("recording").indices.items():
        content = {
            "windows": [dict(zip(columns, row, strict=True)) for row in cells[rows].tolist()],
            "dims": dims,
            "scores": dict(zip(names, scores[..., rows], strict=True)),
            "leftOutChannels": channels[recording],
        }
        yield str(recording), content


def _list_windows(
    fits: pd.DataFrame, exclusions: pd.DataFrame, primary: dict[str, Any]
) -> pd.DataFrame:
    """Return a row per window of the recordings in `fits`, with the `reason` if left out."""
    is_usable = (fits["status"] == "ok") & (fits["latent_dim"] == primary["latent_dim"])
    fits = fits.assign(window=fits.groupby(WINDOW_KEYS).ngroup())
    fitted = fits.drop_duplicates("window")
    windows = pd.DataFrame(
        {
            "recording": fitted["recording"],
            "start": fitted["start_s"],
            "end": 2 * fitted["centre_s"] - fitted["start_s"],
            "state": fitted["state"],
            "stateFraction": fitted["state_share"],
            "filledFraction": fitted["filled_share"],
            "failedFits": fitted["window"].map(_describe_failed_fits(fits)),
            "key": fitted["start_s"].map("{:.2f}".format).astype(str),
            "has_failed": ~fitted["window"].isin(fits.loc[is_usable, "window"]),
        }
    )
    items = exclusions["item"].astype(str).str.extract(_WINDOW_ITEM_PATTERN)
    is_shown = items["length"] == f"{primary['window_s']:g}"
    is_shown &= exclusions["recording"].isin(fitted["recording"].unique())
    reasons = exclusions[["recording", "reason"]].assign(key=items["start"])[is_shown]
    keys = ["recording", "key"]
    windows = windows.merge(reasons.drop_duplicates(keys).astype(str), "outer", keys)
    windows["start"] = windows["start"].fillna(windows.pop("key").astype(float))
    windows["end"] = windows["end"].fillna(windows["start"] + primary["window_s"])
    has_failed = windows["reason"].isna() & windows.pop("has_failed").eq(True)
    text_columns = ["state", "failedFits", "reason"]
    windows[text_columns] = windows[text_columns].astype(object).fillna("")
    windows.loc[has_failed, "reason"] = f"every fit at dimension {primary['latent_dim']} failed"
    return windows.sort_values("start")


def _describe_failed_fits(fits: pd.DataFrame) -> dict[int, str]:
    """Describe the failed `fits` of each `window` that has any."""
    failures = defaultdict(list)
    failed_fits = fits.loc[fits["status"] != "ok", ["window", "latent_dim", "seed", "status"]]
    for window, dim, seed, status in failed_fits.to_numpy().tolist():
        failures[window].append(f"dimension {dim}, seed {seed}: {status.replace('_', ' ')}")
    return {window: "; ".join(descriptions) for window, descriptions in failures.items()}
