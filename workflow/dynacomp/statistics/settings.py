"""Settings of the controls."""

from pydantic import Field, NonNegativeInt

from dynacomp.core.settings import Settings


class ControlSettings(Settings):
    """Extra fits of evenly spaced windows, at `ranking_dim` with the first method and seed."""

    shuffled_windows: NonNegativeInt = Field(
        24, description="Windows of each recording that are fitted again with time shuffled."
    )
    doubled_windows: NonNegativeInt = Field(
        8, description="Windows of each recording that are fitted again with twice the steps."
    )
