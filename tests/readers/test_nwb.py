"""The published NWB layouts, written by PyNWB."""

from datetime import UTC, datetime

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pynwb import NWBHDF5IO, NWBFile, TimeSeries, ophys
from pynwb.behavior import BehavioralTimeSeries

import dynacomp
from readers.lab_files import GREEN, NAMES, RED, TIME, get_read_error
from readers.tool_files import make_iscell, save_tree

ROI_TRACES = np.random.default_rng(0).normal(900, 40, (300, 12))
SERIES_PATH, REGIONS_PATH = (
    "processing/ophys/Fluorescence/plane0",
    "processing/ophys/ImageSegmentation/all",
)


class NwbFileBuilder:
    def __init__(self, module, column=None):
        self.file = NWBFile("Simulated", "id", datetime(2020, 1, 1, tzinfo=UTC))
        plane = self.file.create_imaging_plane(
            name="plane",
            optical_channel=ophys.OpticalChannel(
                name="green", description="", emission_lambda=520.0
            ),
            description="head",
            device=self.file.create_device(name="microscope"),
            excitation_lambda=488.0,
            indicator="GCaMP6s",
            location="head",
        )
        self.module = self.file.create_processing_module(module, "traces")
        segmentation = self.module.add(ophys.ImageSegmentation())
        self.regions = segmentation.create_plane_segmentation("nuclei", plane, name="nuclei")
        if column:
            self.regions.add_column(column, "names", index=column == "ID_labels")
        for name in reversed(NAMES):
            label = {column: list(name) if column == "ID_labels" else name} if column else {}
            self.regions.add_roi(voxel_mask=[(0, 0, 0, 1.0)], **label)

    def add_series(self, group, series, values, **options):
        self.module.add(ophys.Fluorescence(name=group)).create_roi_response_series(
            name=series,
            data=values,
            rois=self.regions.create_roi_table_region("all", [2, 1, 0]),
            unit="a.u.",
            **(options or {"timestamps": TIME}),
        )

    def save(self, path):
        with NWBHDF5IO(path, "w") as io:
            io.write(self.file, cache_spec=False)
        return path


def test_read_dandi_776_loads_names_and_velocity_but_not_movie(tmp_path):
    builder = NwbFileBuilder("CalciumActivity")
    builder.add_series("SignalRawFluor", "SignalCalciumImResponseSeries", GREEN)
    velocity_time = np.arange(0, 10, 0.05)
    velocity = TimeSeries(
        name="velocity", data=20 * velocity_time, unit="um/s", timestamps=velocity_time
    )
    behaviour = builder.file.create_processing_module("Behavior", "behaviour")
    behaviour.add(BehavioralTimeSeries(velocity, name="velocity"))
    path = builder.save(tmp_path / "worm.nwb")
    with h5py.File(path, "a") as file:
        file["processing/CalciumActivity/NeuronIDs/labels"] = NAMES  # an extension's type
        file.create_dataset("acquisition/movie/data", (10**5, 1000, 1000, 50), "u2", chunks=True)
        file["acquisition/movie/timestamps"] = TIME
    recording = dynacomp.read(path)
    assert_array_equal(recording.activity, GREEN)
    assert_allclose(recording.velocity, 0.02 * TIME)
    assert recording.neuron.values.tolist() == NAMES
    assert "over the limit" in get_read_error(path, variable="acquisition/movie")


@pytest.mark.parametrize(
    ("module", "green", "red", "column"),
    [
        ("ophys", "GreenSignals/BaseGreenSignal", "RedSignals/BaseRedSignal", "neuron_ids"),
        ("CalciumActivity", "SignalFluorescence/S", "ReferenceFluorescence/R", "ID_labels"),
    ],
    ids=["dandi_1075", "wbfm"],
)
def test_read_nwb_supports_two_channel_layouts(tmp_path, module, green, red, column):
    builder = NwbFileBuilder(module, column)
    builder.add_series(*green.split("/"), GREEN, rate=4.0, starting_time=2.0)
    builder.add_series(*red.split("/"), RED * 2, rate=4.0, starting_time=2.0, conversion=0.5)
    builder.add_series("SignalDFoF", "dff", GREEN / 900 - 1)
    path = builder.save(tmp_path / "worm.nwb")
    recording = dynacomp.read(path)
    assert_array_equal(recording.green, GREEN)
    assert_array_equal(recording.red, RED)
    assert_allclose(recording.time, TIME + 2)
    assert recording.neuron.values.tolist() == NAMES
    assert dynacomp.read(path, variable=f"processing/{module}/SignalDFoF").signal == "dff"


def test_read_nwb_requires_variable_for_multiple_series(tmp_path):
    builder = NwbFileBuilder("imaging")
    builder.add_series("Nuclei", "first", GREEN)
    assert_array_equal(dynacomp.read(builder.save(tmp_path / "one.nwb")).activity, GREEN)

    builder = NwbFileBuilder("imaging")
    builder.add_series("Nuclei", "first", GREEN)
    builder.add_series("Neuropil", "second", RED)
    path = builder.save(tmp_path / "two.nwb")
    assert "processing/imaging/Neuropil/second" in get_read_error(path)
    sheet_columns = {
        "variable": "processing/imaging/Nuclei",
        "red_variable": "processing/imaging/Neuropil",
    }
    assert_array_equal(dynacomp.read(path, **sheet_columns).red, RED)


def save_minimal_nwb(path, overrides=(), attributes=(), groups=("Fluorescence",)):
    """Write 12 regions by 300 frames, with only the NWB objects that the reader uses."""
    arrays, links = {"nwb_version": "2.7", f"{REGIONS_PATH}/id": 100 + np.arange(12)}, []
    for divisor, group in enumerate(groups, start=1):
        series = f"processing/ophys/{group}/plane0"
        arrays |= {f"{series}/data": ROI_TRACES / divisor, f"{series}/rois": np.arange(12)}
        arrays[f"{series}/timestamps"] = np.arange(300) / 3
        links.append((f"{series}/rois", "table", f"/{REGIONS_PATH}"))
    datasets = {
        name: value for name, value in (arrays | dict(overrides)).items() if value is not None
    }
    return save_tree(path, datasets, [*links, *attributes])


def test_read_nwb_selects_suite2p_cells_and_excludes_invalid_times(tmp_path):
    is_cell = np.arange(12) % 4 == 1
    overrides = {f"{REGIONS_PATH}/iscell": make_iscell(is_cell)}
    overrides |= {
        "intervals/invalid_times/start_time": [20],
        "intervals/invalid_times/stop_time": [60],
    }
    path = save_minimal_nwb(
        tmp_path / "a.nwb", overrides, groups=["Fluorescence", "Neuropil", "Deconvolved"]
    )
    recording = dynacomp.read(path)
    assert_allclose(recording.activity, 0.65 * ROI_TRACES[np.r_[:60, 180:300]][:, is_cell])
    assert recording.neuron.values.tolist() == ["roi_101", "roi_105", "roi_109"]
    assert dynacomp.read(path, variable="processing/ophys/Deconvolved").sizes["neuron"] == 3


def test_read_nwb_detects_transposed_series_from_regions(tmp_path):
    overrides = {f"{SERIES_PATH}/data": ROI_TRACES.T, f"{SERIES_PATH}/timestamps": None}
    rate = [(f"{SERIES_PATH}/starting_time", "rate", 3.0)]
    path = save_minimal_nwb(
        tmp_path / "a.nwb", overrides | {f"{SERIES_PATH}/starting_time": 0.0}, rate
    )
    assert_array_equal(dynacomp.read(path).activity, ROI_TRACES)


def test_read_nwb_requires_rate_hz_when_stored_rate_is_period(tmp_path):
    overrides = {f"{SERIES_PATH}/timestamps": None, f"{SERIES_PATH}/starting_time": 0.0}
    path = save_minimal_nwb(
        tmp_path / "a.nwb", overrides, [(f"{SERIES_PATH}/starting_time", "rate", 1 / 30)]
    )
    assert "`rate_hz`" in get_read_error(path)
    assert_allclose(dynacomp.read(path, rate_hz=30).time, np.arange(300) / 30)


def test_read_nwb_excludes_frames_without_timestamps(tmp_path):
    time = np.r_[np.arange(298) / 3, np.nan, np.nan]
    recording = dynacomp.read(
        save_minimal_nwb(tmp_path / "a.nwb", {f"{SERIES_PATH}/timestamps": time})
    )
    assert_array_equal(recording.activity, ROI_TRACES[:298])
    assert any("2 frames" in note for note in recording.notes)


def test_read_nwb_accepts_already_open_file(tmp_path):
    with h5py.File(path := save_minimal_nwb(tmp_path / "a.nwb")):
        assert_array_equal(dynacomp.read(path).activity, ROI_TRACES)


@pytest.mark.parametrize(("unit", "mm_per_s"), [("cm/min", 1 / 6), ("meters per second", 1000)])
def test_read_nwb_converts_or_rejects_velocity_unit(tmp_path, unit, mm_per_s):
    series_path = "processing/Behavior/velocity/velocity"
    overrides = {
        f"{series_path}/data": np.full(300, 0.1 / mm_per_s),
        f"{series_path}/timestamps": np.arange(300) / 3,
    }
    path = save_minimal_nwb(tmp_path / "a.nwb", overrides, [(f"{series_path}/data", "unit", unit)])
    assert_allclose(dynacomp.read(path).velocity, 0.1)
    save_minimal_nwb(path, overrides, [(f"{series_path}/data", "unit", "pixels/s")])
    assert "pixels/s" in get_read_error(path)
    assert "velocity" not in dynacomp.read(path, variable=SERIES_PATH)


def test_read_dandi_1075_resolves_names_from_neuropal_table(tmp_path):
    series, atlas = "processing/ophys/GreenSignals/GreenSignal", "NeuroPALPlaneSegmentation"
    atlas = f"processing/ophys/NeuroPALSegmentations/{atlas}"
    arrays = {f"{series}/data": GREEN, f"{series}/timestamps": TIME, "nwb_version": "2.7"}
    arrays |= {f"{series}/table_region": [0, 1, 2], f"{REGIONS_PATH}/neuropal_ids": ["7", "", "5"]}
    arrays |= {f"{atlas}/id": [5, 6, 7], f"{atlas}/labels": NAMES}
    link = (f"{series}/table_region", "table", f"/{REGIONS_PATH}")
    recording = dynacomp.read(save_tree(tmp_path / "a.nwb", arrays, [link]))
    assert recording.neuron.values.tolist() == ["SMDVL", "2", "AVAL"]


def test_read_dandi_776_detects_ratio_stored_as_raw_fluorescence(tmp_path):
    builder = NwbFileBuilder("CalciumActivity")
    builder.add_series("SignalRawFluor", "SignalCalciumImResponseSeries", GREEN / RED)
    assert dynacomp.read(builder.save(tmp_path / "worm.nwb")).signal == "ratio"


def test_read_nwb_bins_units_and_loads_intervals(tmp_path):
    file = NWBFile("Simulated", "id", datetime(2020, 1, 1, tzinfo=UTC))
    file.add_unit_column("quality", "the sorter's verdict")
    spikes = np.sort(np.random.default_rng(0).uniform(0, 20, (3, 150)))
    for times, quality, end in zip(
        spikes, ["good", "noise", "good"], [20.0, 20.0, 15.0], strict=True
    ):
        file.add_unit(spike_times=times[times < end], obs_intervals=[[0.0, end]], quality=quality)
    file.add_trial_column("odour", "what was given")
    for start, odour in zip([2.0, 6.0, 10.0], ["mint", "none", "mint"], strict=True):
        file.add_trial(start, start + 2, odour=odour)
    file.add_epoch(0.0, 12.0, ["wake"])
    file.add_epoch(12.0, 20.0, ["REM"])
    with NWBHDF5IO(path := tmp_path / "units.nwb", "w") as io:
        io.write(file, cache_spec=False)

    assert "`rate_hz`" in get_read_error(path)
    recording = dynacomp.read(path, rate_hz=2, system="any")
    expected = np.array([np.histogram(times, np.arange(41) / 2)[0] for times in spikes[::2]], float)
    expected[1, 30:] = np.nan
    assert_array_equal(recording.activity, expected.T)
    assert recording.neuron.values.tolist() == ["unit_0", "unit_2"]
    assert recording.state.values.tolist() == ["wake"] * 24 + ["REM"] * 16
    assert {"event": "none", "start_s": 6, "stop_s": 8} in recording.events
    assert len(recording.events) == 5
    by_trial = dynacomp.read(
        path, rate_hz=0.5, system="any", state_variable="intervals/trials/odour"
    )
    assert by_trial.state.values[:7].tolist() == ["", "mint", "", "none", "", "mint", ""]


def test_read_nwb_counts_spikes_of_real_units(shared_data):
    recording = dynacomp.read(shared_data / "other_tools/nwb_pynapple/A8604-211122.nwb", rate_hz=5)
    assert recording.activity.sum("time").values.tolist() == [11020, 4690, 5644]
