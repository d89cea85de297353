"""The `simplicity` section of the config: the input of each analysis, by default public data."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from dynacomp.behaviour.phase.settings import PhaseSettings
from dynacomp.core.settings import Settings, check_distinct
from dynacomp.papers.stephens.maxent.settings import StateSettings
from dynacomp.papers.stephens.pursuit.settings import PursuitSettings

PUBLIC_FRAMES_DATASET = "worm_centerlines_wormpose/frames"
WormName = Annotated[str, Field(pattern=r"^\w[\w.-]*$", coerce_numbers_to_str=True)]
SpikeAxisOrder = Annotated[list[Literal["repeat", "bin", "cell"]], AfterValidator(check_distinct)]


class SimplicityDataSettings(Settings):
    """The setting that the inputs of all analyses share."""

    simulated: bool = Field(False, description="Labels the figures and claims as simulated.")


class PostureDataSettings(SimplicityDataSettings):
    """The centerlines of one worm, and optionally its images."""

    centerlines: Path = Field(description="Centerlines, in any format that the sheet takes.")
    frames: Path | None = Field(
        None,
        description="The images that they were traced in; without them, silhouettes are drawn.",
    )


class CrawlDataSettings(SimplicityDataSettings, PhaseSettings):
    """The locomotion of one worm, as either `amplitudes` or `centerlines`."""

    amplitudes: Path | None = Field(None, description="A row a frame, a column an eigenworm.")
    centerlines: Path | None = Field(None, description="Centerlines, whose eigenworms are fitted.")
    variable: str | None = Field(None, description="Where the amplitudes are inside a container.")
    rate_hz: PositiveFloat | None = Field(None, description="For a file with no times.")
    stimuli_s: list[float] = Field([], description="When stimuli came, on the file's clock.")

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if (self.amplitudes is None) == (self.centerlines is None):
            raise ValueError(
                "set either `amplitudes` or `centerlines`; "
                f"{'neither is' if self.amplitudes is None else 'both are'} set"
            )
        return self


class WordDataSettings(SimplicityDataSettings):
    """A corpus."""

    texts: list[Path] = Field(min_length=1, description="Plain text files.")
    word_list: Path | None = Field(None, description="Count only the words that this file lists.")
    letters: int = Field(4, ge=2, le=6, description="Length of the words.")


class RetinaDataSettings(SimplicityDataSettings):
    """Binned spikes of any population."""

    spikes: Path = Field(description="A table or array of spike counts.")
    variable: str | None = Field(None, description="Where they are inside a container.")
    axes: Annotated[SpikeAxisOrder, Field(min_length=3)] | None = Field(
        None, description="The order of `repeat`, `bin` and `cell` in an array with three axes."
    )
    repeats: PositiveInt = Field(1, description="Equal repeats, end to end, in a (bin, cell) file.")
    bin_s: PositiveFloat = Field(0.02, description="Width of a bin, for the axis of Fig. 5A.")
    group_size: int = Field(10, ge=2, le=20, description="Cells in each group of Fig. 4B.")
    groups: PositiveInt = Field(250, description="Random groups.")
    landscape_cells: int = Field(40, ge=2, le=500, description="Fig. 5A models the first so many.")


class PursuitDataSettings(SimplicityDataSettings, PursuitSettings):
    """Settings of the smooth-pursuit data."""

    trials: Path = Field(description="A table of gaze, with a row for each sample of each trial.")


def _build_dataset_path(name: str) -> Path:
    return Path(f"dataset:{name}")


class SimplicitySettings(Settings):
    """The second paper's analyses. `null`, or `{}` for a set of worms, leaves one out."""

    postures: dict[WormName, PostureDataSettings] = Field(
        {
            "wormpose": PostureDataSettings(
                centerlines=_build_dataset_path("worm_centerlines_wormpose/features.h5"),
                frames=_build_dataset_path(PUBLIC_FRAMES_DATASET),
            ),
            "schafer": PostureDataSettings(
                centerlines=_build_dataset_path("worm_centerlines_schafer/short_worm_features.mat")
            ),
        },
        description="The worms of Fig. 2, by name.",
    )
    crawls: dict[WormName, CrawlDataSettings] = Field(
        {
            "foraging": CrawlDataSettings(
                amplitudes=_build_dataset_path("worm_oist_foraging/eigenworm.npy"), rate_hz=16
            )
        },
        description="The worms of Fig. 3, by name.",
    )
    words: WordDataSettings | None = Field(
        WordDataSettings(
            texts=[
                _build_dataset_path(f"austen/{ebook_id}.txt")
                for ebook_id in (105, 121, 141, 158, 161, 946, 1212, 1342)
            ],
            word_list=_build_dataset_path("wordlist_12dicts/3esl.txt"),
        ),
        description="The corpus of Figs. 4A and 5B.",
    )
    retina: RetinaDataSettings | None = Field(
        RetinaDataSettings(
            spikes=_build_dataset_path("retina_tkacik2014/bint_fishmovie32_100.mat"),
            axes=["repeat", "cell", "bin"],
        ),
        description="The spikes of Figs. 4B and 5A.",
    )
    pursuit: PursuitDataSettings | None = Field(
        PursuitDataSettings(
            trials=_build_dataset_path("pursuit_goettker/e1v3b1.log"), latency_s=0.126
        ),
        description="The trials of Fig. 1.",
    )
    states: StateSettings | None = Field(
        StateSettings(), description="Entropies of the study's own recordings, by state."
    )
    seed: NonNegativeInt = Field(0, description="Seeds every random draw.")

    @model_validator(mode="before")
    @classmethod
    def _merge_public_defaults(cls, user_settings: Any) -> Any:
        """Merge each section that names no input file with the defaults for the public data."""
        if not isinstance(user_settings, dict):
            return user_settings
        path_keys = {"words": "texts", "retina": "spikes", "pursuit": "trials"}
        for section, path_key in path_keys.items():
            overrides = user_settings.get(section)
            if isinstance(overrides, dict) and path_key not in overrides:
                defaults = cls.model_fields[section].default.model_dump()
                user_settings = user_settings | {section: defaults | overrides}
        return user_settings


DEFAULT_SIMPLICITY_SETTINGS = SimplicitySettings()


def resolve_section_paths(section: Settings, locate_file: Callable[[str], Path]) -> dict[str, Any]:
    """Return the values of `section`, with `locate_file` applied to each path."""

    def resolve_value(value: Any) -> Any:
        if isinstance(value, list):
            return [resolve_value(element) for element in value]
        return locate_file(value.as_posix()) if isinstance(value, Path) else value

    return {key: resolve_value(value) for key, value in section}
