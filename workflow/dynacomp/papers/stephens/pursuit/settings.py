"""Settings of the analysis of pursuit."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from dynacomp.core.settings import Settings


class PursuitSettings(Settings):
    """How gaze becomes the velocities whose variation is analysed."""

    low_pass_hz: PositiveFloat = Field(25.0, description="Cut-off of the filter on gaze.")
    window_s: float = Field(
        0.125, gt=0, le=1, description="Length of the pursuit window, and of the background's."
    )
    latency_s: NonNegativeFloat | None = Field(
        None, description="Start of the pursuit window; by default, where the mean speed takes off."
    )
    stray_deg_per_s: PositiveFloat = Field(
        8.0, description="A trial this far from the median velocity has a saccade, and is dropped."
    )
