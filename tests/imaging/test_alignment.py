import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dynacomp import InputError
from dynacomp.imaging.beads import fit_channel_map, match_beads
from dynacomp.imaging.flashes import detect_flash_frames, estimate_flash_onsets, match_flashes


def test_fit_channel_map_is_accurate_on_real_calibrations(shared_data):
    table = pd.read_csv(shared_data / "volumes/bead_pairs.csv")
    fits = {
        name: fit_channel_map(
            rows[["red_x", "red_y"]].to_numpy(), rows[["green_x", "green_y"]].to_numpy()
        )
        for name, rows in table.groupby("calibration")
    }
    assert np.median([fit.median_residual_px for fit in fits.values()]) < 3
    assert sum(fit.is_mirrored for fit in fits.values()) == 32
    assert all(fit.is_outlier[fit.residuals_px > 25].all() for fit in fits.values())
    assert fits["20180717_170551"].is_outlier.any()


@settings(max_examples=5)
@given(st.integers(0, 999), st.sampled_from([1, -1]), st.floats(0.87, 1.15), st.floats(-0.08, 0.08))
def test_match_beads_handles_reflection_scaling_and_spurious_beads(seed, y_sign, y_scale, angle):
    rng = np.random.default_rng(seed)
    red = rng.uniform(0, 512, (30, 2))
    green = red @ [[1, angle], [-angle, 1]] * [1, y_sign * y_scale] + rng.uniform(-40, 40, 2)
    observed_green = rng.permutation(green[4:] + rng.normal(0, 1.5, (26, 2)))
    calibration = match_beads(np.vstack([red, rng.uniform(0, 512, (4, 2))]), observed_green)
    assert calibration.is_mirrored == (y_sign < 0)
    assert np.linalg.norm(calibration.channel_map(red) - green, axis=1).mean() < 2


@given(st.integers(0, 999), st.integers(1, 10))
def test_fit_channel_map_flags_and_ignores_outliers(seed, outlier_count):
    rng = np.random.default_rng(seed)
    red = rng.uniform(0, 512, (30, 2))
    expected = red * [1, -0.9] + [3, 460]
    green = expected + rng.normal(0, 1, red.shape)
    green[:outlier_count] += rng.choice([-1, 1], (outlier_count, 2)) * rng.uniform(
        20, 100, (outlier_count, 2)
    )
    calibration = fit_channel_map(red, green)
    assert (
        calibration.is_outlier[:outlier_count].all()
        and calibration.is_outlier[outlier_count:].sum() <= 2
    )
    assert np.linalg.norm(calibration.channel_map(red) - expected, axis=1).mean() < 1.5


def test_match_beads_rejects_unrelated_beads_and_regular_grids():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="same pattern"):
        match_beads(*rng.uniform(0, 512, (2, 12, 2)))
    grid = 80.0 * np.indices((5, 5)).reshape(2, -1).T
    with pytest.raises(InputError, match="several ways"):
        match_beads(grid, grid + 5)


def detect_simulated_flashes(onsets, rate_hz, start_s, stop_s, rng):
    time = np.arange(start_s, stop_s, 1 / rate_hz)
    is_flash = ((time[:, None] + 1 / rate_hz > onsets) & (time[:, None] < onsets + 0.1)).any(axis=1)
    brightness = 100 - 0.05 * time + rng.normal(0, 0.5, len(time)) + 80 * is_flash
    return estimate_flash_onsets(time, detect_flash_frames(time, brightness))


@settings(max_examples=10)
@given(st.integers(0, 999), st.floats(-20, 20), st.floats(0.99, 1.01))
def test_match_flashes_aligns_clocks_within_one_frame(seed, offset, rate):
    rng = np.random.default_rng(seed)
    onsets = np.array([3, 11, 60, 95]) + rng.uniform(0, 2, 4)
    movie_onsets = detect_simulated_flashes(onsets, 200, 0, 100, rng)
    camera_onsets = detect_simulated_flashes(
        offset + rate * onsets[1:], 25, offset + 6, offset + 105, rng
    )
    clock = match_flashes(movie_onsets, camera_onsets, 1 / 25)
    time = np.array([10, 95])
    assert clock.flashes == 3
    assert clock.offset_s + clock.rate * time == pytest.approx(offset + rate * time, abs=1 / 25)


@pytest.mark.parametrize(
    ("movie_onsets", "camera_onsets", "message"),
    [([1, 9], [4], "more than one way"), ([1, 9, 30], [2, 5, 50], "cannot be aligned")],
)
def test_match_flashes_rejects_ambiguous_or_inconsistent_onsets(
    movie_onsets, camera_onsets, message
):
    with pytest.raises(InputError, match=message):
        match_flashes(np.array(movie_onsets, float), np.array(camera_onsets, float), 0.04)
