"""WCON, the Worm tracker Commons Object Notation: JSON with units, times and skeletons."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from dynacomp.errors import InputError
from dynacomp.io.atomic_write import write_text
from dynacomp.io.limits import check_parsed_bytes, check_shape
from dynacomp.io.posture.track import Track, select_worm_index
from dynacomp.io.units import MILLIMETRES_PER_UNIT, SECONDS_PER_UNIT, parse_unit_scale

_MILLIMETRES_PER_UNIT = MILLIMETRES_PER_UNIT | {"px|pixels?|1": np.nan}


def read_wcon(path: Path, worm: int | None = None) -> Track:
    """Read animal `worm`. If most frames label the head, the unlabelled frames become NaN."""
    check_parsed_bytes(path.stat().st_size, "JSON")
    try:
        document = json.loads(path.read_bytes())
        return _parse_track(document["units"], document["data"], worm)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"not a WCON file of skeletons: it has no {error}") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"is not valid WCON (JSON), nor MAT, HDF5 or NumPy ({error})") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"its `t`, `x` and `y` must be lists of numbers ({error})") from None


def write_wcon(path: Path, time: np.ndarray, points: np.ndarray, unit: str, name: str) -> None:
    """Write head-first (frame, point, 2) centerlines to four decimals."""
    x, y = np.where(np.isfinite(points), points.round(4), None).transpose(2, 0, 1).tolist()  # type: ignore[call-overload]
    document = {
        "units": {"t": "s", "x": unit, "y": unit},
        "data": [{"id": name, "head": "L", "t": time.round(4).tolist(), "x": x, "y": y}],
    }
    write_text(path, json.dumps(document, separators=(",", ":")))


def _parse_track(units: dict[str, str], data: Any, worm: int | None) -> Track:
    records = data if isinstance(data, list) else [data]
    animals, notes = list(dict.fromkeys(str(record["id"]) for record in records)), list[str]()
    animal = animals[select_worm_index([f"id {name}" for name in animals], worm, notes)]
    records = [record for record in records if str(record["id"]) == animal]
    frames = [frame for record in records for frame in _parse_frames(record, units)]
    point_counts = np.array([len(skeleton) for _, skeleton, _ in frames], int)
    if not (point_counts >= 3).any():
        raise InputError(f"none of its {len(frames)} frames has a skeleton of 3 points or more")
    point_count = int(np.bincount(point_counts[point_counts >= 3]).argmax())
    check_shape((len(frames), point_count, 2), "the track")

    if len(records) > 1:
        frames.sort(key=lambda frame: frame[0])
    points = np.full((len(frames), point_count, 2), np.nan)
    for index, (_, skeleton, head) in enumerate(frames):
        if len(skeleton) >= 3:
            points[index] = _resample_skeleton(
                skeleton[::-1] if head == "R" else skeleton, point_count
            )
    has_head_label = np.array([head in ("L", "R") for *_, head in frames])
    if is_head_first := has_head_label.mean() > 0.5:
        points[~has_head_label] = np.nan
    time = np.array([frame[0] for frame in frames]) * _get_unit_scale(units["t"], SECONDS_PER_UNIT)
    mm_per_unit = _get_unit_scale(units["x"], _MILLIMETRES_PER_UNIT)
    return Track(
        points,
        time,
        None if np.isnan(mm_per_unit) else 1 / mm_per_unit,
        is_head_first=bool(is_head_first),
        notes=tuple(notes),
    )


def _parse_frames(
    record: dict[str, Any], units: dict[str, str]
) -> list[tuple[float, np.ndarray, str]]:
    """Return each frame's time, (point, 2) skeleton in the unit of x, and head end."""
    if not isinstance(record["t"], list):
        record = {key: [value] for key, value in record.items()}
    frame_count = len(record["t"])

    def broadcast_field(key: str, default: Any) -> list[Any]:
        values = record.get(key, default)
        if isinstance(values, list) and len(values) != frame_count:
            raise InputError(f"{frame_count} times but {len(values)} values of {key}")
        return values if isinstance(values, list) else [values] * frame_count

    scale_to_x = {
        key: _compute_unit_ratio(units["x"], units.get(key, units["x"]))
        for key in ("y", "ox", "oy")
    }
    origins = np.array([broadcast_field("ox", 0), broadcast_field("oy", 0)], float).T * [
        scale_to_x["ox"],
        scale_to_x["oy"],
    ]
    columns = (
        record["t"],
        broadcast_field("x", record["x"]),
        broadcast_field("y", record["y"]),
        broadcast_field("head", "?"),
    )
    return [
        (
            float(t),
            np.array([x, y], float).T.reshape(-1, 2) * [1, scale_to_x["y"]] + origin,
            head_end,
        )
        for t, x, y, head, origin in zip(*columns, origins, strict=True)
        for head_end in [str(head)[:1].upper()]
    ]


def _resample_skeleton(skeleton: np.ndarray, point_count: int) -> np.ndarray:
    if len(skeleton) == point_count:
        return skeleton
    target_positions, source_positions = (
        np.linspace(0, 1, point_count),
        np.linspace(0, 1, len(skeleton)),
    )
    return np.column_stack(
        [np.interp(target_positions, source_positions, axis) for axis in skeleton.T]
    )


def _compute_unit_ratio(unit: str, other_unit: str) -> float:
    return (
        1.0
        if unit == other_unit
        else _get_unit_scale(other_unit, _MILLIMETRES_PER_UNIT)
        / _get_unit_scale(unit, _MILLIMETRES_PER_UNIT)
    )


def _get_unit_scale(unit: str, scales: dict[str, float]) -> float:
    """Return the size of `unit` in the base unit of `scales`: seconds or millimetres."""
    if (scale := parse_unit_scale(unit, scales)) is not None:
        return scale
    raise InputError(
        f"unknown unit {unit!r}; use one of {[pattern.split('|')[0] for pattern in scales]}"
    )
