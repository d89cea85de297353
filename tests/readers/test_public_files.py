"""Tests of `read` on published files, with each format's own library as the reference."""

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

import dynacomp
from readers.lab_files import get_read_error


def test_read_matches_h5py_on_flavell_files(shared_data):
    paths = sorted(shared_data.glob("dag2023_flavell_moving/*.h5"))
    assert len(paths) == 7
    for path in paths:
        recording = dynacomp.read(path)
        with h5py.File(path) as file:
            timestamps = file["timing/timestamp_confocal"][()]
            assert_array_equal(recording.activity, file["gcamp/trace_array_original"])
            assert_array_equal(recording.velocity, file["behavior/velocity"])
        assert_allclose(recording.time, timestamps - timestamps[0])
        assert recording.signal == "ratio"


def test_read_preserves_gaps_in_nwb_files(shared_data):
    paths = sorted(shared_data.glob("scholz2018_gfp_moving/*.nwb"))
    assert len(paths) == 2
    for path in paths:
        recording = dynacomp.read(path)
        with h5py.File(path) as file:
            neurons = [name for name in file["acquisition"] if name.startswith("Activity")]
            last_series = file["acquisition"][neurons[-1]]
            assert recording.neuron.values.tolist() == neurons
            assert_array_equal(recording.activity[:, -1], np.ravel(last_series["data"]))
            assert_array_equal(recording.time, last_series["timestamps"])
        assert np.diff(recording.time).max() > 1
        assert recording.signal == "zscore"
        assert not recording.named.any()


def test_read_requires_rate_for_kato_array(shared_data):
    path = shared_data / "kato2015_immobilised/neural_data_worm_0.npy"
    assert "give `rate_hz`" in get_read_error(path)
    recording = dynacomp.read(path, rate_hz=2.90463, signal="dff")
    assert_array_equal(recording.activity, np.load(path))
    assert recording.time[-1] == pytest.approx(1080, abs=0.5)


def test_read_pairs_wormspy_channels_by_name(shared_data):
    paths = sorted(shared_data.glob("wormspy2025_ash_two_channel/*.csv"))
    assert len(paths) == 7
    for path in paths:
        recording = dynacomp.read(path, rate_hz=10)
        table = pd.read_csv(path, skip_blank_lines=False)
        table = table.loc[: table.last_valid_index()]
        assert_array_equal(recording.green[:, 0], table["GCaMP_raw"])
        assert_array_equal(recording.red[:, 0], table["RFP_raw"])


def test_read_orients_matlab_struct_by_its_times(shared_data):
    path = shared_data / "creamer2020_leifer_ratio/example.mat"
    assert "calcium_recording/data (51 by 1923)" in get_read_error(path)
    struct = loadmat(path, simplify_cells=True)["calcium_recording"]
    for variable in ("calcium_recording/data", "calcium_recording.data"):
        recording = dynacomp.read(path, variable=variable)
        assert_array_equal(recording.activity, struct["data"].T)
        assert_array_equal(recording.time, struct["time"])


def test_read_rejects_file_of_body_widths(shared_data):
    path = shared_data / "worm_centerlines_wormpose/features.h5"
    assert "say where the traces are" in get_read_error(path, rate_hz=15)
