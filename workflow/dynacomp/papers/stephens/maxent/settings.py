"""Settings of the maximum entropy models of a recording's states."""

from pydantic import Field, PositiveInt

from dynacomp.core.settings import Settings

EXCESS_COLUMNS = {name: f"excess_{name}" for name in ("S1", "S2", "Sfull", "multi_information")}


class StateSettings(Settings):
    """Maximum entropy models of binarised neurons, by behavioural state."""

    group_size: int = Field(5, ge=2, le=12, description="Neurons in a group.")
    groups: PositiveInt = Field(40, description="Random groups in each recording.")
    samples: int = Field(
        100, ge=20, description="Frames of each state that are used; rarer states are left out."
    )
