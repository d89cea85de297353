"""Tests of EDF units and annotations, of the formats that MNE reads, and of cropped reading."""

import sys

import edfio
import h5py
import mne
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.io import savemat

import dynacomp
from dynacomp.io import limits
from dynacomp.io.readers.registry import list_source_files
from readers.lab_files import get_read_error, save_text

RATE_HZ = 50
MICROVOLTS = np.random.default_rng(0).normal(0, 20, (3, 20 * RATE_HZ))
LABELS = ["Fz", "Cz", "Pz"]


def save_edf(path, units=("uV",) * 3, annotations=None):
    is_bdf = path.suffix == ".bdf"
    signal_type, file_type = (
        (edfio.BdfSignal, edfio.Bdf) if is_bdf else (edfio.EdfSignal, edfio.Edf)
    )
    signals = [
        signal_type(values, RATE_HZ, label=f"EEG {label}", physical_dimension=unit)
        for values, label, unit in zip(MICROVOLTS, LABELS, units, strict=True)
    ]
    annotations = annotations and [edfio.EdfAnnotation(*item) for item in annotations]
    file_type(signals, annotations=annotations).write(path)
    return path


def save_eeglab(path, has_data_file=False, trial_count=1):
    values = np.vstack([MICROVOLTS, MICROVOLTS[:1]]).astype(np.float32)
    if has_data_file:
        values.T.tofile(path.with_suffix(".fdt"))
    events = [("tone", 51.0), ("boundary", 250.5), ("tone", 501.0)]
    fields = {
        "data": path.with_suffix(".fdt").name if has_data_file else values,
        "nbchan": 4,
        "pnts": values.shape[1],
        "trials": trial_count,
        "srate": float(RATE_HZ),
        "xmin": 0.0,
        "chanlocs": np.array([(label,) for label in [*LABELS, "HEOG"]], [("labels", object)]),
        "event": np.array(events, [("type", object), ("latency", object)]),
    }
    savemat(path, {"EEG": fields}, appendmat=False)
    return path


def save_brainvision(path, data_name="rest.eeg"):
    MICROVOLTS.T.astype("<f4").tofile(path.with_name(data_name))
    channels = "".join(f"Ch{number}={label},,1,uV\n" for number, label in enumerate(LABELS, 1))
    return save_text(
        path,
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nCodepage=UTF-8\n"
        f"DataFile={data_name}\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\n"
        "NumberOfChannels=3\nSamplingInterval=20000\n[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n"
        f"[Channel Infos]\n{channels}",
    )


def test_read_edf_excludes_channel_with_undefined_range(tmp_path):
    contents = bytearray(save_edf(path := tmp_path / "a.edf").read_bytes())
    for field_offset in (104, 112):  # the physical minimum and maximum
        start = 256 + 3 * field_offset + 2 * 8
        contents[start : start + 8] = b"0       "
    path.write_bytes(contents)
    recording = dynacomp.read(path)
    assert_allclose(recording.activity, MICROVOLTS[:2].T, atol=0.01)
    assert "left out EEG Pz; the physical or digital range is undefined" in recording.notes
    assert "range of EEG Pz is undefined" in get_read_error(path, keep="EEG Pz")


def test_read_edf_excludes_channel_with_blank_unit(tmp_path):
    path = save_edf(tmp_path / "a.edf", units=["uV", "mV", ""])
    recording = dynacomp.read(path)
    assert_allclose(recording.activity / [1, 1000], MICROVOLTS[:2].T, atol=0.01)
    assert "left out EEG Pz; the file gives no voltage unit" in recording.notes
    assert "EEG Pz in no unit" in get_read_error(path, keep="EEG Fz, EEG Pz")


@pytest.mark.parametrize("duration_s", [10, None])
def test_read_edf_takes_states_from_annotations(tmp_path, duration_s):
    annotations = [(0, duration_s, "eyes open"), (10, duration_s, "eyes closed")]
    path = save_edf(tmp_path / "a.edf", annotations=annotations)
    assert "state" not in dynacomp.read(path)
    states = dynacomp.read(path, state_variable="annotations").state.values.tolist()
    assert states == ["eyes open"] * 500 + ["eyes closed"] * 500
    assert "set it to annotations" in get_read_error(path, state_variable="task")


@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
def test_read_edf_does_not_depend_on_block_size(tmp_path, monkeypatch, name):
    annotations = [(start_s + 0.25, None, "tone") for start_s in range(20)]
    path = save_edf(tmp_path / name, annotations=annotations)
    for module in ("containers.edf", "electrophysiology"):
        monkeypatch.setattr(f"dynacomp.io.{module}.BLOCK_VALUES", 700)
    recording = dynacomp.read(path)
    assert_allclose(recording.activity, MICROVOLTS.T, atol=0.01)
    assert [event["start_s"] for event in recording.events] == [item[0] for item in annotations]


@pytest.mark.parametrize(("name", "save"), [("a.edf", save_edf), ("rest.vhdr", save_brainvision)])
def test_read_applies_crop_before_size_limit(tmp_path, monkeypatch, name, save):
    path = save(tmp_path / name)
    table_path = save_text(tmp_path / "a.csv", "state\n" + "a\n" * 400 + "b\n" * 600)
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    assert "`start_s` and `stop_s`" in get_read_error(path)
    assert "leaves 0 frames" in get_read_error(path, start_s=30)
    recording = dynacomp.read(path, start_s=7.5, stop_s=9, exclude_s="1-2", behaviour=table_path)
    assert_allclose(recording.activity, MICROVOLTS[:, 375:450].T, atol=0.01)
    assert recording.frame.values.tolist() == [*range(375, 450)]
    assert_allclose(recording.time, recording.frame / RATE_HZ)
    assert recording.state.values.tolist() == ["a"] * 25 + ["b"] * 50


@pytest.mark.parametrize("has_timestamps", [False, True])
def test_read_nwb_applies_crop_before_size_limit(tmp_path, monkeypatch, has_timestamps):
    with h5py.File(path := tmp_path / "a.nwb", "w") as file:
        file.attrs["nwb_version"] = "2.9.0"
        series = file.create_group("acquisition/ElectricalSeries")
        series["data"], series["electrodes"] = MICROVOLTS.T, np.arange(3)
        if has_timestamps:
            series["timestamps"] = 100 + np.arange(1000) / RATE_HZ
        else:
            series.create_dataset("starting_time", data=100.0).attrs["rate"] = float(RATE_HZ)
    expected = dynacomp.read(path, start_s=107.5, stop_s=109)
    monkeypatch.setattr(limits, "MAX_VALUES", 2000)
    assert "over the limit" in get_read_error(path)
    recording = dynacomp.read(path, start_s=107.5, stop_s=109)
    xr.testing.assert_allclose(recording, expected)
    assert recording.file_frames == expected.file_frames
    assert_allclose(recording.file_span_s, expected.file_span_s)


def test_size_limit_allows_eight_hours_of_eeg():
    limits.check_shape((8 * 3600 * 256, 64), "the signals")


@pytest.mark.parametrize("has_data_file", [False, True])
def test_read_eeglab_loads_channels_events_and_boundaries(tmp_path, has_data_file):
    recording = dynacomp.read(save_eeglab(tmp_path / "a.set", has_data_file))
    assert recording.neuron.values.tolist() == LABELS
    assert_allclose(recording.activity, MICROVOLTS.T, atol=1e-3)
    assert [event["start_s"] for event in recording.events] == [1, 10]
    assert np.bincount(recording.stretch).tolist() == [250, 750]


def test_read_eeglab_rejects_epoched_data(tmp_path):
    assert "continuous" in get_read_error(save_eeglab(tmp_path / "a.set", trial_count=2))


def test_read_brainvision_requires_checksummed_data_file(tmp_path):
    path = save_brainvision(tmp_path / "rest.vhdr")
    assert dynacomp.read(path).activity.shape == (1000, 3)
    assert list_source_files(path) == [path, path.with_suffix(".eeg")]
    assert "give rest.vhdr" in get_read_error(path.with_suffix(".eeg"))
    assert "other.eeg" in get_read_error(save_brainvision(path, "other.eeg"))


def test_read_fif_excludes_bad_channels_and_epochs(tmp_path):
    info = mne.create_info(LABELS, RATE_HZ, "eeg")
    info["bads"] = ["Cz"]
    raw = mne.io.RawArray(MICROVOLTS * 1e-6, info, first_samp=100, verbose="error")
    raw.set_annotations(mne.Annotations([2, 10], [1, 5], ["BAD_blink", "task"]))
    raw.save(path := tmp_path / "a_raw.fif", verbose="error")
    recording = dynacomp.read(path, state_variable="annotations")
    assert_allclose(recording.activity, MICROVOLTS[::2, np.r_[:100, 150:1000]].T, atol=1e-3)
    assert recording.frame.values[recording.state == "task"].tolist() == [*range(500, 750)]


def test_read_without_mne_names_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mne", None)
    assert "dynacomp[eeg]" in get_read_error(save_brainvision(tmp_path / "rest.vhdr"))
