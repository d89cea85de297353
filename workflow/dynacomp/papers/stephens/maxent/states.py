"""The pairwise model of small groups of binarised neurons, in each behavioural state."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dynacomp.errors import InputError
from dynacomp.papers.stephens.maxent.entropies import Entropies, estimate_entropies
from dynacomp.papers.stephens.maxent.ising import compute_pairwise_entropy
from dynacomp.papers.stephens.maxent.settings import EXCESS_COLUMNS, StateSettings
from dynacomp.papers.stephens.maxent.spikes import sample_cell_groups

ENTROPY_COLUMNS = [*Entropies._fields, "multi_information", *EXCESS_COLUMNS.values()]
STATE_TABLE_COLUMNS = ["state", "frames", *ENTROPY_COLUMNS]
_JACKKNIFE_BLOCK_COUNT = 5


def state_entropies(
    activity: ArrayLike, states: ArrayLike, seed: int = 0, **settings: Any
) -> pd.DataFrame:
    """Estimate the entropies of random groups of neurons in each state of one recording.

    Each neuron is binarised at its median. Each group uses the same number of successive frames
    of every state. Entropy also grows with the time that those frames span, which is longer for
    a state with short bouts, so compare states with the ``excess_`` columns.

    Parameters
    ----------
    activity : array_like, shape (n_frames, n_neurons)
        Activity in any units. Neurons that are always NaN are dropped, and then frames with a NaN.
    states : array_like of str, shape (n_frames,)
        The state of each frame, or "" if it has none.
    seed : int, default 0
        Seed for drawing the groups, the frames and the circular shifts.
    **settings
        `group_size` (neurons per group, default 5), `groups` (default 40) and `samples` (frames
        per state, default 100).

    Returns
    -------
    pandas.DataFrame
        One row per `state`, with its number of `frames`. `S1`, `S2`, `Sfull` and
        `multi_information` are in bits, averaged over the groups, and `captured` is
        (S1 - S2) / (S1 - Sfull). All are NaN for a state with fewer than `samples` frames. Each
        ``excess_`` column is the value minus its value with `states` circularly shifted in time.

    Examples
    --------
    >>> import numpy as np
    >>> import dynacomp
    >>> activity = np.random.default_rng(0).normal(size=(240, 6))
    >>> states = np.repeat(["forward", "reverse"], 120)
    >>> table = dynacomp.state_entropies(activity, states, group_size=3, groups=2)
    >>> table["state"].tolist(), table["S1"].round().tolist()
    (['forward', 'reverse'], [3.0, 3.0])
    """
    state_settings = StateSettings(**settings)
    group_size, sample_count = state_settings.group_size, state_settings.samples
    values, labels = np.asarray(activity, dtype=float), np.asarray(states, dtype=str)
    if values.ndim != 2 or labels.shape != values.shape[:1]:
        raise InputError(
            f"activity has shape {values.shape} and states has shape {labels.shape}; pass activity "
            "as (time, neuron), with one state per frame"
        )
    values = values[:, np.isfinite(values).any(axis=0)]
    if values.shape[1] < group_size:
        raise InputError(
            f"group_size is {group_size}, but activity has only {values.shape[1]} neurons with "
            "finite values; reduce group_size"
        )
    is_complete_frame = np.isfinite(values).all(axis=1)
    binary_activity = (values > np.nanmedian(values, axis=0)).astype(np.uint8)[is_complete_frame]
    labels = labels[is_complete_frame]
    rng = np.random.default_rng(seed)
    groups = sample_cell_groups(values.shape[1], group_size, state_settings.groups, rng)
    start_fractions = rng.random(len(groups))
    shifts = rng.integers(len(values), size=len(groups))

    def estimate_mean_entropies(frame_masks: list[np.ndarray]) -> dict[str, float]:
        """Average over the groups, each of which samples the frames in its own mask."""
        estimates = []
        for mask, group, start_fraction in zip(frame_masks, groups, start_fractions, strict=True):
            frame_indices = np.flatnonzero(mask)
            start = int(start_fraction * (len(frame_indices) - sample_count + 1))
            sample = binary_activity[np.ix_(frame_indices[start : start + sample_count], group)]
            estimate = estimate_entropies(
                sample, 2, compute_pairwise_entropy, _JACKKNIFE_BLOCK_COUNT
            )
            estimates.append(estimate.corrected)
        return _average_entropies(estimates)

    rows = []
    for state in sorted(set(labels.tolist()) - {""}):
        is_in_state = labels == state
        frame_count = int(is_in_state.sum())
        row: dict[str, Any] = {"state": state, "frames": frame_count}
        if frame_count >= sample_count:
            row |= estimate_mean_entropies([is_in_state] * len(groups))
        # A state that covers every frame is unchanged by a circular shift, and so has no excess.
        if sample_count <= frame_count < len(labels):
            null_means = estimate_mean_entropies([np.roll(is_in_state, shift) for shift in shifts])
            row |= {column: row[name] - null_means[name] for name, column in EXCESS_COLUMNS.items()}
        rows.append(row)
    return pd.DataFrame(rows, columns=STATE_TABLE_COLUMNS)


def _average_entropies(estimates: list[Entropies]) -> dict[str, float]:
    """Average `estimates`. `captured` is NaN unless its denominator exceeds 3 standard errors."""
    multi_information = np.array([estimate.S1 - estimate.Sfull for estimate in estimates])
    means = Entropies.from_bits(*np.mean(estimates, axis=0)[:3])
    threshold = 3 * multi_information.std() / np.sqrt(len(estimates))
    return means._asdict() | {
        "captured": means.captured if multi_information.mean() > threshold else np.nan,
        "multi_information": multi_information.mean(),
    }
