import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dynacomp.fitting.cache import FitCache
from dynacomp.reconstruction.paths import align_paths
from dynacomp.reconstruction.settings import FitSettings, FitTask
from reconstruction.signals import simulate_oscillations


@given(st.integers(1, 3), st.sampled_from([4, 70]), st.integers(0, 99))
def test_align_paths_uses_principal_axes_of_decoded_frames(latent, channels, seed):
    rng = np.random.default_rng(seed)
    z, decoder, centre = (
        rng.normal(size=(30, *shape)) for shape in [(9, latent), (latent, channels), ()]
    )
    centre = centre[:, None] * rng.normal(size=channels)
    frames = z @ decoder + centre[:, None]
    frames -= frames.mean(axis=(0, 1))
    axes = np.linalg.svd(frames.reshape(-1, channels), full_matrices=False).Vh[:latent]
    aligned = align_paths(z, decoder, centre)
    np.testing.assert_allclose(abs(aligned["path"]), abs(frames @ axes.T), atol=1e-6)


def test_align_paths_matches_overlaps_and_isolates_failed_fit():
    (recording,) = simulate_oscillations(1, 200, rank=3, noise=0.02)
    windows = np.stack([recording[start : start + 40] for start in range(0, 161, 20)])
    windows[-1, 0, 0] = np.nan
    (fits,) = FitCache(None, "cpu").fit_grid(
        windows, [FitTask("latent_sde", 3, 0, FitSettings(), "path")]
    )
    aligned = align_paths(fits["latent"], fits["decoder"], fits["centre"])
    path, unaligned = aligned["path"].values, np.stack(fits["latent"])
    assert np.isnan(path[-1]).all()
    assert np.std(path[:-2, 20:] - path[1:-1, :20]) < 0.05 * np.std(path[:-1])
    assert np.std(unaligned[:-2, 20:] - unaligned[1:-1, :20]) > 0.5 * np.std(unaligned[:-1])
    assert (aligned["shown"][:-1] > 0.99).all()
