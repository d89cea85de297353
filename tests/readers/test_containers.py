"""Traces in MAT, NumPy, HDF5, NetCDF and JSON containers, including corrupt and oversized files."""

import gzip
import json
import pickle
import tracemalloc

import h5py
import hdf5storage
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import dynacomp
from readers.lab_files import GREEN, NAMES, RED, TIME, VELOCITY, get_read_error, save_heat_data
from readers.tool_files import encode_matlab_string


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_npz(path, arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def save_netcdf(path, arrays, engine="netcdf4"):
    variables = {
        name: ([f"d{length}" for length in np.shape(array)], array)
        for name, array in arrays.items()
    }
    xr.Dataset(variables).to_netcdf(path, engine=engine)


def save_mat73(path, arrays):
    cells = {
        name: np.array(value, object) if isinstance(value, list) else value
        for name, value in arrays.items()
    }
    hdf5storage.savemat(str(path), cells, appendmat=False, store_python_metadata=False)


WRITERS = {
    "mat5": lambda path, arrays: savemat(path, arrays, appendmat=False),
    "mat73": save_mat73,
    "npz": save_npz,
    "hdf5": save_hdf5,
    "netcdf4": save_netcdf,
    "netcdf3": lambda path, arrays: save_netcdf(path, arrays, "scipy"),
    "json": lambda path, arrays: path.write_text(json.dumps(arrays, default=np.ndarray.tolist)),
}
parametrize_containers = pytest.mark.parametrize("write_file", WRITERS.values(), ids=WRITERS)


@parametrize_containers
@pytest.mark.parametrize("values", [GREEN, GREEN.T], ids=["tall", "wide"])
def test_read_infers_axes_from_timestamps_for_any_file_name(tmp_path, write_file, values):
    path = tmp_path / "worm $(1); 'a'.csv"
    write_file(path, {"F": values, "tagRFP": RED, "time": TIME, "names": NAMES})
    original_bytes = path.read_bytes()
    recording = dynacomp.read(path, variable="F", red_variable="tagRFP")
    assert_array_equal(recording.green, GREEN)
    assert_array_equal(recording.red, RED)
    assert_array_equal(recording.time, TIME)
    assert recording.neuron.values.tolist() == NAMES
    assert "say where the traces are in `variable`" in get_read_error(path)
    assert "has no variable 'G'; its largest arrays are" in get_read_error(path, variable="G")
    assert path.read_bytes() == original_bytes


@parametrize_containers
def test_read_loads_sibling_behaviour_arrays(tmp_path, write_file):
    states = ["Fwd"] * 30 + ["Backward"] * 10
    siblings = {"state": states, "velocity_um_s": 1000 * VELOCITY, "labels": states, "ids": NAMES}
    write_file(tmp_path / "worm", {"Green": GREEN, "Red": RED, "time": TIME} | siblings)
    recording = dynacomp.read(tmp_path / "worm")
    assert recording.state.values.tolist() == ["forward"] * 30 + ["reverse"] * 10
    assert recording.neuron.values.tolist() == NAMES
    assert_allclose(recording.velocity, VELOCITY)
    assert_array_equal(recording.red, RED)


@parametrize_containers
@pytest.mark.parametrize("kept_fraction", [0.02, 0.3, 0.6, 0.9, 0.99])
def test_read_rejects_truncated_container(tmp_path, write_file, kept_fraction):
    path = tmp_path / "worm"
    write_file(path, {"F": np.tile(GREEN, 20), "time": TIME, "spare": np.arange(500.0)})
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    message = get_read_error(path, variable="F")
    assert "truncated" in message
    assert f"{path.stat().st_size:,} bytes" in message


@pytest.mark.parametrize("file_format", ["hdf5", "netcdf4"])
def test_read_rejects_zero_filled_hdf5_without_hanging(tmp_path, file_format):
    WRITERS[file_format](path := tmp_path / "a", {"F": GREEN, "time": TIME, "names": NAMES})
    original_bytes = path.read_bytes()
    for intact_byte_count in (original_bytes.index(b"GCOL") + 40, 900):
        path.write_bytes(original_bytes[:intact_byte_count].ljust(len(original_bytes), b"\0"))
        assert "damaged" in get_read_error(path)


def test_read_rejects_invalid_mat_element_type(tmp_path):
    savemat(path := tmp_path / "a.mat", {"F": GREEN})
    tag = np.array([9, GREEN.nbytes], "<u4").tobytes()  # 9 is the type of doubles
    path.write_bytes(path.read_bytes().replace(tag, b"\x63" + tag[1:]))
    assert "damaged" in get_read_error(path, rate_hz=4)


def test_read_rejects_truncated_npy_workbook_and_mat(tmp_path):
    np.save(tmp_path / "a.npy", GREEN)
    pd.DataFrame(GREEN).to_excel(tmp_path / "a.xlsx")
    save_heat_data(tmp_path / "heatData.mat", flagged_volumes=np.arange(9))
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-20])
        assert "truncated" in get_read_error(path, rate_hz=4)


def test_read_requires_time_axis_when_ambiguous(tmp_path):
    np.save(wide_path := tmp_path / "wide.npy", GREEN.T)
    assert "3 by 40, and which axis is time is ambiguous" in get_read_error(wide_path, rate_hz=4)
    assert_array_equal(dynacomp.read(wide_path, rate_hz=4, time_axis="columns").activity, GREEN)
    save_hdf5(square := tmp_path / "square.h5", {"F": GREEN[:3], "time": TIME[:3]})
    assert "ambiguous" in get_read_error(square)
    assert_array_equal(dynacomp.read(square, time_axis="rows").activity, GREEN[:3])


def test_read_uses_netcdf_dimensions_and_units(tmp_path):
    time = ("time", 1000 * TIME[:3], {"units": "ms"})
    xr.Dataset({"F": (("cell", "time"), GREEN[:3].T)}, {"time": time}).to_netcdf(tmp_path / "a.nc")
    recording = dynacomp.read(tmp_path / "a.nc")
    assert_array_equal(recording.activity, GREEN[:3])
    assert_allclose(recording.time, TIME[:3])


def test_read_rejects_timestamps_matching_neither_axis(tmp_path):
    save_hdf5(path := tmp_path / "a.h5", {"worm/F": GREEN, "worm/time": TIME[:-1]})
    assert get_read_error(path) == "worm/F is 40 by 3, but there are 39 times"


def test_read_rejects_hdf5_external_link(tmp_path):
    save_hdf5(tmp_path / "other.h5", {"F": GREEN})
    save_hdf5(path := tmp_path / "a.h5", {"F": h5py.ExternalLink("other.h5", "F"), "time": TIME})
    assert "stored in another file" in get_read_error(path)


def test_read_rejects_pickles(tmp_path):
    (path := tmp_path / "tmac_output.pkl").write_bytes(pickle.dumps({"a": GREEN}))
    assert "use the .mat beside it" in get_read_error(path)
    np.save(path := tmp_path / "a.npy", GREEN.astype(object))
    assert "pickled objects" in get_read_error(path, rate_hz=4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (gzip.compress(b"a,b\n1,2\n"), "is compressed"),
        (b"II*\0" + bytes(99), "holds images"),
        (bytes(range(256)), "neither text"),
    ],
)
def test_read_rejects_unsupported_file_types(tmp_path, content, cause):
    (path := tmp_path / "worm.csv").write_bytes(content)
    assert cause in get_read_error(path)
    assert get_read_error(tmp_path / "absent.csv") == "no such file"
    assert "holds none of heatDataMS.mat" in get_read_error(tmp_path)


def test_read_checks_size_limit_before_allocating(tmp_path):
    shape = (200_000, 5_000)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("F", shape, "f8", chunks=True)
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    tracemalloc.start()
    messages = [get_read_error(path, rate_hz=4) for path in tmp_path.iterdir()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(
        "200,000 by 5,000, which is over the limit of 500,000,000" in message
        for message in messages
    )
    assert peak < 2e7


@pytest.mark.parametrize("file_format", ["csv", "h5"])
def test_read_peak_memory_is_close_to_array_size(tmp_path, file_format, monkeypatch):
    monkeypatch.setattr("dynacomp.io.tables.table._BLOCK_CELLS", 20_000)
    values, path = np.tile(GREEN, (150, 40)), tmp_path / f"a.{file_format}"
    if file_format == "csv":
        np.savetxt(path, values, "%.2f", ",")
    else:
        save_hdf5(path, {"F": values})
    dynacomp.read(path, rate_hz=4, stop_s=1, time_axis="rows")
    tracemalloc.start()
    recording = dynacomp.read(path, rate_hz=4, time_axis="rows")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(recording.activity, values)
    assert peak < 1.7 * values.nbytes


@parametrize_containers
def test_read_infers_time_and_axes_from_sibling_rate_and_names(tmp_path, write_file):
    write_file(
        path := tmp_path / "eeg", {"data": GREEN.T[:2], "sf": 256.0, "chan": ["left", "right"]}
    )
    recording = dynacomp.read(path)
    assert_array_equal(recording.activity, GREEN[:, :2])
    assert_allclose(recording.time, np.arange(40) / 256)
    assert recording.neuron.values.tolist() == ["left", "right"]
    assert "`rate_hz` is 200" in get_read_error(path, rate_hz=200)


def test_read_loads_real_eog(shared_data):
    recording = dynacomp.read(shared_data / "other_tools/yasa/data_EOGs_REM_256Hz.npz")
    assert recording.neuron.values.tolist() == ["LOC", "ROC"]
    assert recording.time[256] == 1


def test_read_applies_sibling_cell_mask_to_both_channels(tmp_path):
    arrays = {"raw_GCaMP": GREEN.T, "raw_RFP": RED.T, "is_cell": [True, False, True], "fps": 4}
    save_npz(path := tmp_path / "a.npz", arrays)
    recording = dynacomp.read(path)
    assert_array_equal(recording.green, GREEN[:, ::2])
    assert_array_equal(recording.red, RED[:, ::2])


def test_read_ignores_per_frame_strings_as_names(tmp_path):
    save_npz(path := tmp_path / "a.npz", {"F": GREEN, "files": [f"{k}.tif" for k in range(40)]})
    assert_array_equal(dynacomp.read(path, rate_hz=4).activity, GREEN)


def test_read_classifies_named_array_columns_like_table_columns(tmp_path):
    columns = ["time_s", "AVAL_green", "AVAL_red"]
    data = np.column_stack([TIME, GREEN[:, 0], RED[:, 0]])
    save_npz(path := tmp_path / "a.npz", {"data": data, "columns": columns})
    recording = dynacomp.read(path)
    assert_array_equal(recording.red, RED[:, :1])
    assert_array_equal(recording.time, TIME)


def test_read_skips_matlab_string_objects(tmp_path):
    savemat(path := tmp_path / "a.mat", {"traces": GREEN, "time": TIME})
    path.write_bytes(path.read_bytes() + encode_matlab_string("names"))
    recording = dynacomp.read(path)
    assert_array_equal(recording.activity, GREEN)
    assert any("ignored names" in note and "cellstr" in note for note in recording.notes)
    assert "only MATLAB can read" in get_read_error(path, variable="names")
