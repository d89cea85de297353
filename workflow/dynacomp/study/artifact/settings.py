"""Settings of the `artifact` target."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from dynacomp.core.settings import Settings, check_distinct

Target = Literal["all", "validation", "simplicity"]


class ArtifactSettings(Settings):
    """The archive that `snakemake artifact` writes."""

    targets: Annotated[list[Target], AfterValidator(check_distinct)] = Field(
        ["all"], min_length=1, description="The targets whose results are deposited."
    )
    data: bool = Field(False, description="Pack your own data files too, not just their checksums.")
