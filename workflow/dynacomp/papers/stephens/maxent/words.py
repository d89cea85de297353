"""The pairwise model of the letters in words (Stephens, Osborne and Bialek, Figs. 4A and 5B)."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from dynacomp.errors import InputError
from dynacomp.papers.stephens.maxent import potts
from dynacomp.papers.stephens.maxent.entropies import (
    compute_entropy_bits,
    compute_marginals,
    estimate_entropies,
)
from dynacomp.papers.stephens.maxent.landscape import find_energy_basins
from dynacomp.papers.stephens.maxent.patterns import PatternCounts, count_patterns

MIN_WORDS = 100
_TOP_WORD_COUNT = 10


def word_model(words: Sequence[str]) -> xr.Dataset:
    """Fit a pairwise maximum entropy model to the letters of words of one length.

    Parameters
    ----------
    words : sequence of str
        At least 100 words of equal length. They must be in text order, for the jackknife.

    Returns
    -------
    xarray.Dataset
        One entry per `word` that the model allows, in order of decreasing probability.

        ``count`` : (word,)
            The number of occurrences in `words`, which is 0 for a non-word.
        ``probability`` : (word,)
            The probability under the model.
        ``basin`` : (word,)
            The word at the local minimum of the energy that steepest descent reaches.

        The attributes ``S0``, ``S1``, ``S2`` and ``Sfull`` are the entropies in bits of uniform
        letters, independent letters, the pairwise model and the text. ``captured`` is
        (S1 - S2) / (S1 - Sfull), ``corrected`` and ``standard_error`` hold jackknife estimates,
        and ``minima`` is the number of local minima.

    Examples
    --------
    >>> import dynacomp
    >>> model = dynacomp.word_model(["that", "that", "when", "than"] * 30)
    >>> model["word"].values[0].item(), round(model.attrs["Sfull"], 2)
    ('that', 1.5)
    """
    if len(words) < MIN_WORDS:
        raise InputError(f"there are {len(words)} words to model; provide at least {MIN_WORDS}")
    if len(lengths := set(map(len, words))) > 1:
        raise InputError(f"words has the lengths {sorted(lengths)}; select words of one length")
    alphabet, letter_codes = np.unique(np.array(words).view("U1"), return_inverse=True)
    if len(alphabet) > potts.MAX_LEVELS:
        raise InputError(
            f"words has {len(alphabet)} distinct letters, above the limit of {potts.MAX_LEVELS}; "
            "select words from a smaller alphabet"
        )
    states = letter_codes.reshape(len(words), -1).astype(np.uint8)
    patterns = count_patterns(states, len(alphabet))
    model = potts.fit_patterns(patterns)
    entropies = estimate_entropies(
        states, len(alphabet), lambda subset: potts.fit_patterns(subset, model).entropy_bits
    )
    basins = find_energy_basins(model, model.states, model.probabilities)

    def decode_words(encoded_words: np.ndarray) -> list[str]:
        return ["".join(letters) for letters in alphabet[encoded_words]]

    word_counts = dict(zip(decode_words(patterns.states), patterns.counts, strict=True))
    model_words = decode_words(model.states)
    return xr.Dataset(
        {
            "count": ("word", [word_counts.get(word, 0) for word in model_words]),
            "probability": ("word", model.probabilities),
            "basin": ("word", decode_words(basins.minima[basins.basin_indices])),
        },
        coords={"word": model_words},
        attrs={
            "tokens": len(words),
            "distinct_words": len(word_counts),
            "S0": float(states.shape[1] * np.log2(len(alphabet))),
            **entropies.plug_in._asdict(),
            "corrected": entropies.corrected._asdict(),
            "standard_error": entropies.standard_error._asdict(),
            "minima": len(basins.minima),
            "basin_entropy_bits": compute_entropy_bits(basins.weights),
            "likeliest_independent": decode_words(_find_top_independent_words(patterns)),
        },
    ).isel(word=np.argsort(-model.probabilities, kind="stable"))


def _find_top_independent_words(patterns: PatternCounts) -> np.ndarray:
    """Return the most probable words under independent letters, for which beam search is exact."""
    prefixes, probabilities = np.zeros((1, 0), int), np.ones(1)
    for marginal in compute_marginals(patterns):
        joint_probabilities = np.outer(probabilities, marginal).ravel()
        top_indices = np.argsort(-joint_probabilities, kind="stable")[:_TOP_WORD_COUNT]
        prefix_indices, letter_codes = np.divmod(top_indices, len(marginal))
        prefixes = np.column_stack([prefixes[prefix_indices], letter_codes])
        probabilities = joint_probabilities[top_indices]
    return prefixes
