"""The config that the workflow reads: a study's settings, and one section per paper."""

from typing import Annotated

from pydantic import Field

from dynacomp.papers.li.settings import ValidationSettings
from dynacomp.papers.stephens.settings import SimplicitySettings
from dynacomp.study.config import Config


class StudyConfig(Config):
    """A study."""

    examples: list[Annotated[str, Field(coerce_numbers_to_str=True)]] = Field(
        [], description="Recordings to show in Figs. 5a-b, 6a-c and S6, in place of the default."
    )
    validation: ValidationSettings = ValidationSettings()
    simplicity: SimplicitySettings = SimplicitySettings()
