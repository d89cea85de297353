"""The kinds of input from which a recording's states can be derived."""

from enum import StrEnum


class LabelSource(StrEnum):
    """The values of `LabelMetadata.source`, and of the column `state_source`."""

    LABELS = "labels"
    VELOCITY = "velocity"
    POSTURE = "posture"
    PHASE = "phase"
    NONE = "none"
