"""A time series of centerlines, as returned by every posture reader."""

from dataclasses import dataclass

import numpy as np

from dynacomp.errors import AmbiguousInputError, InputError


@dataclass(frozen=True)
class Track:
    """Centerline `points` with shape (frame, point, 2), NaN for missing frames, and metadata."""

    points: np.ndarray
    time: np.ndarray | None = None  # seconds
    units_per_mm: float | None = None  # None: the points are in pixels
    default_pixels_per_mm: float | None = None  # of the rig that writes this format
    is_head_first: bool = True  # False: either end may be the head, frame by frame
    is_on_plate: bool = False  # True: the stage's movement is already added
    appearance: np.ndarray | None = None  # (frame, point, feature), such as width and brightness
    notes: tuple[str, ...] = ()  # the choices made in reading it

    def __post_init__(self) -> None:
        if len(self.points) < 2:
            raise InputError(f"has {len(self.points)} frames, but at least 2 are required")
        if self.time is None:
            return
        if len(self.time) != len(self.points):
            raise InputError(f"{len(self.points)} centerlines but {len(self.time)} times")
        if (non_increasing := np.flatnonzero(~(np.diff(self.time) > 0))).size:
            before, after = self.time[non_increasing[0] :][:2]
            raise InputError(
                f"time goes from {before:g} to {after:g} s at frame {non_increasing[0] + 2}"
            )


def select_worm_index(animals: list[str], worm: int | None, notes: list[str]) -> int:
    """Return the index in `animals` for the one-based `worm`, which is optional for one animal."""
    if not animals:
        raise InputError("holds 0 animals")
    if len(animals) == 1:
        return 0
    if worm is None or worm > len(animals):
        options = [f"{number} for {name}" for number, name in enumerate(animals[:12], start=1)]
        ellipsis = ", ..." if len(animals) > len(options) else ""
        message = f"holds {len(animals)} animals; set `worm` to {', '.join(options)}{ellipsis}"
        raise AmbiguousInputError(message, "worm")
    notes.append(f"read {animals[worm - 1]}, which is number {worm} of {len(animals)} animals")
    return worm - 1
