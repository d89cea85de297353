"""The removal of sources from a shared signal, against explicit projections."""

import numpy as np

from dynacomp.measures.shared_signal import FOLD_PAIRS, ChannelPredictor, SharedSignal, Sources


def simulate_covariances(gains, seed):
    patterns = np.random.default_rng(0).normal(size=(len(gains), 20))
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(6, 300, len(gains))) * gains @ patterns
    values += 0.3 * rng.normal(size=values.shape)
    return values.mT @ values / 300


def project_dimension(covariances, predictor, directions):
    """Return the log dimension in all folds, from the matrices without `directions`."""
    moments = np.zeros(4)
    for folds, weights, basis in zip(FOLD_PAIRS, predictor.weights, directions, strict=True):
        projector, signals = np.eye(20) - basis @ basis.T, covariances[folds]
        for signal in signals:
            np.fill_diagonal(signal, (weights * signal).sum(axis=1))
        first, second = projector @ signals @ projector
        own_terms, squares = first.diagonal() @ second.diagonal(), np.trace(first @ second)
        recovered = np.trace((weights + weights.T) / 2 @ first @ second)
        moments += (
            first.trace() * second.trace() - own_terms,
            squares - own_terms,
            recovered,
            squares,
        )
    return np.log(moments) @ [1, -1, -2, 2]


def test_removed_sources_match_projections_despite_a_dominant_source():
    covariances = simulate_covariances([100, 2, 1, 1, 1, 1], seed=1)
    predictor = ChannelPredictor([covariances])
    signal = SharedSignal(covariances, predictor)
    leading = signal.find_leading_sources(3)
    separate = [leading[..., 1:2], (leading[..., :1] + leading[..., 2:]) / 2**0.5]
    actual = signal.estimate_dimension(Sources.combine(leading, separate))[:, 0]
    removed = [*(leading[..., :count] for count in range(4)), *separate]
    expected = [project_dimension(covariances, predictor, basis) for basis in removed]
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_differing_source_is_the_one_that_only_one_state_has():
    states = [simulate_covariances([2, 2, 2, gain], seed) for seed, gain in enumerate([0, 2], 1)]
    predictor = ChannelPredictor(states)
    a, b = (SharedSignal(covariances, predictor) for covariances in states)
    pattern = np.random.default_rng(0).normal(size=(4, 20))[-1]
    for source in (a.find_differing_source(b), b.find_differing_source(a)):
        assert (np.abs(source[..., 0] @ pattern) > 0.98 * np.linalg.norm(pattern)).all()
    np.testing.assert_allclose(np.linalg.norm(a.find_differing_source(a), axis=1), 1)
