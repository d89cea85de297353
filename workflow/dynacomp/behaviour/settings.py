"""Settings for segmentation, posture and the ethogram."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from dynacomp.behaviour.phase.settings import PhaseSettings
from dynacomp.core.settings import Settings

StageAxes = Literal["x,y", "x,-y", "-x,y", "-x,-y", "y,x", "y,-x", "-y,x", "-y,-x"]


class EthogramSettings(Settings):
    """How velocity and posture become forward, reverse, pause and turn."""

    source: Literal["velocity", "basins"] = Field(
        "velocity", description="`basins` labels posture by the attractors of its phase dynamics."
    )
    phase: PhaseSettings = PhaseSettings()
    pause_mm_per_s: NonNegativeFloat = Field(0.01, description="A slower worm is not moving.")
    turn_sd: PositiveFloat = Field(
        2.0, description="A bend this many standard deviations from the mean is a turn."
    )
    turn_rad: PositiveFloat = Field(
        1.0, description="So is a bend of this many radians rms (the paper's projection of 10)."
    )
    turn_overrides_forward: bool = Field(
        False, description="Let a bend make a turn of forward frames too, not only of still ones."
    )
    min_bout_s: NonNegativeFloat = Field(
        2.5, description="Shorter bouts, except reversals, take the nearest label."
    )
    bridge_s: NonNegativeFloat = Field(
        1.0, description="Longer losses of velocity or posture stay unlabelled."
    )


class PostureSettings(Settings):
    """How centerlines become velocity and eigenworm amplitudes."""

    smoothing_s: PositiveFloat = Field(
        0.5, description="Standard deviation of the Gaussian that smooths position."
    )
    eigenworms: Path | None = Field(
        None, description="A file of eigenworms; by default they are fitted to each recording."
    )
    stage_axes: StageAxes | None = Field(
        None,
        description="The stage axes that point along the image's x and y. By default they are"
        " found, and the travel checked, from the wave along the body.",
    )


class UnetSettings(Settings):
    """Training of the U-Net that segments the frames of rows with `training_masks`."""

    steps: PositiveInt = Field(400, description="Gradient steps.")
    channels: Annotated[int, Field(ge=2, le=64)] = Field(8, description="Width of the first level.")
    seed: NonNegativeInt = Field(0, description="Seeds the weights and the patches drawn.")
