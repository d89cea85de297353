"""Stages that fit maximum entropy models to words and to spikes."""

import logging
from pathlib import Path

from dynacomp.errors import prefix_errors
from dynacomp.io.netcdf import write_dataset, write_table
from dynacomp.papers.stephens.maxent.spikes import group_entropies, spike_landscape
from dynacomp.papers.stephens.maxent.words import word_model
from dynacomp.papers.stephens.settings import RetinaDataSettings, WordDataSettings
from dynacomp.papers.stephens.spike_files import read_spikes
from dynacomp.papers.stephens.text_files import read_words

logger = logging.getLogger(__name__)


def fit_words(words: WordDataSettings, is_austen: bool, result: Path, table: Path) -> None:
    """Write the model of the corpus in `words` to `result` (NetCDF) and `table` (TSV)."""
    tokens = read_words(words.texts, words.letters, words.word_list)
    with prefix_errors(", ".join(map(str, words.texts))):
        model = word_model(tokens)
    write_dataset(model.assign_attrs(is_austen=is_austen, simulated=words.simulated), result)
    write_table(model.to_dataframe().reset_index(), table)


def fit_spikes(
    retina: RetinaDataSettings, seed: int, groups: Path, landscape: Path, table: Path
) -> None:
    """Write the groups' entropies to `groups` and `table`, and the energy basins to `landscape`."""
    spikes = read_spikes(retina.spikes, retina.variable, retina.axes, retina.repeats)
    patterns = spikes.reshape(-1, spikes.shape[2])
    with prefix_errors(retina.spikes):
        entropies = group_entropies(patterns, retina.group_size, retina.groups, seed)
        model = spike_landscape(spikes[..., : retina.landscape_cells], seed)
    if not model.converged:
        logger.warning(
            "%s: the fit did not converge (misfit is %.1f sampling errors); try a lower "
            "`landscape_cells`",
            retina.spikes,
            model.misfit,
        )
    write_dataset(entropies.assign_attrs(simulated=retina.simulated), groups)
    write_dataset(model.assign_attrs(simulated=retina.simulated, bin_s=retina.bin_s), landscape)
    cell_lists = [" ".join(map(str, indices)) for indices in entropies["cells"].values.tolist()]
    summary = entropies.drop_dims(["member", "model", "rank"]).assign(cells=("group", cell_lists))
    write_table(summary.to_dataframe(["group", "estimate"]).reset_index(), table)
