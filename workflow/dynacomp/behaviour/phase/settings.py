"""Settings of the phase dynamics."""

from typing import Literal, Self

from pydantic import Field

from dynacomp.core.settings import Settings


class PhaseSettings(Settings):
    """The Langevin model of the phase, and how reversals are read from it."""

    order: int = Field(5, ge=1, le=9, description="Degree of the force's polynomial in ω.")
    harmonics: int = Field(3, ge=0, le=8, description="Fourier terms in φ, of force and noise.")
    smoothing_s: float = Field(
        25 / 32, gt=0, description="Width of the quartic filter that gives ω for labels and waits."
    )
    forward: Literal["auto", "clockwise", "anticlockwise"] = Field(
        "auto",
        description="Which way forward crawling turns in the plane (a1, a2). `auto` follows the"
        " worm's velocity where it is known, and otherwise takes the commoner way.",
    )
    draws: int = Field(100, ge=20, description="Models drawn for the interval of a prediction.")

    def reduce_order(self) -> Self:
        """Return a copy limited to the terms required for a forward and a backward limit cycle."""
        reduced = {"order": min(self.order, 3), "harmonics": min(self.harmonics, 1)}
        return self.model_copy(update=reduced)
