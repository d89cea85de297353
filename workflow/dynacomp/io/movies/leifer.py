"""The Leifer lab's raw frames, with the companion files that give each frame's time and depth."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dynacomp.errors import InputError
from dynacomp.io.movies.images import ImageSeries, Volume
from dynacomp.io.movies.paths import (
    FRAME_DETAILS_FILE,
    LEIFER_FRAMES_PATTERN,
    SCALE_FILE,
    SCAN_FILE,
)

PIXEL_UM = 0.42  # from the lab's reader; the files do not record it
_SAMPLED_FRAME_COUNT = 16
# Mean squared difference of adjacent lines over that of lines two apart. It is about 1 for noise,
# and less for an image, unless its lines alternate between channels.
_MIN_INTERLEAVED_RATIO = 1.25


@contextmanager
def open_frames(path: Path, *, is_scan: bool) -> Iterator[ImageSeries]:
    """Open the raw frames in `path`. Unless `is_scan`, each is a volume and needs no companion."""
    rows, columns = map(int, LEIFER_FRAMES_PATTERN.findall(path.name)[0])
    shape, frame_bytes = (2, rows // 2, columns), 2 * rows * columns
    frame_count = path.stat().st_size // frame_bytes
    with path.open("rb") as file:

        def read_lines(numbers: np.ndarray) -> np.ndarray:
            block = np.empty((len(numbers), rows, columns), "<u2")
            for frame, number in zip(block, numbers.tolist(), strict=True):
                file.seek(number * frame_bytes)
                if file.readinto(frame.data) < frame_bytes:
                    raise EOFError(f"frame {number} is truncated")
            return block

        sample = np.linspace(0, frame_count - 1, min(frame_count, _SAMPLED_FRAME_COUNT), dtype=int)
        is_interleaved = _has_interleaved_lines(read_lines(sample))
        notes = ["the channels alternate line by line, as on the older rig"] * is_interleaved

        def read_frame_block(numbers: np.ndarray) -> np.ndarray:
            block = read_lines(numbers)
            if is_interleaved:
                return np.stack([block[:, 0::2], block[:, 1::2]])
            return block.reshape(-1, *shape).swapaxes(0, 1)

        if not is_scan:
            series_shape = (frame_count, 2, 1, *shape[1:])
            yield ImageSeries(
                "Leifer frames",
                series_shape,
                lambda frame: Volume(read_frame_block(np.array([frame]))),
            )
            return

        time, volts, sweeps = _read_sweeps(path.parent, frame_count)
        step = np.median([np.median(np.abs(np.diff(volts[sweep]))) for sweep in sweeps])
        if not step > 0:
            raise InputError(f"the depth in {SCAN_FILE} does not change, so these are not volumes")
        depths = (volts - volts.min()) / step
        times = np.array([time[sweep].mean() for sweep in sweeps])

        def read_volume(volume: int) -> Volume:
            """Read one sweep by increasing depth, skipping the repeated depths at its ends."""
            sweep = sweeps[volume][np.argsort(depths[sweeps[volume]], kind="stable")]
            selected_frames = [sweep[0]]
            for frame in sweep[1:]:
                if depths[frame] > depths[selected_frames[-1]] + 0.3:
                    selected_frames.append(frame)
            return Volume(
                read_frame_block(np.array(selected_frames)),
                depths[selected_frames],
                time[selected_frames] - times[volume],
            )

        volts_per_um = _read_volts_per_um(path.parent / SCALE_FILE)
        yield ImageSeries(
            "Leifer frames",
            (len(sweeps), 2, int(np.median([*map(len, sweeps)])), *shape[1:]),
            read_volume,
            voxel_um=(PIXEL_UM, PIXEL_UM, float(step / volts_per_um)) if volts_per_um else None,
            time=times,
            notes=notes,
        )


def _has_interleaved_lines(frames: np.ndarray) -> bool:
    """Return whether the lines of `frames` alternate between channels, which no file records."""
    # Summing runs of 4 pixels reduces the noise relative to the nuclei.
    lines = np.add.reduceat(frames, np.arange(0, frames.shape[2], 4), axis=2, dtype=float)
    adjacent, alternate = (
        np.sum((lines[:, :-2] - other) ** 2) for other in (lines[:, 1:-1], lines[:, 2:])
    )
    return bool(adjacent > _MIN_INTERLEAVED_RATIO * alternate)


def _read_sweeps(
    directory: Path, stored_frame_count: int
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return each frame's time from 0 s and scan voltage, and each volume's frame indices."""
    time, frame_counter = _read_columns(directory / FRAME_DETAILS_FILE, 2)
    scan_counter, volts, _, volume = _read_columns(directory / SCAN_FILE, 4)
    steps = np.diff(frame_counter)
    frame_counter[1:-1] -= (steps[:-1] == 2) & (
        steps[1:] == 0
    )  # The counter was sampled one frame late.
    scan_counter, first_indices = np.unique(scan_counter, return_index=True)
    volts = np.interp(frame_counter, scan_counter, volts[first_indices])
    volume = np.rint(np.interp(frame_counter, scan_counter, volume[first_indices]))
    frames = np.flatnonzero(
        (frame_counter >= scan_counter[0]) & (frame_counter <= scan_counter[-1])
    )
    if len(frames) < len(frame_counter) / 2:
        raise InputError(
            f"{FRAME_DETAILS_FILE} and {SCAN_FILE} have different frame counters; "
            "use the files of one recording"
        )
    sweeps = np.split(frames, np.flatnonzero(np.diff(volume[frames])) + 1)
    median_length = np.median([*map(len, sweeps)])
    if abs(stored_frame_count - len(frame_counter)) > median_length:
        raise InputError(
            f"holds {stored_frame_count} frames, but {FRAME_DETAILS_FILE} lists "
            f"{len(frame_counter)}; one is truncated"
        )
    sweeps = [
        sweep
        for sweep in sweeps
        if len(sweep) > max(median_length / 2, 1) and sweep[-1] < stored_frame_count
    ]
    if not sweeps:
        raise InputError(f"{SCAN_FILE} describes no complete volume")
    return time - time[0], volts, sweeps


def _read_columns(path: Path, column_count: int) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"needs {path.name} in the same directory")
    try:
        table = np.loadtxt(
            path, skiprows=1, usecols=range(column_count), ndmin=2, encoding="latin-1"
        )
    except ValueError as error:
        raise InputError(f"{path.name} cannot be read ({error})") from error
    if len(table) < 2 or not np.isfinite(table).all():
        raise InputError(f"{path.name} is empty, or has gaps")
    return table.T


def _read_volts_per_um(path: Path) -> float | None:
    if not path.is_file():
        return None
    try:
        return abs(float(json.loads(path.read_bytes())["V/um"]))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path.name} gives no `V/um` ({error})") from error
