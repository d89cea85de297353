"""The attributes that the claims read from the result file of each analysis."""

from typing import TypedDict


class AnalysisSummary(TypedDict):
    """The attribute that every result has."""

    simulated: bool


class PostureSummary(AnalysisSummary):
    """Attributes of `posture_modes` for one worm."""

    name: str
    frames: int
    images: str
    four_modes: float
    four_image_modes: float


class PhaseSummary(AnalysisSummary):
    """Attributes of `phase_dynamics` for one worm. Each wait is [estimate, ci_low, ci_high]."""

    name: str
    converged: bool
    attractors: list[str]
    predicted_wait_s: list[float]
    observed_wait_s: list[float]
    wait_ratio: list[float]


class WordSummary(AnalysisSummary):
    """Attributes of `word_model`."""

    is_austen: bool
    S1: float
    S2: float
    Sfull: float
    captured: float
    minima: int
    corrected: dict[str, float]
    standard_error: dict[str, float]


class CellGroupSummary(AnalysisSummary):
    """Attributes of `group_entropies`."""

    groups: int
    group_size: int
    captured: float
    captured_sd: float
    captured_plug_in: float


class LandscapeSummary(AnalysisSummary):
    """Attributes of `spike_landscape`."""

    cells: int
    repeats: int
    misfit: float
    converged: bool
    reliability: list[float]


class PursuitSummary(AnalysisSummary):
    """Attributes of `pursuit_modes`."""

    trials: int
    significant_modes: int
    share_of_trace: float
    share_of_positive: float
    overlaps: list[float]
    overlap: float
