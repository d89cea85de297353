"""Stage for the figures of the simulated systems."""

from pathlib import Path

from dynacomp.io.netcdf import read_dataset, read_frame
from dynacomp.papers.li.figures import automata, lorenz
from dynacomp.papers.li.figures.model_systems import plot_model_systems
from dynacomp.plotting.files import PlotFactories, remove_figures, save_plots


def draw_validation_figures(fits: Path, runs: list[Path], figures: list[Path]) -> None:
    """Write `figures`, and remove any other validation figures that an earlier grid produced.

    `runs` holds at most one file per simulated system.
    """
    fit_table = read_frame(fits)
    examples = {dataset.attrs["system"]: dataset for dataset in map(read_dataset, runs)}
    plotters: PlotFactories = {
        "fig2": lambda: plot_model_systems(examples["lorenz"], examples["automata"]),
        "fig3": lambda: lorenz.plot_loss_by_regime(fit_table, examples["lorenz"]),
        "figS1": lambda: lorenz.plot_loss_by_dimension(fit_table),
        "figS2": lambda: lorenz.plot_loss_by_noise(fit_table),
        "fig4": lambda: automata.plot_loss_by_class(fit_table, examples["automata"]),
        "figS3": lambda: automata.plot_loss_by_dimension(fit_table),
        "figS4": lambda: automata.plot_loss_by_behaviour(fit_table, examples["automata"]),
        "figS5": lambda: automata.plot_loss_by_live_cells(fit_table, examples["rule54"]),
        "training_length": lambda: automata.plot_loss_by_training_length(fit_table),
    }
    output_directory = figures[0].parent
    requested_names = {path.stem for path in figures}
    save_plots(
        output_directory,
        {name: plotter for name, plotter in plotters.items() if name in requested_names},
    )
    remove_figures(output_directory, plotters.keys() - requested_names)
