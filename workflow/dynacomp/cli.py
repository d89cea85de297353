"""The command line. Each command imports what it needs, so that `--help` starts quickly."""

import atexit
import gc
import logging
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

import dynacomp
from dynacomp.errors import InputError
from dynacomp.reconstruction.methods.registry import METHODS
from dynacomp.study.artifact.tolerance import RELATIVE_TOLERANCE

FileArgument = Annotated[Path, Argument(metavar="FILE", help="A recording, or its directory.")]
RateOption = Annotated[float | None, Option(help="The frame rate in Hz, for a file with no times.")]
SignalOption = Annotated[
    str | None,
    Option(help="raw, ratio, dff, dff_percent, zscore, counts, voltage or arbitrary."),
]
RedOption = Annotated[Path | None, Option(help="The red channel, when it is a second file.")]
VariableOption = Annotated[str | None, Option(help="Where the traces are inside the file.")]
BehaviourOption = Annotated[
    Path | None, Option("--behaviour", "--states", help="A table with `state` or `velocity`.")
]
_DEDICATED_OPTIONS = {"window_s", "stride_s", "latent_dims", "seeds", "threads", "states", "out"}


class _ErrorReportingGroup(TyperGroup):
    """Prints an input or permission error without a traceback, and exits with status 1."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, PermissionError) as error:
            typer.echo(f"dynacomp: {error}", err=True)
            raise typer.Exit(1) from None


app = typer.Typer(
    cls=_ErrorReportingGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"dynacomp {dynacomp.__version__}")
        raise typer.Exit


@app.callback()
def configure_process(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Measure how much computation a system does from a recording of its dynamics."""
    logging.basicConfig(format="dynacomp: %(message)s")
    atexit.register(gc.freeze)  # skips the garbage collection at exit, a quarter of `inspect`


@app.command("init")
def init_study(
    study_directory: Annotated[Path, Argument(metavar="DIR", help="The study's directory.")],
    recordings: Annotated[
        Path | None, Option(help="The recordings to draft the sheet from; by default DIR.")
    ] = None,
) -> None:
    """Make a study that runs with plain snakemake. No file is ever overwritten."""
    from dynacomp.study.init.scaffold import create_study

    typer.echo("\n".join(create_study(study_directory, recordings)))


@app.command("inspect")
def inspect_file(
    file: FileArgument,
    rate_hz: RateOption = None,
    signal: SignalOption = None,
    red: RedOption = None,
    variable: VariableOption = None,
    behaviour: BehaviourOption = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any column of the sheet.")
    ] = None,
) -> None:
    """Say how a file is read."""
    from dynacomp.study.inspection import describe_file

    sheet_columns = _merge_options(
        assignments, rate_hz=rate_hz, signal=signal, red=red, variable=variable, behaviour=behaviour
    )
    typer.echo(describe_file(file, **sheet_columns))


@app.command("measure")
def measure_recording(
    file: FileArgument,
    out: Annotated[
        Path | None, Option(help="The output directory; by default the file's, in measured/.")
    ] = None,
    rate_hz: RateOption = None,
    signal: SignalOption = None,
    red: RedOption = None,
    variable: VariableOption = None,
    behaviour: BehaviourOption = None,
    window_s: Annotated[float | None, Option(help="Length of a window.")] = None,
    stride_s: Annotated[float | None, Option(help="Time between windows.")] = None,
    units: Annotated[str | None, Option(help="auto, fold_change, zscore or as_given.")] = None,
    latent_dims: Annotated[str | None, Option(metavar="1,2,4,8", help="Dimensions.")] = None,
    ranking_dim: Annotated[int | None, Option(help="The dimension that ranks states.")] = None,
    seeds: Annotated[str | None, Option(metavar="0,1,2", help="Training seeds.")] = None,
    method: Annotated[str | None, Option(help=f"One of {', '.join(METHODS)}.")] = None,
    steps: Annotated[int | None, Option(help="Training steps of each fit.")] = None,
    noise_std: Annotated[
        float | None, Option(help="Observation noise; the same for results to be compared.")
    ] = None,
    device: Annotated[str | None, Option(help="auto, cpu or cuda.")] = None,
    threads: Annotated[int | None, Option(help="Cores to use; by default all.")] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any column of the sheet, or fit setting."),
    ] = None,
) -> None:
    """Measure one recording: front, ranking and figure."""
    options = dict(locals())
    from dynacomp.api.summary import format_result
    from dynacomp.io.checksums import hash_text

    del options["file"]
    options["out"] = out or Path("measured", f"{file.stem}-{hash_text(str(file.resolve()))[:6]}")
    options |= {name: _parse_integers(name, options[name]) for name in ("latent_dims", "seeds")}
    typer.echo(format_result(dynacomp.measure(file, **_merge_options(**options))))
    typer.echo(f"\nThe tables and the figure are in {options['out']}")


@app.command("compare")
def compare_rerun(
    deposited: Annotated[Path, Argument(help="The deposited results: a directory with tables/.")],
    rerun: Annotated[Path, Argument(help="The results of the rerun, results/<study>.")],
    tolerance: Annotated[
        float, Option(min=0, help="Largest relative difference; 0 asks for the same tables.")
    ] = RELATIVE_TOLERANCE,
) -> None:
    """Compare a rerun with deposited results. The exit status is 1 if they differ."""
    from dynacomp.study.artifact.comparison import (
        MatchStatus,
        compare_results,
        summarize_comparisons,
    )

    comparisons = compare_results(deposited, rerun, tolerance)
    typer.echo("\n".join([*map(str, comparisons), summarize_comparisons(comparisons, tolerance)]))
    if any(comparison.status is MatchStatus.DIFFERS for comparison in comparisons):
        raise typer.Exit(1)


@app.command("atlas")
def build_atlas(
    tables: Annotated[
        list[Path],
        Argument(metavar="TABLE...", help="Cells: animal, x_um, y_um, z_um, r, g, b and name."),
    ],
    out: Annotated[Path, Option(help="The atlas to write.")] = Path("atlas.tsv"),
) -> None:
    """Learn a NeuroPAL atlas from your own named heads."""
    from dynacomp.imaging.naming.named_heads import write_custom_atlas

    typer.echo(write_custom_atlas(tables, out))


def _merge_options(assignments: list[str] | None, **options: Any) -> dict[str, Any]:
    """Merge the KEY=VALUE `assignments` of `--set` into `options`, and drop values of None."""
    for assignment in assignments or []:
        key, separator, value = assignment.partition("=")
        key = key.replace("-", "_")
        if key in _DEDICATED_OPTIONS:
            raise InputError(f"give {key} as --{key.replace('_', '-')}, not with --set")
        if not separator or key in ("path", "traces"):
            raise InputError(f"--set takes KEY=VALUE, for any key but the file, not {assignment!r}")
        options[key] = value
    return {name: value for name, value in options.items() if value is not None}


def _parse_integers(name: str, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(token) for token in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(
            f"{name} is {text!r}; give comma-separated integers, such as 1,2,4"
        ) from None
