"""Detection of copies by fingerprints whose size is independent of a recording's length."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

from dynacomp.io.duplicates import MAX_SEGMENT_COUNT, find_duplicates
from dynacomp.io.fingerprint import compute_fingerprint


def make_values(seed, frame_count=2000, channel_count=8):
    """Return a response that all seeds share, plus noise."""
    response = 50 * np.sin(np.arange(frame_count)[:, None] / 9 + np.arange(channel_count))
    return 500 + response + np.random.default_rng(seed).normal(0, 5, response.shape)


def make_fingerprint(values):
    return compute_fingerprint(xr.Dataset({"activity": (("time", "neuron"), values)}))


def is_duplicate(first, second, groups=None):
    fingerprints = {"first": make_fingerprint(first), "second": make_fingerprint(second)}
    return find_duplicates(fingerprints, groups) == {"second": "first"}


TRANSFORMS = {
    "dF/F": lambda values: (values / values.mean(axis=0) - 1).round(4),
    "cropped and rescaled": lambda values: (values[700:1000] / 7 - 3).round(2),
    "cropped, z-scored and reordered": lambda values: (
        (values - values.mean(axis=0)) / values.std(axis=0)
    )[900:, ::-1],
    "a span removed": lambda values: np.delete(values, np.s_[500:900], axis=0),
    "bleaching removed": lambda values: values * np.linspace(1, 1.2, len(values))[:, None],
}


@pytest.mark.parametrize("groups", [None, {"first": "wild", "second": "mutant"}])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_find_duplicates_detects_transformed_copy(transform, groups):
    assert is_duplicate(make_values(0), transform(make_values(0)), groups)
    assert not is_duplicate(make_values(1), transform(make_values(0)), groups)


def test_find_duplicates_detects_short_crop_of_some_channels_of_long_recording():
    values = make_values(0, 200_000)
    assert is_duplicate(values, values[90_000:100_000, 2:6] / 3)
    assert not is_duplicate(values[:100_000], values[100_000:])


@pytest.mark.parametrize(
    "transform",
    [
        lambda values: gaussian_filter1d(values, 4, axis=0),
        lambda values: values + 500 * np.sin(np.arange(len(values)) * 0.4 * np.pi)[:, None],
        lambda values: (values > 550).astype(float),
    ],
    ids=["smoothed", "mains hum", "binary"],
)
def test_find_duplicates_distinguishes_animals_with_shared_signal(transform):
    first, second = (transform(make_values(seed, 20_000)) for seed in range(2))
    assert not is_duplicate(first, second)
    assert is_duplicate(first, first.copy())


def test_compute_fingerprint_has_bounded_size_and_memory():
    peak_bytes = []
    for frame_count in (100_000, 800_000):
        values = make_values(0, frame_count, 4)
        tracemalloc.start()
        fingerprint = make_fingerprint(values)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(fingerprint.segment_hashes) == MAX_SEGMENT_COUNT
    assert peak_bytes[1] < 1.2 * peak_bytes[0]
