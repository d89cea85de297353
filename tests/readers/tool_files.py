"""Small simulated files, in the layouts defined by each tool's source code."""

import json
import struct

import edfio
import h5py
import numpy as np
import xarray as xr

RNG = np.random.default_rng(1)
FLUORESCENCE = RNG.normal(900, 40, (6, 60)).astype("f4")  # regions by frames
NEUROPIL = RNG.normal(300, 10, FLUORESCENCE.shape).astype("f4")
IS_CELL = np.array([1, 0, 1, 0, 0, 1], bool)
DENOISED = RNG.gamma(2, 1, FLUORESCENCE.shape)
EEG = RNG.normal(0, 30, (3, 400)).round()
SKELETONS = np.cumsum(RNG.uniform(5, 20, (30, 49, 2)), axis=1)


def make_iscell(flags=IS_CELL):
    return np.column_stack([flags, np.full(len(flags), 0.6)])


def save_plane(directory, fluorescence=FLUORESCENCE, neuropil=NEUROPIL, flags=IS_CELL):
    directory.mkdir(parents=True, exist_ok=True)
    arrays = {
        "F": fluorescence,
        "Fneu": neuropil,
        "spks": 0 * fluorescence + 1,
        "iscell": make_iscell(flags),
    }
    for name, array in (arrays | {"ops": {"fs": 30}, "stat": [{"npix": 9}]}).items():
        np.save(directory / f"{name}.npy", array)
    return directory


def save_tree(path, arrays, attributes=()):
    """Write `arrays` as HDF5, with (path, name, value) `attributes`.

    A value `/path` is a reference.
    """
    with h5py.File(path, "w") as file:
        file.update(arrays)
        for object_path, name, value in attributes:
            file[object_path].attrs[name] = file[value].ref if str(value).startswith("/") else value
    return path


def save_caiman(path, rate=20.0, **overrides):
    estimates = {
        "C": DENOISED,
        "S": DENOISED / 9,
        "F_dff": "NoneType",
        "idx_components": [0, 2, 5],
    } | overrides
    return save_tree(
        path,
        {f"estimates/{name}": value for name, value in estimates.items()}
        | {"params/data/fr": rate},
    )


def format_inscopix_table(statuses=("accepted", "rejected", "accepted")):
    rows = [["", "C00", "C01", "C02"], ["Time(s)/Cell Status", *statuses]]
    rows += [
        [f"{frame_index / 20:g}", *(f"{value:.6f}" for value in DENOISED[:3, frame_index])]
        for frame_index in range(60)
    ]
    return " " + "".join(", ".join(row) + "\n" for row in rows)


def make_minian_traces(frames=None, **per_unit):
    coords = {"unit_id": [0, 3, 4, 7, 8, 9], "frame": np.arange(60) if frames is None else frames}
    coords |= {name: ("unit_id", values) for name, values in per_unit.items()}
    return xr.Dataset({"C": (("unit_id", "frame"), DENOISED)}, coords)


def save_minian(directory, **overrides):
    make_minian_traces(**overrides).to_zarr(
        directory / "minian/C.zarr", zarr_format=2, consolidated=False
    )
    return directory


def save_edf(path, labels=("EEG Fpz", "EEG Pz", "EOG left"), rates=(100, 100, 100), notes=None):
    signals = [
        edfio.EdfSignal(
            values[: 4 * rate] / (1000 if unit == "mV" else 1),
            rate,
            label=label,
            physical_dimension=unit,
        )
        for values, label, rate, unit in zip(EEG, labels, rates, ["uV", "mV", "uV"], strict=False)
    ]
    edfio.Edf(
        signals, annotations=notes and [edfio.EdfAnnotation(*annotation) for annotation in notes]
    ).write(path)
    return path


def save_tierpsy(path, table="features_timeseries", skeletons="coordinates/skeletons", **units):
    """Track 3 has the first 10 skeletons, from frame 5; track 8 the rest, and loses frame 12."""
    tracks, frames = np.repeat([3, 8], [10, 20]), np.r_[5:15, 2:12, 13:23]
    if table == "trajectories_data":
        columns = {"worm_index_joined": tracks, "frame_number": frames, "skeleton_id": range(30)}
        columns = {name: np.array(values)[::-1] for name, values in columns.items()}
    else:  # Here `skeleton_id` points into another file.
        columns = {"worm_index": tracks, "timestamp": frames, "skeleton_id": np.arange(900, 930)}
    rows = np.rec.fromarrays([*columns.values()], [(name, "f4") for name in columns])
    attributes = [(table, name, value) for name, value in ({"fps": 30.0} | units).items()]
    return save_tree(path, {table: rows, skeletons: SKELETONS}, attributes)


def save_sleap(path, heads):
    """`heads` is (track, frame, 2)."""
    tracks = np.stack([heads, heads + 9], axis=-1).transpose(0, 2, 3, 1)
    return save_tree(path, {"tracks": tracks, "node_names": ["head", "tail"]})


def format_wcon(unit="mm", animals=("1",)):
    x, y = SKELETONS[:3, :7].transpose(2, 0, 1)
    data = [
        {"id": name, "t": [0, 0.5, 1], "x": (x + offset).tolist(), "y": y.tolist(), "ox": [0, 0, 0]}
        for offset, name in enumerate(animals)
    ]
    return json.dumps({"units": {"t": "s", "x": unit, "y": unit}, "data": data})


def encode_matlab_string(name):
    """Encode a variable of MATLAB's class `string` as a version 5 file stores it."""

    def encode_element(element_type, content):
        return struct.pack("<II", element_type, len(content)) + content + bytes(-len(content) % 8)

    def encode_flags(matlab_class):
        return encode_element(6, struct.pack("<II", matlab_class, 0))

    handle = encode_flags(13) + encode_element(5, struct.pack("<2i", 6, 1)) + encode_element(1, b"")
    handle += encode_element(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1))
    texts = b"".join(encode_element(1, text) for text in (name.encode(), b"MCOS", b"string"))
    return encode_element(14, encode_flags(17) + texts + encode_element(14, handle))
