"""Combine the tracks of an ensemble of templates into one consensus set."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array, eye_array

_MIN_SIMILARITY = 0.3  # two templates' tracks are merged if their cells overlap by more than this


def compute_consensus(ensemble: Sequence[csr_array]) -> csr_array:
    """Average the (cell, track) probabilities in `ensemble` over the tracks that a majority has."""
    total, vote_counts = ensemble[0], np.ones(ensemble[0].shape[1])
    for probabilities in ensemble[1:]:
        size_products = np.outer(total.sum(0) * vote_counts, probabilities.sum(0))
        similarity = (total.T @ probabilities).toarray() / np.sqrt(size_products + 1e-12)
        existing_tracks, new_tracks = linear_sum_assignment(similarity, maximize=True)
        is_same = similarity[existing_tracks, new_tracks] > _MIN_SIMILARITY
        column_indices = np.full(probabilities.shape[1], -1)
        column_indices[new_tracks[is_same]] = existing_tracks[is_same]
        added_count = np.count_nonzero(column_indices < 0)
        column_indices[column_indices < 0] = len(vote_counts) + np.arange(added_count)
        identity = eye_array(len(vote_counts) + added_count, format="csr")
        padding, renumbering = identity[: len(vote_counts)], identity[column_indices]
        total = total @ padding + probabilities @ renumbering
        vote_counts = vote_counts @ padding + renumbering.sum(0)
    return total[:, vote_counts > len(ensemble) / 2] / len(ensemble)
