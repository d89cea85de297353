"""Every file that a reader opens is covered by the checksums that decide reruns."""

import ctypes
import json
import os
import struct
import sys
from contextlib import contextmanager
from functools import partial
from xml.sax.saxutils import quoteattr

import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image

import dynacomp
from dynacomp.errors import InputError
from dynacomp.formats.frames import read_frames
from dynacomp.io.checksums import compute_checksum, hash_file, hash_text
from dynacomp.io.movies.files import open_images
from dynacomp.io.readers.registry import list_source_files
from readers.lab_files import GREEN, RED, TIME, get_read_error, save_heat_data, save_text
from readers.tool_files import IS_CELL, make_iscell, save_minian, save_plane, save_tree

VOLUMES = np.random.default_rng(0).integers(1, 4000, (4, 2, 3, 20, 24), np.uint16)  # TCZYX
IN_OPEN = 0x20
requires_inotify = pytest.mark.skipif(sys.platform != "linux", reason="inotify requires Linux")


@contextmanager
def record_opened_files(root):
    """Yield a set that receives the files opened under `root`, by C libraries too, on exit."""
    libc = ctypes.CDLL(None)
    descriptor = libc.inotify_init1(os.O_NONBLOCK)
    assert descriptor >= 0
    with os.fdopen(descriptor, "rb") as stream:
        directories = {
            libc.inotify_add_watch(descriptor, bytes(directory), IN_OPEN): directory
            for directory, _, _ in root.walk()
        }
        opened_files = set()
        yield opened_files
        events, offset = stream.read() or b"", 0
    while offset < len(events):
        watch_descriptor, _, _, name_length = struct.unpack_from("iIII", events, offset)
        name = events[offset + 16 : offset + 16 + name_length].rstrip(b"\0")
        offset += 16 + name_length
        if (path := directories[watch_descriptor] / os.fsdecode(name)).is_file():
            opened_files.add(path)


def compute_source_checksums(path):
    return [compute_checksum(source) for source in list_source_files(path)]


def read_traces(path):
    return dynacomp.read(path, rate_hz=4)


def read_volumes(path):
    with open_images(path) as images:
        return [images.read(index).image for index in range(images.shape[0])]


def read_all_frames(path):
    return list(read_frames(path))


def save_leifer_traces(directory):
    save_heat_data(directory / "BrainScanner1/heatDataMS.mat")
    save_text(directory / "AML32_datasets.txt", "BrainScanner1 29\n")
    return directory / "BrainScanner1"


def save_channel_tables(directory):
    np.savetxt(directory / "green.txt", GREEN)
    np.savetxt(directory / "red.txt", RED)
    return directory / "green.txt"


def save_suite2p_planes(directory):
    save_plane(directory / "plane0")
    save_plane(directory / "plane1")
    (directory / "combined").mkdir()
    np.save(directory / "combined/iscell.npy", make_iscell(np.tile(IS_CELL, 2)))
    return directory


def save_timed_minian(directory):
    rows = "".join(f"{frame_index},{250 * frame_index}\n" for frame_index in range(60))
    save_text(directory / "timeStamps.csv", f"Frame Number,Time Stamp (ms)\n{rows}")
    return save_minian(directory)


def save_linked_zarr(directory):
    store = save_minian(directory) / "minian/C.zarr"
    (store / "C").rename(directory / "array")
    (store / "C").symlink_to(directory / "array")
    return store


def save_ome_tiff(directory, names):
    blocks = "".join(
        f'<TiffData FirstT="{2 * index}" PlaneCount="12">'
        f"<UUID FileName={quoteattr(name)}>urn:uuid:{index}</UUID></TiffData>"
        for index, name in enumerate(names)
    )
    for index, name in enumerate(names):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{index}"><Image><Pixels Type="uint16" '
            f'DimensionOrder="XYZCT" SizeX="24" SizeY="20" SizeZ="3" SizeC="2" SizeT="4">{blocks}'
            "</Pixels></Image></OME>"
        )
        pages = VOLUMES[2 * index : 2 * index + 2].reshape(-1, 20, 24)
        tifffile.imwrite(directory / name, pages, description=xml, metadata=None)
    return directory / names[0]


def save_linked_ome_tiff(directory):
    (directory / "data").mkdir()
    link = directory / "b.ome.tif"
    link.symlink_to(save_ome_tiff(directory / "data", ["a.ome.tif", "b.ome.tif"]))
    return link


def save_leifer_movie(directory):
    volume, plane = np.divmod(np.arange(12), 3)
    VOLUMES[volume, :, plane].tofile(directory / "sCMOS_Frames_U16_40x24.dat")
    counter = np.arange(12)
    np.savetxt(directory / "framesDetails.txt", np.c_[counter / 12, counter], header="time")
    scan = np.c_[counter, plane, np.ones(12), volume]
    np.savetxt(directory / "other-frameSynchronous.txt", scan, header="frame")
    save_text(directory / "zScan.json", json.dumps({"V/um": 0.5}))
    return directory


def save_linked_images(directory):
    (directory / "frames").mkdir()
    for index in range(2):
        Image.fromarray(VOLUMES[index, 0, 0]).save(directory / f"{index}.png")
        (directory / f"frames/{index}.png").symlink_to(directory / f"{index}.png")
    return directory / "frames"


LAYOUTS = {
    "leifer traces": (save_leifer_traces, read_traces),
    "green and red tables": (save_channel_tables, read_traces),
    "suite2p plane": (save_plane, read_traces),
    "suite2p planes": (save_suite2p_planes, read_traces),
    "minian": (save_timed_minian, read_traces),
    "zarr with linked array": (save_linked_zarr, read_traces),
    "ome with ampersand": (partial(save_ome_tiff, names=["a.tif", "b&c.tif"]), read_volumes),
    "ome with quote": (partial(save_ome_tiff, names=["a.tif", 'b".tif']), read_volumes),
    "ome without suffix": (partial(save_ome_tiff, names=["a", "b"]), read_volumes),
    "ome behind link": (save_linked_ome_tiff, read_volumes),
    "leifer movie": (save_leifer_movie, read_volumes),
    "linked images": (save_linked_images, read_all_frames),
}


@requires_inotify
@pytest.mark.parametrize(("write_file", "read_file"), LAYOUTS.values(), ids=LAYOUTS)
def test_list_source_files_covers_every_opened_file(tmp_path, write_file, read_file):
    path = write_file(tmp_path)
    with record_opened_files(tmp_path) as opened_files:
        read_file(path)
    assert len(opened_files) > 1
    checksums = compute_source_checksums(path)
    for file in opened_files:
        content = file.read_bytes()
        file.write_bytes(content + b" ")
        assert compute_source_checksums(path) != checksums, file
        file.write_bytes(content)


def add_external_array(file, name, values, mechanism, directory):
    """Add the array `name` to the open HDF5 `file`, with `values` stored in `directory`/other."""
    other_path = str(directory / "other")
    if mechanism == "raw storage":
        values.tofile(other_path)
        file.create_dataset(name, values.shape, values.dtype, external=other_path)
        return
    save_tree(other_path, {"values": values})
    if mechanism == "virtual dataset":
        layout = h5py.VirtualLayout(values.shape, values.dtype)
        layout[...] = h5py.VirtualSource(other_path, "values", values.shape)
        file.create_virtual_dataset(name, layout)
    elif mechanism == "external link":
        file[name] = h5py.ExternalLink(other_path, "values")
    else:
        file["link"] = h5py.ExternalLink(other_path, "/")
        file[name] = h5py.SoftLink("/link/values")


@requires_inotify
@pytest.mark.parametrize(
    "mechanism", ["external link", "soft link", "virtual dataset", "raw storage"]
)
@pytest.mark.parametrize("file_format", ["hdf5", "netcdf4", "mat73", "movie", "movie timestamps"])
def test_readers_reject_hdf5_data_in_other_files(tmp_path, file_format, mechanism):
    path = tmp_path / "main"
    name, values = "data", GREEN
    if file_format == "netcdf4":
        xr.Dataset({"time": TIME}).to_netcdf(path)
    elif file_format == "mat73":
        h5py.File(path, "w", userblock_size=512).close()
        path.write_bytes(b"MATLAB" + path.read_bytes()[6:])
    elif file_format == "movie":
        values = VOLUMES
    elif file_format == "movie timestamps":
        save_tree(path, {"data": VOLUMES})
        name, values = "time_s", TIME[:4]
    with h5py.File(path, "a") as file:
        add_external_array(file, name, values, mechanism, tmp_path)
    with (
        record_opened_files(tmp_path) as opened_files,
        pytest.raises(InputError, match="stored in another file"),
    ):
        if file_format.startswith("movie"):
            with open_images(path, "data"):
                pass
        else:
            dynacomp.read(path, variable="data", rate_hz=4)
    assert opened_files == {path}


def test_image_readers_reject_directory_that_resolves_to_traces(tmp_path):
    save_heat_data(save_leifer_movie(tmp_path) / "heatData.mat")
    with pytest.raises(InputError, match=r"also holds heatData\.mat"):
        read_volumes(tmp_path)
    frames = save_suite2p_planes(save_linked_images(tmp_path))
    with pytest.raises(InputError, match=r"also holds F\.npy"):
        read_all_frames(frames)


def test_read_rejects_pickle_codec_behind_linked_directory(tmp_path):
    store = save_linked_zarr(tmp_path)
    metadata = json.loads((store / "C/.zarray").read_text()) | {"filters": [{"id": "pickle"}]}
    save_text(store / "C/.zarray", json.dumps(metadata))
    assert "pickled" in get_read_error(store, rate_hz=4)


def test_compute_checksum_ignores_link_cycles(tmp_path):
    file = save_text(tmp_path / "a.txt", "a")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert compute_checksum(tmp_path) == hash_text(repr([("a.txt", hash_file(file))]))
