"""Column names and units for times, frames, velocities and positions.

Each pattern is a regular expression for a whole name, as `normalize_key` returns it.
"""

import re

import numpy as np
from numpy.typing import NDArray

from dynacomp.core.systems import WORM, System, SystemProfile, get_profile
from dynacomp.errors import InputError
from dynacomp.io.tables.cells import normalize_key

SECONDS_PER_UNIT = {
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|milliseconds?": 1e-3,
    "us|\N{GREEK SMALL LETTER MU}s|microseconds?": 1e-6,
    "ns|nanoseconds?": 1e-9,
    "mins?|minutes?": 60.0,
    "h|hrs?|hours?": 3600.0,
    "days?": 86400.0,
}
SECONDS_PER_SHEET_UNIT = {"s": 1.0, "ms": 1e-3, "min": 60.0}
MILLIMETRES_PER_UNIT = {
    "mm|millimet(er|re)s?": 1.0,
    "um|\N{GREEK SMALL LETTER MU}m|microns?|micromet(er|re)s?": 1e-3,
    "cm|centimet(er|re)s?": 10.0,
    "m|met(er|re)s?": 1e3,
    "inch(es)?": 25.4,
}
_TIME_PREFIX = "elapsed|rel(ative)?|abs(olute)?|frame|volume|imaging|acq(uisition)?|recording"
_TIME_STEM = f"(rel_)?t|(({_TIME_PREFIX})_?)?(times?|time_?stamps?|time_?vector)|elapsed"
_UNIT_SUFFIX = f"(_?(in_)?({'|'.join(SECONDS_PER_UNIT)}))?"
_BOUT_PREFIX = "((bout|event|state|epoch|interval|behaviou?r)_?)?"
_BOUT_SUFFIX = f"(_?time)?{_UNIT_SUFFIX}|_?frames?"
_AXIS_PREFIX = "(frame|time|t)_?"

TIME_PATTERN = f"(?!th$|t[mun]s$)({_TIME_STEM}){_UNIT_SUFFIX}|secs?|seconds|minutes|milliseconds"
START_PATTERN = (
    f"{_BOUT_PREFIX}(start|onset|begin|from)({_BOUT_SUFFIX})|first_?frame"
    f"|{_AXIS_PREFIX}(start|onset){_UNIT_SUFFIX}"
)
STOP_PATTERN = (
    f"{_BOUT_PREFIX}(stop|end|offset|to)({_BOUT_SUFFIX})|last_?frame"
    f"|{_AXIS_PREFIX}(stop|end|offset){_UNIT_SUFFIX}"
)
DURATION_PATTERN = f"{_BOUT_PREFIX}(duration|dur)({_BOUT_SUFFIX})"
FRAME_PATTERN = (
    "(frames?|volumes?|vol|samples?|slice|time_?points?)(_?(n|no|nr|num|number|idx?|index))?"
)
INDEX_PATTERN = r"index|idx|row|no|nr|unnamed_\d+|level_0"
SUBJECT_PATTERN = (
    "(subject|animal|worm|mouse|rat|fly|fish|individual|participant)(_?(id|no|number|name))?"
)
NEURON_ID_PATTERN = "(cell|neuron|roi|unit|cluster)(_?(id|no|number|name|index))?"
STATE_PATTERN = "(behaviou?r(al)?_?)?(states?|labels?)|behaviou?r|ethogram"
VELOCITY_PATTERN = f"(velocity|vel)(_?({'|'.join(MILLIMETRES_PER_UNIT)})_?(per_)?(s|sec|s_1))?"

# No imaging is this slow, so times with such intervals and no stated unit are not in seconds.
_MAX_FRAME_INTERVAL_S = 20
_MAX_TRACKING_ERROR_FRACTION = 0.02
_MIN_REPEATED_TIME_FRACTION = 0.1  # rarer repeats are errors


def parse_time_unit(name: str) -> float | None:
    """Return the seconds per unit that the column `name` states, or None if it states no unit."""
    unit_text = re.sub(f"^({_TIME_STEM})(?=_|s|m|h|$)", "", normalize_key(name))
    return parse_unit_scale(unit_text, SECONDS_PER_UNIT)


def infer_time_unit(name: str, times: NDArray[np.floating]) -> float:
    """Return the seconds per unit of `times`, for inputs that have no `rate_hz` to check against.

    If `name` states no unit, assume seconds, and raise `InputError` if the intervals are too long.
    """
    if (scale := parse_time_unit(name)) is not None:
        return scale
    intervals = np.diff(times[np.isfinite(times)])
    if len(intervals) > 10 and np.median(intervals) >= _MAX_FRAME_INTERVAL_S:
        raise InputError(
            f"{name} has a median interval of {np.median(intervals):.6g}, which may not be "
            "seconds; rename it to time_s or time_ms"
        )
    return 1.0


def is_coarse_clock(times: NDArray[np.floating]) -> bool:
    """Return whether `times` never decrease but often repeat, as when samples arrive in packets."""
    intervals = np.diff(times)
    is_monotonic = np.all(intervals >= 0) and np.count_nonzero(intervals) > 2
    return bool(is_monotonic and np.mean(intervals == 0) > _MIN_REPEATED_TIME_FRACTION)


def parse_length_unit(name: str) -> float:
    """Return the millimetres per unit that the column `name` states; 1 if it states no unit."""
    return parse_unit_scale(name, MILLIMETRES_PER_UNIT) or 1.0


def convert_to_mm_per_s(
    name: str, velocity: NDArray[np.floating], system: System
) -> NDArray[np.floating]:
    """Convert `velocity` from the unit in `name` to mm/s. Non-finite values become NaN."""
    profile = get_profile(system)
    has_unit = parse_unit_scale(name, MILLIMETRES_PER_UNIT) is not None
    if not has_unit and exceeds_speed_limit(velocity, profile):
        raise InputError(
            f"{name} often exceeds {profile.max_speed_mm_per_s:g}, which may not be mm/s; rename "
            "it to velocity_um_s if that is its unit, or set `system: any` if the animal is not "
            f"a {profile.name}"
        )
    return np.where(np.isfinite(velocity), velocity * parse_length_unit(name), np.nan)


def exceeds_speed_limit(
    velocity_mm_per_s: NDArray[np.floating], profile: SystemProfile = WORM
) -> bool:
    """Return whether the speed exceeds `profile`'s limit too often to be tracking error."""
    excess_count = np.sum(abs(velocity_mm_per_s) > profile.max_speed_mm_per_s)
    return bool(excess_count > _MAX_TRACKING_ERROR_FRACTION * np.isfinite(velocity_mm_per_s).sum())


def parse_unit_scale(text: str, scales: dict[str, float]) -> float | None:
    """Return the scale of the first token in `text` that matches a pattern in `scales`, or None.

    `text` may include a numeric factor, as in `0.04*s` or `mm/1000`.
    """
    number_pattern = r"\s*((?:[1-9]\d*(?:\.\d*)?|0?\.0*[1-9]\d*)(?:e[-+]?\d\d?)?)\s*"
    match = re.fullmatch(rf"(?:{number_pattern}\*)?(.*?)(?:/{number_pattern})?", text, re.DOTALL)
    multiplier, unit_text, divisor = match.groups() if match else (None, text, None)
    for token in normalize_key(unit_text).split("_"):
        for pattern, scale in scales.items():
            if re.fullmatch(pattern, token):
                return scale * float(multiplier or 1) / float(divisor or 1)
    return None
