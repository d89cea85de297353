"""Settings of correction, units and windows."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat

from dynacomp.core.settings import Settings, check_distinct

Correction = Literal["tmac", "ratio", "none"]
Units = Literal["fold_change", "zscore", "as_given", "auto"]

# Observation noise by unit: about the residual of four components in real worms' windows.
DEFAULT_NOISE_STD: dict[str, float] = {"fold_change": 0.07, "zscore": 0.35}
DEFAULT_GAP_FRAMES = 10.0  # in frame intervals


class WindowSettings(Settings):
    """How a recording is cut into windows."""

    lengths_s: Annotated[list[PositiveFloat], AfterValidator(check_distinct)] = Field(
        [15.0], min_length=1, description="Window lengths; the figures show the first."
    )
    stride_s: PositiveFloat = Field(5.0, description="Time between the starts of windows.")
    gap_frames: float = Field(
        DEFAULT_GAP_FRAMES,
        gt=1,
        description="An interval over this many times the usual one is a gap. In a shorter one,"
        " the dropped frames count as missing values.",
    )
    max_filled: float = Field(
        0.25,
        ge=0,
        le=0.5,
        description="A window with a larger share of missing values is left out.",
    )
