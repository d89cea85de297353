"""The `validation` section of the config, and the parameters that the paper fixes."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from dynacomp.core.settings import Settings, check_distinct
from dynacomp.reconstruction.settings import Method

SimulatedSystem = Literal["lorenz", "automata", "rule54"]

RHOS = (0.5, 6.0, 20.0, 28.0)
NOISE_LEVELS = (0.0, 0.1, 0.5, 5.0)
# The paper does not state the noise in Figs. 3 and S1. This is its median nonzero level.
PRIMARY_NOISE = 0.5
WOLFRAM_CLASSES = (1, 2, 3, 4)
AUTOMATA_BEHAVIOURS = ("fixed", "shifting", "alternating", "longer period")
# The latent dimension of each method in Figs. 3 and 4. The paper's VAR uses all channels.
LORENZ_DIMS: dict[Method, int] = {"pca": 2, "vae": 2, "var": 3, "latent_sde": 2}
AUTOMATA_DIMS: dict[Method, int] = {"pca": 4, "vae": 4, "var": 128, "latent_sde": 4}

DISTINCT_ITEMS = AfterValidator(check_distinct)
LatentDims = Annotated[list[Annotated[int, Field(ge=1, le=256)]], DISTINCT_ITEMS]
TrainingSeeds = Annotated[list[NonNegativeInt], DISTINCT_ITEMS, Field(min_length=1)]
ReplicateCount = Annotated[int, Field(ge=0, le=1000)]


def _require_latent_dim(required_dim: int, latent_dims: list[int], figure_name: str) -> None:
    if required_dim not in latent_dims:
        raise ValueError(
            f"latent_dims is {latent_dims}; it must include {required_dim}, the dimension of "
            f"{figure_name}"
        )


class LorenzGrid(Settings):
    """Runs at rho 0.5, 6, 20 and 28, each with noise 0, 0.1, 0.5 and 5."""

    starts: ReplicateCount = Field(10, description="Runs of each condition; 0 leaves Lorenz out.")
    latent_dims: LatentDims = Field(
        [1, 2, 3, 4, 8], description="Dimensions of PCA and the Latent SDE."
    )
    seeds: TrainingSeeds = Field([0], description="Training seeds of the VAE and the Latent SDE.")
    noise_std: PositiveFloat = Field(0.1, description="Observation noise of every Lorenz fit.")
    target_mse: list[PositiveFloat] = Field(
        [1.0, 0.1, 0.01], description="Losses for which the dimension needed is tabulated."
    )

    @model_validator(mode="after")
    def _check_latent_dims(self) -> Self:
        _require_latent_dim(LORENZ_DIMS["latent_sde"], self.latent_dims, "Fig. 3")
        return self


class AutomataGrid(Settings):
    """Runs of the 88 distinct elementary rules, and of rule 54 from a few live cells."""

    starts: ReplicateCount = Field(
        3, description="Random first rows a rule; 0 leaves the rules out."
    )
    classes: Annotated[list[Literal[1, 2, 3, 4]], DISTINCT_ITEMS] = Field(
        [1, 2, 3, 4], min_length=1, description="The Wolfram classes whose rules are run."
    )
    latent_dims: LatentDims = Field([4], description="Dimensions fitted on every start.")
    extra_dims: LatentDims = Field([1, 2, 8], description="Dimensions fitted on fewer starts.")
    extra_starts: ReplicateCount = Field(1, description="How many of the starts take `extra_dims`.")
    training_steps: Annotated[list[Annotated[int, Field(ge=1, le=1_000_000)]], DISTINCT_ITEMS] = (
        Field([100, 400, 1000], description="Other training lengths, fitted on the first start.")
    )
    live_cells: Annotated[list[Annotated[int, Field(ge=1, le=128)]], DISTINCT_ITEMS] = Field(
        [1, 2, 4, 8, 16, 32, 64], min_length=1, description="Live cells that rule 54 starts from."
    )
    rule54_starts: ReplicateCount = Field(
        10, description="Runs for each of them; 0 leaves Fig. S5 out."
    )
    seeds: TrainingSeeds = Field([0], description="Training seeds of the VAE and the Latent SDE.")
    noise_std: PositiveFloat = Field(0.1, description="Observation noise of every automaton fit.")
    target_mse: list[PositiveFloat] = Field(
        [0.2, 0.1, 0.05], description="Losses for which the dimension needed is tabulated."
    )

    @model_validator(mode="after")
    def _check_latent_dims(self) -> Self:
        _require_latent_dim(AUTOMATA_DIMS["latent_sde"], self.latent_dims, "Fig. 4")
        return self


class ValidationSettings(Settings):
    """The `validation` target. Its fits take the study's `fit` settings, except `noise_std`."""

    methods: Annotated[list[Method], DISTINCT_ITEMS] = Field(
        ["pca", "vae", "var", "latent_sde"], min_length=1, description="The methods to compare."
    )
    lorenz: LorenzGrid = LorenzGrid()
    automata: AutomataGrid = AutomataGrid()
    scoreboard_studies: ReplicateCount = Field(
        15, description="Simulated studies of each trial on the scoreboard; 0 leaves it out."
    )

    @model_validator(mode="after")
    def _check_starts(self) -> Self:
        if not self.lorenz.starts and not self.automata.starts:
            raise ValueError(
                "lorenz.starts and automata.starts are both 0, so nothing would run; "
                "set at least one of them to 1 or more"
            )
        return self
