"""Infer the config's `system` from the contents of recordings."""

from collections.abc import Iterable
from enum import Enum

import numpy as np
import xarray as xr

from dynacomp.core.metadata import RecordingMetadata
from dynacomp.core.neuron_classes import has_worm_neurons
from dynacomp.core.states import normalize_states
from dynacomp.core.systems import GENERIC, WORM, System
from dynacomp.io.units import exceeds_speed_limit

_WORM_STATES = {*WORM.state_synonyms, "roaming", "dwelling", "quiescence", "slowing", "coil"}


class SystemEvidence(Enum):
    """Evidence for a `system`, with its `description` for users, from strongest to weakest."""

    NON_WORM_FORMAT = GENERIC.name, "a file's format is not one for worms"
    WORM_FORMAT_OR_NAMES = WORM.name, "a file's format or its neurons' names are a worm's"
    EXCESSIVE_VELOCITY = GENERIC.name, "a velocity is too great for a worm"
    WORM_BEHAVIOUR = WORM.name, "the behaviour or a file's name is a worm's"
    ATYPICAL_DATA = GENERIC.name, "the states are unlike a worm's"
    DEFAULT = GENERIC.name, "nothing shows a worm"

    def __init__(self, system: System, description: str) -> None:
        self.system = system
        self.description = description

    @property
    def is_conclusive(self) -> bool:
        return self not in (SystemEvidence.ATYPICAL_DATA, SystemEvidence.DEFAULT)


def find_system_evidence(recording: xr.Dataset, has_worm_hint: bool = False) -> SystemEvidence:
    """Return the strongest evidence in a `recording` that was read with `system: any`.

    `has_worm_hint` means that its sheet row or file name suggests a worm.
    """
    metadata = RecordingMetadata.from_dataset(recording)
    file_system = metadata.inferred_metadata.get("system")
    if file_system == GENERIC.name:
        return SystemEvidence.NON_WORM_FORMAT
    if file_system == WORM.name or has_worm_neurons(recording["neuron"].values.tolist()):
        return SystemEvidence.WORM_FORMAT_OR_NAMES
    velocity = recording["velocity"].values if "velocity" in recording else np.zeros(0)
    if exceeds_speed_limit(velocity):
        return SystemEvidence.EXCESSIVE_VELOCITY
    labels = np.unique(recording["state"]).tolist() if "state" in recording else []
    states = {*normalize_states(labels, WORM.name)} - {""}
    has_worm_states = states <= _WORM_STATES and states & {"forward", "reverse"}
    if has_worm_hint or has_worm_states:
        return SystemEvidence.WORM_BEHAVIOUR
    return SystemEvidence.ATYPICAL_DATA if states - _WORM_STATES else SystemEvidence.DEFAULT


def select_strongest_evidence(evidence: Iterable[SystemEvidence]) -> SystemEvidence:
    """Return the item of `evidence`, one per recording, that decides the study's system."""
    return min(evidence, key=list(SystemEvidence).index, default=SystemEvidence.DEFAULT)
